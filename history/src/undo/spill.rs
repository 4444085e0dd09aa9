//! The rows to undo, kept on disk until they can be read last first.
//!
//! A block is a run of records. Each has the number of its rows' form, the label of its transaction, and the rows.
//! Long rows that lie in a binlog file as they are stay there, and the record only says where.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use canal_binlog::{Cursor, Event, Malformed, Rows};
use canal_model::search::{Ddl, Opening};
use canal_model::{Body, Change, TablePlan};
use canal_protocol::Position;
use canal_schema::TableName;
use foldhash::HashMap;

use crate::chunk::{Chunk, damage_of, write_label};
use crate::text::write_one_line;

/// A block ends when its statements may be this long.
const BLOCK_WEIGHT: usize = 1 << 20;
/// Roughly what a statement spends on a column beside its value.
const COLUMN_WEIGHT: usize = 16;
/// Shorter rows are quicker to copy than to read again.
const MIN_LEFT_IN_FILE: usize = 2 << 10;
/// In place of a file's number: the rows follow.
const INLINE: u32 = u32::MAX;
const NAMED_STATEMENTS: usize = 20;

/// What rows of one table have in common between two statements of DDL.
pub(super) struct Form {
    pub(super) plan: Arc<TablePlan>,
    /// The first such rows, and where they end.
    pub(super) rows: Rows,
    pub(super) end: Position,
    pub(super) count: u64,
    ddl_before: usize,
}

#[derive(Default)]
pub(super) struct Spill {
    /// The binlog files by name, in order; none for a server.
    pub(super) files: Vec<(Arc<str>, PathBuf)>,
    pub(super) ddl: Ddl,
    pub(super) forms: Vec<Form>,
    by_table: HashMap<TableName, Vec<usize>>,
    last_form: usize,
    /// The first few statements that were selected, and how many there were.
    pub(super) statements: Vec<String>,
    pub(super) statement_count: usize,
    pub(super) transactions: u64,
    /// The open transaction has rows.
    is_counted: bool,
    block: Vec<u8>,
    weight: usize,
    /// It has no name, so it is gone when the process ends.
    file: Option<File>,
    /// Where each block in it ends.
    ends: Vec<u64>,
}

/// Some rows of a block.
pub(super) struct Record<'a> {
    pub(super) form: usize,
    pub(super) label: &'a [u8],
    pub(super) body: &'a [u8],
}

impl Spill {
    pub(super) fn new(paths: &[PathBuf]) -> Self {
        let named =
            |path: &PathBuf| (path.file_name().unwrap_or_default().to_string_lossy().into(), path.clone());
        Self { files: paths.iter().map(named).collect(), ..Self::default() }
    }

