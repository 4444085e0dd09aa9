//! Tries a target's login and rights, and whether its tables fit the source's. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use canal_connector::{DateStandIn, NulStandIn};
use canal_model::finding::{Concern, Finding, counted, listed, some_of};
use canal_model::target::{Shape, Sharing, applies_cascades};
use canal_model::{Address, FilterSettings};
use canal_schema::{Catalog, Definition, Generated, TableName};

use crate::connection::Connection;
use crate::field::Gap;
use crate::followed::Followed;
use crate::kinds::with_contents;
use crate::link::Described;
use crate::mapping::Mapping;
use crate::state::State;
use crate::store::{self, Contents, Store};
use crate::{Failure, Job, Result};

/// How many names one finding lists.
const MOST_NAMED: usize = 30;

/// `sources` has each member's address and tables, as far as those are known.
pub async fn examine(job: Job, sources: &[(Address, Catalog)]) -> Vec<Finding> {
    let job = Arc::new(job);
    let mut findings = match job.is_sql() {
        true => examine_database(job.clone(), sources).await,
        false => with_contents!(job.target, examine_store(&job, sources))
            .unwrap_or_else(|failure| vec![Finding::error(Concern::Address, failure)]),
    };
    let tables = sources.iter().flat_map(|(_, catalog)| catalog.tables()).map(|(name, _)| name);
    let unused = job.target.routes.unused(tables.filter(|name| job.filter.follows(name)));
    if !unused.is_empty() && !sources.is_empty() {
        let message = format!("no followed table takes the route from {}", some_of(unused.iter()));
        let finding = Finding::warning(Concern::Tables(Some(job.sink.clone())), message);
        findings.push(finding.remedy("correct it, unless such a table is yet to come"));
    }
    findings
}

fn answers(product: &str) -> Vec<Finding> {
    vec![Finding::fine(format_args!("the target answers, and is {product}"))]
}

async fn examine_store<C: Contents>(job: &Arc<Job>, sources: &[(Address, Catalog)]) -> Vec<Finding> {
    let mut contents = match C::new(job) {
        Ok(contents) => contents,
        Err(failure) => return vec![Finding::error(Concern::Tables(Some(job.sink.clone())), failure)],
    };
    let mut store: C::Store = match store::open(job).await {
        Ok(store) => store,
        Err(failure) => return vec![unreachable(&failure)],
    };
    let (mut findings, examined) = (answers(&store.product()), contents.examine(&mut store, sources).await);
    findings.extend(examined.unwrap_or_else(|failure| vec![Finding::error(Concern::Address, failure)]));
    findings
}

async fn examine_database(job: Arc<Job>, sources: &[(Address, Catalog)]) -> Vec<Finding> {
    let mut connection = match Connection::open(&job).await {
        Ok(connection) => connection,
        Err(failure) => return vec![unreachable(&failure)],
    };
    let findings = answers(&connection.facts().product);
    let mut survey =
        Survey { job, findings, grants: BTreeSet::new(), probed: BTreeSet::new(), doubts: BTreeMap::new() };
    if let Err(failure) = survey.run(&mut connection, sources).await {
        survey.findings.push(Finding::error(Concern::Address, failure));
    }
    connection.close().await;
    survey.findings
}

fn unreachable(failure: &Failure) -> Finding {
    let text = failure.to_string();
    match () {
        () if text.contains("password") => Finding::error(Concern::Password, text),
        // PostgreSQL has no such database.
        () if text.contains("3D000") => {
            Finding::error(Concern::Database, text).remedy("create it, or correct the URL")
        }
        () => Finding::error(Concern::Address, text)
            .remedy("correct the URL or the TLS settings, or start the target"),
    }
}

struct Survey {
    job: Arc<Job>,
    findings: Vec<Finding>,
    grants: BTreeSet<String>,
    /// The databases whose privileges for new tables are known.
    probed: BTreeSet<String>,
    /// The columns or tables that each warning and remedy holds for.
    doubts: BTreeMap<(&'static str, &'static str), Vec<String>>,
}

impl Survey {
    fn concern(&self) -> Concern {
        Concern::Tables(Some(self.job.sink.clone()))
    }

    async fn run(&mut self, connection: &mut Connection, sources: &[(Address, Catalog)]) -> Result {
        for name in State::names(&self.job) {
            self.describe(connection, &name).await?;
        }
        let (job, mut targets) = (self.job.clone(), BTreeMap::<TableName, Option<Described>>::new());
        for (member, (address, catalog)) in sources.iter().enumerate() {
            for (name, definition) in catalog.tables().filter(|(name, _)| job.filter.follows(name)) {
                let Definition::Known(table) = definition else { continue };
                let shape = Arc::new(Shape::new(name, table, &job.filter)?);
                let (target, is_shared) =
                    (&shape.placement.target, targets.contains_key(&shape.placement.target));
                if *address == job.target.address && job.filter.follows(target) {
                    let message = format!(
                        "{name} would be written to {target}, which is itself followed, on this very server"
                    );
                    let remedy = "route it to another database, and leave that out of the sink's tables";
                    self.findings.push(Finding::error(self.concern(), message).remedy(remedy));
                    return Ok(());
                }
                if !is_shared {
                    targets.insert(target.clone(), self.describe(connection, target).await?);
                }
                let is_shared = is_shared || shape.placement.sharing == Sharing::Always;
                self.table(
                    connection,
                    Followed::new(&job, member, shape.clone()),
                    targets[target].as_ref(),
                    is_shared,
                );
            }
            self.cascades(&job.filter, catalog);
        }
        self.conclude(targets.values().filter(|it| it.is_none()).count());
        Ok(())
    }

