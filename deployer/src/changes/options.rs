//! The options that `history`, `undo`, `tail` and `replay` share.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use canal_format::Decimals;
use canal_history::{Format, Selection, parse_bounds};
use canal_instance_manager::ConfigSource;
use canal_model::search::{Search, Transactions};
use canal_model::{Condition, FilterSettings, TableFilter, ValueSettings, Zone};
use canal_source::Hints;

use super::url;
use crate::conf::Conf;

/// The group of the options that narrow the selection down.
pub(super) const SELECTING: &str = "selecting";

#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
#[command(group = clap::ArgGroup::new(SELECTING).multiple(true))]
pub(super) struct Selecting {
    /// From this time or position on: 10m, 14:05, '2025-01-31 14:05:30' or mysql-bin.000042:1234
    #[arg(long, group = SELECTING, value_name = "WHEN")]
    since: Option<String>,
    /// Up to the end of this second, or up to this position
    #[arg(long, group = SELECTING, value_name = "WHEN")]
    until: Option<String>,
    /// Only these transactions: GTIDs or positions as `history` shows them, or a GTID set, separated by commas
    #[arg(long, group = SELECTING, value_name = "LIST")]
    transactions: Option<Transactions>,
    /// Only these tables: regular expressions for schema.table, separated by commas
    #[arg(long, group = SELECTING, visible_alias = "filter", value_name = "REGEX")]
    tables: Option<TableFilter>,
    /// The tables to leave out
    #[arg(long, value_name = "REGEX")]
    exclude_tables: Option<TableFilter>,
    /// Only these kinds of change, separated by commas
    #[arg(long, group = SELECTING, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    operations: Vec<Operation>,
    /// Only rows that meet this before or after their change, as in "id = 7". Tables without its columns are left out
    #[arg(long = "where", group = SELECTING, value_name = "CONDITION")]
    condition: Option<String>,
    /// The zone of times and TIMESTAMP values, such as Asia/Shanghai or +08:00; by default this process's
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    time_zone: Option<Zone>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Operation {
    Insert,
    Update,
    Delete,
    Ddl,
}

impl Selecting {
    /// An empty variable in a shell must not widen an undo to all tables.
    pub(super) fn check_tables(&self) -> anyhow::Result<()> {
        ensure!(self.tables.as_ref().is_none_or(|tables| !tables.is_empty()), "--tables is empty");
        Ok(())
    }

    /// Whether `--until` has no date.
    pub(super) fn ends_at_time_of_day(&self) -> bool {
        self.until.as_ref().is_some_and(|text| !text.contains('-'))
    }