    pub(super) fn add(&mut self, mut chunk: Chunk) -> Result<()> {
        self.ddl.append(std::mem::take(&mut chunk.ddl))?;
        for part in chunk.parts() {
            self.is_counted &= !part.begins;
            for change in part.changes {
                match &change.body {
                    Body::Rows(plan, rows) => self.add_rows(part.opening, change, plan, rows)?,
                    Body::Statement(statement) if statement.kind.is_some() => {
                        self.statement_count += 1;
                        if self.statements.len() < NAMED_STATEMENTS {
                            let mut line = format!("{}: ", part.opening).into_bytes();
                            write_one_line(&statement.sql, 120, &mut line);
                            self.statements.push(String::from_utf8_lossy(&line).into_owned());
                        }
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn add_rows(
        &mut self,
        opening: &Opening,
        change: &Change,
        plan: &Arc<TablePlan>,
        rows: &Rows,
    ) -> Result<()> {
        let (count, body) = (rows.count(&plan.layout).map_err(damage_of(change))?, rows.body());
        let form = self.form_of(change, plan, rows);
        self.forms[form].count += count;
        self.transactions += u64::from(!std::mem::replace(&mut self.is_counted, true));

        let block = &mut self.block;
        block.extend_from_slice(&(form as u32).to_le_bytes());
        block.extend_from_slice(&[0; 2]);
        let start = block.len();
        write_label(opening, block);
        let label_len = (block.len() - start) as u16;
        block[start - 2..start].copy_from_slice(&label_len.to_le_bytes());
        block.extend_from_slice(&(body.len() as u64).to_le_bytes());
        let may_stay = rows.is_verbatim() && body.len() >= MIN_LEFT_IN_FILE;
        match may_stay
            .then(|| self.files.iter().position(|(name, _)| **name == *change.origin.file))
            .flatten()
        {
            Some(file) => {
                block.extend_from_slice(&(file as u32).to_le_bytes());
                block.extend_from_slice(&change.origin.offset.to_le_bytes());
                block.extend_from_slice(&change.origin.length.to_le_bytes());
            }
            None => {
                block.extend_from_slice(&INLINE.to_le_bytes());
                block.extend_from_slice(body);
            }
        }
        self.weight += body.len() + count as usize * (plan.table.columns.len() + 4) * COLUMN_WEIGHT;
        if self.weight >= BLOCK_WEIGHT {
            let folder = std::env::temp_dir;
            self.end_block().with_context(|| {
                format!("cannot keep the rows in {}; make room there, or set TMPDIR", folder().display())
            })?;
        }
        Ok(())
    }

    #[inline]
    fn form_of(&mut self, change: &Change, plan: &Arc<TablePlan>, rows: &Rows) -> usize {
        let end =
            || Position::new(&*change.origin.file, change.origin.offset + u64::from(change.origin.length));
        let ddl_before = if self.ddl.statements().is_empty() { 0 } else { self.ddl.count_before(&end()) };
        // A table gets a new plan whenever the server opens it again.
        let is_same = |it: &Form| {
            let has_table =
                Arc::ptr_eq(&it.plan, plan) || (&it.plan.name, &it.plan.table) == (&plan.name, &plan.table);
            it.ddl_before == ddl_before && it.rows.has_form_of(rows) && has_table
        };
        if !self.forms.get(self.last_form).is_some_and(is_same) {
            let mut known = self.by_table.get(&plan.name).into_iter().flatten().rev().copied();
            self.last_form = known.find(|&it| is_same(&self.forms[it])).unwrap_or(self.forms.len());
        }
        if self.last_form == self.forms.len() {
            self.by_table.entry(plan.name.clone()).or_default().push(self.last_form);
            self.forms.push(Form { plan: plan.clone(), rows: rows.form(), end: end(), count: 0, ddl_before });
        }
        self.last_form
    }

    fn end_block(&mut self) -> std::io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all(&self.block)?;
        self.ends.push(self.ends.last().unwrap_or(&0) + self.block.len() as u64);
        self.block.clear();
        self.block.shrink_to(2 * BLOCK_WEIGHT);
        self.weight = 0;
        Ok(())
    }

    pub(super) fn block_count(&self) -> usize {
        self.ends.len() + 1
    }

    /// Shows `visit` the records of a block, the last first.
    pub(super) fn read(&self, index: usize, mut visit: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        let mut stored = Vec::new();
        let mut data = Cursor(&self.block);
        if let Some((file, end)) = self.file.as_ref().zip(self.ends.get(index)) {
            let start = index.checked_sub(1).map_or(0, |last| self.ends[last]);
            stored.resize((end - start) as usize, 0);
            file.read_exact_at(&mut stored, start).context("cannot read the temporary file")?;
            data = Cursor(&stored);
        }
        let mut records = Vec::new();
        while !data.is_empty() {
            let (form, label, len, file) =
                (data.u32()? as usize, data.prefixed(2)?, data.u64()? as usize, data.u32()?);
            records.push((form, label, len, file, data.take(if file == INLINE { len } else { 12 })?));
        }
        let (mut open, mut event) = (None, Vec::new());
        for (form, label, len, file, bytes) in records.into_iter().rev() {
            let body = match self.files.get(file as usize) {
                None => bytes,
                Some((_, path)) => {
                    let mut read = || {
                        open.take_if(|(number, _)| *number != file);
                        let (_, file) = match &mut open {
                            Some(open) => open,
                            none => none.insert((file, File::open(path)?)),
                        };
                        let mut place = Cursor(bytes);
                        let (offset, length) = (place.u64()?, place.u32()?);
                        event.resize(length as usize, 0);
                        anyhow::Ok(file.read_exact_at(&mut event, offset)?)
                    };
                    let context = || format!("{} has changed or gone since it was read", path.display());
                    read().with_context(context)?;
                    let all = Event::parse(&event, true).with_context(context)?.body;
                    &all[all
                        .len()
                        .checked_sub(len)
                        .ok_or(Malformed("an event is too short"))
                        .with_context(context)?..]
                }
            };
            visit(Record { form, label, body })?;
        }
        Ok(())
    }
}
