//! The script that reverses changes, last first and as one transaction.

mod fit;
mod plan;
mod script;
mod spill;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use canal_model::finding::counted;
use canal_protocol::Position;
use canal_source::Replay;

use self::fit::Present;
use self::plan::Plan;
use self::script::Checks;
use self::spill::{Form, Record, Spill};
use crate::chain::Chain;
use crate::relay::Relay;
use crate::sql::{CLIENT_CHARSET, Writer};
use crate::{Picker, Progress, harmless};

/// What a script may do that it otherwise refuses.
#[derive(Clone, Copy, Default)]
pub struct Allowed {
    pub overwrite: bool,
    pub triggers: bool,
    pub cascades: bool,
    pub no_transactions: bool,
}

pub struct Undo {
    /// Those that the replay reads; none for a server.
    pub files: Vec<PathBuf>,
    pub allowed: Allowed,
    /// A table that has been renamed or replaced is taken to be the one that has its name today.
    pub goes_by_name: bool,
}

impl Undo {
    /// Writes the script for what `picker` selects of `replay`.
    pub async fn write(
        &self,
        mut replay: Replay,
        mut picker: Picker,
        out: Box<dyn Write>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let spill = self.gather(&mut replay, &mut picker, progress).await?;
        picker.check()?;
        if let Some(silence) = picker.silence(!self.files.is_empty()) {
            bail!("there is nothing to undo: {silence}");
        }
        let (spill, today) = (Arc::new(spill), replay.today());
        let Spill { forms, ddl, statements, statement_count, transactions, .. } = &*spill;
        let present = Present {
            catalog: today.map_or(&replay.checkpoint().context.schema.catalog, |today| &today.catalog),
            ddl: today.map_or(ddl, |today| &today.ddl),
            dialect: replay.dialect(),
            is_complete: today.is_some(),
            goes_by_name: self.goes_by_name,
        };
        let mut plan = Plan::new(forms, &present, self.allowed);
        let more = Some(statement_count - statements.len()).filter(|count| *count > 0);
        let statements = statements.iter().map(|it| format!("a statement cannot be undone, at {it}"));
        let more = more.map(|count| format!("{} cannot be undone", counted(count, "more statement")));
        let notes: Vec<_> = statements.chain(more).chain(plan.notes()).map(|note| harmless(&note)).collect();
        notes.iter().for_each(|note| tracing::warn!("{note}"));
        ensure!(plan.rows > 0, "none of the selected changes can be undone");
        if let Some(today) = today {
            plan.refuse_triggers(&today.triggers().await?)?;
        }

        let (mut checks, mut text) = (Checks::new(self.allowed.overwrite), Vec::new());
        let (rows, transactions) = (counted(plan.rows, "row"), counted(transactions, "transaction"));
        writeln!(
            text,
            "-- Undoes the changes of {rows} in {transactions}, last first. Run it as `mysql < FILE`."
        )?;
        writeln!(text, "-- It commits at its end, and only if every check has passed.")?;
        notes.iter().try_for_each(|note| writeln!(text, "-- Warning: {note}"))?;
        text.extend_from_slice(if plan.has_foreign_names { CLIENT_CHARSET } else { "" }.as_bytes());
        checks.begin(&mut text);
        plan.write_checks(&mut checks, &mut text);
        checks.start_transaction(&mut text);
        let mut relay = Relay::new(out);
        relay.write(&std::mem::take(&mut text))?;

        write_blocks(&spill, std::mem::take(&mut plan.writers), &mut checks, &mut relay, progress).await?;
        if checks.has_unlinked && !self.allowed.cascades {
            plan.unlinked.values().for_each(|reference| checks.refuse_orphans(reference, &mut text));
        }
        checks.commit(&mut text);
        relay.write(&std::mem::take(&mut text))?;
        write_blocks(&spill, plan.late_writers, &mut checks, &mut relay, progress).await?;
        if checks.inexact > 0 {
            tracing::warn!(
                "a JSON document holds a value of a type that SQL cannot write, such as a BLOB's, so that comes back \
                 as it prints; the script marks {} with a warning",
                counted(checks.inexact, "statement")
            );
        }
        checks.report(plan.rows, &mut text);
        relay.write(&text)
    }

    async fn gather(
        &self,
        replay: &mut Replay,
        picker: &mut Picker,
        progress: Progress<'_>,
    ) -> Result<Spill> {
        let spill = Spill::new(&self.files);
        let is_ordered = spill.files.is_sorted_by_key(|(name, _)| Position::new(name.clone(), 0));
        ensure!(is_ordered, "name the binlog files of one server, oldest first");
        let mut chain = Chain::new(spill, |spill, chunk, _| spill.add(chunk), Box::new(std::io::sink()));
        // Only the rest of the files tells what has become of the tables.
        while (!self.files.is_empty() || !picker.is_done())
            && let Some(batch) = replay.next().await?
        {
            chain.push(picker.pick(batch)?).await?;
            let (done, size) = replay.progress();
            progress(done, size);
        }
        Ok(chain.finish().await?.0)
    }
}

/// Writes the statements for the forms that have a writer.
async fn write_blocks(
    spill: &Arc<Spill>,
    writers: Vec<Option<Writer>>,
    checks: &mut Checks,
    relay: &mut Relay<Checks>,
    progress: Progress<'_>,
) -> Result<()> {
    let count = if writers.iter().any(Option::is_some) { spill.block_count() } else { 0 };
    let (writers, mut blocks) = (Arc::new(writers), (0..count).rev());
    for done in 1..=count {
        while !relay.is_full()
            && let Some(index) = blocks.next()
        {
            let (spill, writers, checks) = (spill.clone(), writers.clone(), Checks::new(checks.overwrites));
            relay.submit(move |out| write_block(&spill, index, &writers, checks, out));
        }
        relay.next().await?.inspect(|written| checks.add(written));
        progress(done as u64, count as u64);
    }
    Ok(())
}

fn write_block(
    spill: &Spill,
    index: usize,
    writers: &[Option<Writer>],
    mut checks: Checks,
    out: &mut Vec<u8>,
) -> Result<Checks> {
    let (mut last_label, mut spare) = (Vec::new(), Vec::<canal_binlog::Raw<'_>>::new());
    spill.read(index, |Record { form, label, body }| {
        let (Form { plan, rows, .. }, Some(writer)) = (&spill.forms[form], &writers[form]) else {
            return Ok(());
        };
        if label != last_label {
            label.clone_into(&mut last_label);
            out.extend_from_slice(b"-- ");
            out.extend_from_slice(label);
            out.push(b'\n');
        }
        let mut cells = canal_binlog::recycled(std::mem::take(&mut spare));
        let written = rows
            .split(body, &plan.layout, &mut cells)
            .and_then(|()| writer.write(&plan.layout, &cells, &mut checks, out));
        spare = canal_binlog::recycled(cells);
        written.with_context(|| {
            format!("the rows of {} in {} cannot be undone", plan.name, String::from_utf8_lossy(label))
        })
    })?;
    Ok(checks)
}