    /// `database` is the one that a URL names.
    pub(super) fn resolve(mut self, database: Option<&str>) -> anyhow::Result<Selection> {
        self.tables.take_if(|tables| tables.is_empty());
        let (mut filter, mut values) = (FilterSettings::default(), ValueSettings::default());
        if self.tables.is_some() && database.is_some() {
            tracing::warn!("--tables takes the place of the URL's database");
        }
        filter.tables =
            self.tables.map_or_else(|| database.map(url::tables_of).unwrap_or_default().parse(), Ok)?;
        filter.exclude_tables = self.exclude_tables.unwrap_or_default();
        [&filter.tables, &filter.exclude_tables]
            .into_iter()
            .flat_map(TableFilter::warnings)
            .for_each(|it| tracing::warn!("{it}"));
        let skips = |operation| !self.operations.is_empty() && !self.operations.contains(&operation);
        filter.skip_inserts = skips(Operation::Insert);
        filter.skip_updates = skips(Operation::Update);
        filter.skip_deletes = skips(Operation::Delete);
        filter.skip_ddl = skips(Operation::Ddl);
        values.time_zone = self.time_zone.unwrap_or_default();
        let now = jiff::Timestamp::now().to_zoned_datetime(values.time_zone.0.clone());
        let [since, until] = parse_bounds(self.since.as_deref(), self.until.as_deref(), &now)?;
        // An empty variable in a shell must not widen an undo to all rows.
        ensure!(self.condition.as_ref().is_none_or(|text| !text.trim().is_empty()), "--where is empty");
        let condition = self.condition.as_deref().map(Condition::parse).transpose()?;
        let search = Search { since, until, only: self.transactions, ..Search::default() };
        Ok(Selection { search, filter, values, condition })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Definitions of tables, where the binlog and the server do not tell them")]
pub(super) struct Definitions {
    /// CREATE statements, such as `mysqldump --no-data` writes. For files, of the tables at the start of the first;
    /// for a server, of the tables when the selected changes began
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// A configuration whose instances have followed this binlog, for their schema history
    #[arg(long, value_name = "DIR")]
    conf: Option<PathBuf>,
}

impl Definitions {
    pub(super) async fn read(self, database: Option<String>) -> anyhow::Result<Hints> {
        let script = self.schema.as_deref().map(crate::text::read_sql).transpose()?.unwrap_or_default();
        let Some(folder) = self.conf else { return Ok(Hints { script, database, recorded: None }) };
        let (mut source, mut all) = (Conf::at(folder).open().await?, Vec::new());
        for name in source.destinations().await.map_err(|error| anyhow!(error))? {
            let config = source.definition(&name).await.map_err(|error| anyhow!(error))?;
            all.push(canal_server::recorded_schemas(&name, &config.settings).await?);
        }
        let recorded = move |place: &_| all.iter().flat_map(|instance| instance(place)).collect();
        Ok(Hints { script, database, recorded: Some(Box::new(recorded)) })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Output {
    /// By default `transactions` for `history`, and otherwise `text` on a terminal and `json` in a pipe
    #[arg(long, ignore_case = true)]
    format: Option<FormatName>,
    /// Have `text` and `json` tell each change's transaction, position and thread, as `history` always does
    #[arg(long)]
    positions: bool,
    /// How the format `debezium` writes a DECIMAL
    #[arg(long, value_name = "FORM", default_value = "precise")]
    decimals: DecimalForm,
    /// Show ENUM and SET as labels, not numbers
    #[arg(long)]
    enum_labels: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    /// A line for each transaction, with its rows by table and operation
    Transactions,
    /// A line for each row, for people; long values are cut short
    #[value(alias = "rows")]
    Text,
    /// Canal's flat message, a line for each event
    Json,
    /// Debezium's envelope, a line for each row
    Debezium,
    /// Statements that make the changes again
    Sql,
    /// The busiest tables, and the largest and longest transactions
    Summary,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DecimalForm {
    /// The Base64 of the digits as a binary number
    Precise,
    /// Text, such as "1.50"
    String,
    /// A JSON number, which may lose digits
    Double,
}

impl Output {
    /// Also has `selection` decode what the format needs.
    pub(super) fn resolve(self, is_history: bool, selection: &mut Selection) -> canal_history::Output {
        let is_terminal = std::io::stdout().is_terminal();
        let format = match self.format {
            None if is_history => Format::Transactions,
            None if is_terminal => Format::Text,
            Some(FormatName::Transactions) => Format::Transactions,
            Some(FormatName::Text) => Format::Text,
            Some(FormatName::Json) | None => Format::Json,
            Some(FormatName::Debezium) => Format::Debezium(match self.decimals {
                DecimalForm::Precise => Decimals::Precise,
                DecimalForm::String => Decimals::String,
                DecimalForm::Double => Decimals::Double,
            }),
            Some(FormatName::Sql) => Format::Sql,
            Some(FormatName::Summary) => Format::Summary,
        };
        selection.values.enum_labels = self.enum_labels;
        selection.filter.rows.split_key_changes = matches!(format, Format::Debezium(_));
        selection.search.only_counts = format.only_counts();
        let has_colour = is_terminal
            && format != Format::Sql
            && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
        let zone = selection.values.time_zone.0.clone();
        canal_history::Output { format, has_positions: self.positions || is_history, has_colour, zone }
    }
}
