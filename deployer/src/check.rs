//! `canal check`.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::ensure;
use canal_instance_manager::preflight::{self, Section};
use canal_server::preflight::{Level, Step, counted};

use crate::conf::Conf;
use crate::text::{harmless, shell_word};

/// Of the prose on a terminal. What is to be copied is never broken.
const WIDTH: usize = 80;
const MARGIN: usize = 11;

#[derive(clap::Args)]
pub(crate) struct Check {
    #[command(flatten)]
    conf: Conf,
    /// How long a database, ZooKeeper or a broker may take to answer
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    timeout: u16,
}

impl Check {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let is_terminal = std::io::stdout().is_terminal();
        let has_colour = is_terminal && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
        let (printer, mut levels) = (Printer { conf: &self.conf, is_terminal, has_colour }, Vec::new());
        let report = |section: Section| {
            levels.extend(section.findings.iter().map(|(_, finding)| finding.level));
            // The verdict is still owed when nobody reads on, as after `| head`.
            let _ = writeln!(std::io::stdout(), "{}", printer.section(&section));
        };
        let timeout = Duration::from_secs(self.timeout.into());
        preflight::run(&self.conf.conf, self.conf.local, &self.conf.overrides(), timeout, report).await;

        let count = |level| levels.iter().filter(|it| **it == level).count();
        let (errors, warnings) = (count(Level::Error), counted(count(Level::Warning), "warning"));
        ensure!(errors == 0, "the check has found {} and {warnings}", counted(errors, "error"));
        Ok(writeln!(std::io::stdout(), "No errors, and {warnings}.")?)
    }
}

struct Printer<'a> {
    conf: &'a Conf,
    is_terminal: bool,
    has_colour: bool,
}

impl Printer<'_> {
    fn section(&self, section: &Section) -> String {
        let owner = section.destination.as_ref().map_or(String::new(), |name| format!("{name}: "));
        let mut text = self.paint(&harmless(&(owner + &section.title)), Style::new().bold()) + "\n";
        let quiet = Style::new().dimmed();
        for (place, finding) in &section.findings {
            let (label, colour) = match finding.level {
                Level::Fine => ("ok", AnsiColor::Green),
                Level::Warning => ("warning", AnsiColor::Yellow),
                Level::Error => ("error", AnsiColor::Red),
            };
            text += &self.line(label, colour.on_default().bold(), &self.prose(&finding.message));
            if finding.level != Level::Fine && !place.is_empty() {
                text += &self.line("at", quiet, &harmless(place));
            }
            if !finding.remedy.is_empty() {
                text += &self.line("fix", quiet, &self.prose(&finding.remedy));
            }
            for step in &finding.steps {
                let step = self.paint(&harmless(&self.step(section, step)), AnsiColor::Cyan.on_default());
                text += &format!("{:MARGIN$}  {step}\n", "");
            }
        }
        text
    }

    fn step(&self, section: &Section, step: &Step) -> String {
        match step {
            Step::Sql(statement) => format!("{statement};"),
            Step::MoveCursor(client, to) => format!(
                "canal position set {}{}{} --file {} {}",
                shell_word(section.destination.as_deref().unwrap_or_default()),
                client.map_or(String::new(), |id| format!(" --client {id}")),
                section.member.map_or(String::new(), |member| format!(" --source {member}")),
                shell_word(&to.file),
                self.conf.arguments()
            ),
        }
    }

    fn line(&self, label: &str, style: Style, text: &str) -> String {
        format!("{}  {text}\n", self.paint(&format!("{label:>width$}", width = MARGIN - 2), style))
    }

    fn prose(&self, text: &str) -> String {
        let (mut wrapped, mut column) = (String::new(), MARGIN);
        for word in harmless(text).split(' ') {
            let len = word.chars().count();
            if self.is_terminal && column > MARGIN && column + 1 + len > WIDTH {
                (wrapped, column) = (format!("{wrapped}\n{:MARGIN$}", ""), MARGIN);
            } else if column > MARGIN {
                (wrapped, column) = (wrapped + " ", column + 1);
            }
            (wrapped, column) = (wrapped + word, column + len);
        }
        wrapped
    }

    fn paint(&self, text: &str, style: Style) -> String {
        if self.has_colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}