    /// Also notes the privileges that are missing for the table.
    async fn describe(&mut self, connection: &mut Connection, name: &TableName) -> Result<Option<Described>> {
        let described = match connection.describe(name).await {
            // The account may not look at it.
            Err(Failure::Refused(_)) => None,
            other => other?,
        };
        if described.as_ref().is_some_and(|it| !it.is_own()) || self.probed.insert(name.database.clone()) {
            self.grants.extend(connection.missing_grants(name, described.as_ref()).await?);
        }
        Ok(described)
    }

    fn doubt(&mut self, warning: &'static str, remedy: &'static str, subject: String) {
        self.doubts.entry((warning, remedy)).or_default().push(subject);
    }

    fn table(
        &mut self,
        connection: &Connection,
        followed: Arc<Followed>,
        present: Option<&Described>,
        is_shared: bool,
    ) {
        let (dialect, shape, label) = (connection.dialect(), followed.shape.clone(), followed.label.clone());
        let mut planned = Described::default();
        planned.table.columns = shape.table.columns.iter().map(|column| dialect.column_for(column)).collect();
        let users = present.filter(|it| !it.is_own());
        let mapping = match Mapping::new(&self.job, dialect, followed, users.unwrap_or(&planned)) {
            Ok(mapping) => mapping,
            Err(failure) => return self.findings.push(Finding::error(self.concern(), failure)),
        };
        match (shape.key.is_empty(), is_shared && shape.source_place().is_none()) {
            (true, true) => {
                let message = format!("{label} has no key, and is merged with other tables");
                self.findings.push(Finding::error(self.concern(), message).remedy("give its route a source_column"));
            }
            (false, true) => self.doubt(
                "in a merged table, a key that two shards share stops the sink, and so does a TRUNCATE or DROP of",
                "give the route a source_column",
                label.clone(),
            ),
            (true, false) => self.doubt(
                "each update and delete searches the whole copy, since there is no key in",
                "give the table a primary key if it is large",
                label.clone(),
            ),
            (false, false) if users.is_some() && !mapping.can_upsert => self.doubt(
                "a row is deleted and inserted anew at each change, since the target's table has no unique index on the key of",
                "add one",
                label.clone(),
            ),
            (false, false) => {}
        }
        for field in mapping.fields.iter().filter(|field| field.actual.generated != Generated::Stored) {
            let column = format!("{label}.{}", field.source.name);
            if field.is_doubtful || field.source.nullable && !field.actual.nullable {
                let column =
                    format!("{column} ({} into {})", field.source.column_type, field.actual.column_type);
                self.doubt(
                    "the target's column may not hold every value of",
                    "widen it, or a value that does not fit stops the sink",
                    column,
                );
            }
            match field.gap {
                Gap::InvalidDates(DateStandIn::Stop) => self.doubt(
                    "the target has no zero or invalid dates, and one would stop the sink in",
                    "if there are any, set invalid_dates to \"null\" or \"-infinity\"",
                    column,
                ),
                Gap::Nul(NulStandIn::Stop) | Gap::NulInJson(NulStandIn::Stop) => self.doubt(
                    "the target has no character NUL, and one would stop the sink in",
                    "if there are any, set nul_characters to \"remove\" or \"replace\"",
                    column,
                ),
                _ => {}
            }
        }
    }

    /// The sink applies cascades by the rows that it sees.
    fn cascades(&mut self, filter: &FilterSettings, catalog: &Catalog) {
        for (name, _) in catalog
            .tables()
            .filter(|(name, _)| filter.follows(name) && !applies_cascades(filter, catalog, name))
        {
            self.doubt(
                "before MySQL 9.6, the copy misses what a foreign key's cascade does to",
                "follow all rows of the parent tables too",
                name.to_string(),
            );
        }
    }

    fn conclude(&mut self, new_tables: usize) {
        if new_tables > 0 {
            self.findings
                .push(Finding::fine(format_args!("{} will be created", counted(new_tables, "table"))));
        }
        if !self.grants.is_empty() {
            let finding = Finding::error(Concern::User, "the target's account lacks privileges");
            self.findings
                .push(finding.remedy("grant them at the target").sql(std::mem::take(&mut self.grants)));
        }
        for ((warning, remedy), subjects) in std::mem::take(&mut self.doubts) {
            let message = format!("{warning} {}", listed(subjects.iter(), MOST_NAMED));
            self.findings.push(Finding::warning(self.concern(), message).remedy(remedy));
        }
    }
}
