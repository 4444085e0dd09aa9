//! The rows of one table of the source as RowBinary for the table that takes them. No I/O.
//!
//! An id is the key's columns and a body the others, so the two in turn, a version and the mark of a delete are a row.

use canal_connector::DateStandIn;
use canal_model::finding::listed;
use canal_schema::{Kind, TableName};

use super::codec::{Calendar, Codec, push_length, push_string};
use super::sql::{commas, literal, qualified, quoted};
use super::table::{Column, Table, columns_for};
use crate::cells::{Cell, Row};
use crate::digest::Digester;
use crate::field::{Field, is_date};
use crate::followed::Followed;
use crate::store::{Part, Place};
use crate::{Failure, Job, Result};

/// A column of the source beside the one that takes its values.
pub(super) struct Slot {
    field: Field,
    codec: Codec,
    pub(super) actual: Column,
    /// A date that does not fit becomes NULL.
    has_stand_in: bool,
}

impl Slot {
    /// An error says what is wrong with `table`, and has the statement that mends it.
    pub(super) fn new(
        job: &Job,
        calendar: &Calendar,
        table: &Table,
        (source, wanted): (&canal_schema::Column, &Column),
    ) -> Result<Self> {
        let mend = |cause: String, clause: String| {
            let (name, sql) = (&table.name, qualified(&table.name));
            Failure::Refused(format!("the target's {name} {cause}; run `ALTER TABLE {sql} {clause}`"))
        };
        let Some(actual) = table.column(&wanted.name) else {
            return Err(mend(
                format!("has no column {}", wanted.name),
                format!("ADD COLUMN {}", wanted.definition()),
            ));
        };
        let modify = |cause: &str, change: &str| {
            let cause = format!(
                "cannot take the source's {} in its column {}, which {cause}",
                source.column_type, actual.name
            );
            mend(cause, format!("MODIFY COLUMN {} {change}", quoted(&actual.name)))
        };
        if !actual.is_ordinary() {
            let kind = &actual.default_kind;
            return Err(modify(&format!("is {kind}"), &format!("REMOVE {kind}")));
        }
        let codec = Codec::new(&source.kind, &actual.column_type, calendar);
        Ok(Self {
            field: Field { is_key: wanted.is_sorted, ..Field::plain(source, source) },
            codec: codec.map_err(|cause| modify(&cause, &wanted.column_type))?,
            actual: actual.clone(),
            has_stand_in: is_date(&source.kind)
                && !wanted.is_sorted
                && job.target.invalid_dates == DateStandIn::Null,
        })
    }

    #[inline]
    fn push(&self, cell: Cell<'_>, out: &mut Vec<u8>) -> Result {
        let start = out.len();
        self.codec.push(cell, out).map_or_else(|| self.push_stand_in(cell, start, out), Ok)
    }

    #[cold]
    fn push_stand_in(&self, cell: Cell<'_>, start: usize, out: &mut Vec<u8>) -> Result {
        out.truncate(start);
        let is_date = cell.is_some() && is_date(&self.field.source.kind);
        // A fraction that would be cut is no fault of the date.
        let is_too_fine = is_date && self.codec.fits_if_cut(cell.unwrap_or_default());
        if self.has_stand_in && !is_too_fine && self.codec.push(None, out).is_some() {
            return Ok(());
        }
        let remedy = match () {
            () if self.field.is_key && is_date => {
                "it is part of the key, so invalid_dates cannot choose a stand-in"
            }
            () if cell.is_none() || self.has_stand_in && !is_too_fine => "make the column Nullable",
            () if is_date && !is_too_fine => "set invalid_dates to \"null\" for a stand-in",
            () => "give the column a type that can",
        };
        let (Column { name, column_type, .. }, value) = (&self.actual, self.field.shown(cell));
        Err(Failure::Refused(format!(
            "the column {name}, of the type {column_type}, cannot hold {value}; {remedy}"
        )))
    }

    /// An expression for what the column gets for `cell`; `None` for NULL.
    pub(super) fn constant(&self, cell: Cell<'_>) -> Result<Option<String>> {
        let mut bytes = Vec::new();
        self.push(cell, &mut bytes)?;
        let text = self.codec.take(&mut &bytes[..]).flatten().and_then(|it| self.codec.text(it));
        Ok(text.filter(|_| cell.is_some()).map(|text| {
            let text = String::from_utf8_lossy(&text);
            // A float that is read from a string can be off in its last bit.
            let value = if self.codec.is_float() { text.into_owned() } else { literal(&text) };
            format!("CAST({value}, {})", literal(&self.actual.column_type))
        }))
    }
}

pub(crate) struct Layout {
    pub(super) table: TableName,
    quoted: String,
    /// One for each column of the shape.
    pub(super) slots: Vec<Slot>,
    /// The places of the key's columns.
    key: Vec<usize>,
    /// The INSERT, with the names and types of its columns, by which the server notices a table that has changed.
    pub(super) head: Vec<u8>,
    /// The body of a deleted row.
    blank: Vec<u8>,
    /// Gives each row after its mark of a delete, which is 0, so that an error in the output is not taken for a row.
    pub(super) select: String,
    pub(super) version_column: String,
    has_json: bool,
}

/// The test for the rows that have `label` in the source column.
pub(super) fn labelled(column: &str, label: &str) -> String {
    format!("{} = {}", quoted(column), literal(label))
}

impl Layout {
    /// An error says why `table` cannot be kept equal to the source's, and has the statements that mend it.
    pub(super) fn new(job: &Job, calendar: &Calendar, followed: &Followed, table: &Table) -> Result<Self> {
        let (shape, name) = (&followed.shape, qualified(&table.name));
        let wanted = columns_for(shape, &job.target);
        let refuse = |cause: &str, sql: &str| {
            Err(Failure::Refused(format!("the target's {} {cause}; run `{sql}`", table.name)))
        };
        let [version, deleted] = match (table.flaw(&wanted), table.marks()) {
            (None, Some(_)) if table.expires() => {
                return refuse("has a TTL that removes rows", &format!("ALTER TABLE {name} REMOVE TTL"));
            }
            (None, Some(marks)) => marks,
            (flaw, _) => return refuse(&flaw.unwrap_or_default(), &table.remake(shape, &wanted)),
        };
        let slot = |columns| Slot::new(job, calendar, table, columns);
        let slots = shape.table.columns.iter().zip(&wanted).map(slot).collect::<Result<Vec<_>>>()?;

        let others = slots.iter().filter(|slot| !slot.field.is_key);
        let values =
            shape.key.iter().map(|place| &slots[*place]).chain(others.clone()).map(|slot| &slot.actual);
        let inserted: Vec<_> = values.clone().chain([version, deleted]).collect();
        let names = commas(inserted.iter().map(|it| quoted(&it.name)));
        let mut head =
            format!("INSERT INTO {name} ({names}) FORMAT RowBinaryWithNamesAndTypes\n").into_bytes();
        push_length(inserted.len(), &mut head);
        inserted.iter().for_each(|it| push_string(it.name.as_bytes(), &mut head));
        inserted.iter().for_each(|it| push_string(it.column_type.as_bytes(), &mut head));
        let mut blank = Vec::new();
        others.for_each(|slot| slot.codec.push_blank(&mut blank));

        let selected = commas([deleted].into_iter().chain(values).map(|it| quoted(&it.name)));
        let test = shape
            .source_place()
            .map_or("1".to_owned(), |it| labelled(&slots[it].actual.name, &followed.label));
        Ok(Self {
            table: table.name.clone(),
            key: shape.key.clone(),
            select: format!("SELECT {selected} FROM {name} FINAL WHERE {test} FORMAT RowBinary"),
            version_column: quoted(&version.name),
            has_json: slots.iter().any(|slot| slot.field.source.kind == Kind::Json),
            quoted: name,
            slots,
            head,
            blank,
        })
    }

    fn key_slots(&self) -> impl ExactSizeIterator<Item = &Slot> {
        self.key.iter().map(|place| &self.slots[*place])
    }

    fn body_slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| !slot.field.is_key)
    }

    #[inline]
    pub(super) fn id(&self, row: Row<'_>, out: &mut Vec<u8>) -> Result {
        self.key.iter().try_for_each(|place| self.slots[*place].push(row.cell(*place), out))
    }

    #[inline]
    pub(super) fn body(&self, row: Row<'_>, out: &mut Vec<u8>) -> Result {
        let mut cells = self.slots.iter().zip(row.cells()).filter(|(slot, _)| !slot.field.is_key);
        cells.try_for_each(|(slot, cell)| slot.push(cell, out))
    }

    /// The request for `parts`, which have this head. Their removals get `version`, and so lose against their rows.
    pub(super) fn insert(&self, parts: &[&Part<Self>], version: u64) -> Vec<u8> {
        let ending = |version: u64, is_deleted| [&version.to_le_bytes()[..], &[is_deleted]].concat();
        let (removal, row) = ([&self.blank[..], &ending(version, 1)].concat(), ending(version + 1, 0));
        let runs = parts.iter().flat_map(|part| [(&part.removed, &removal), (&part.put, &row)]);
        let size: usize =
            runs.clone().map(|(entries, end)| entries.bytes() + entries.len() * end.len()).sum();
        let mut request = Vec::with_capacity(self.head.len() + size);
        request.extend_from_slice(&self.head);
        for (entries, end) in runs {
            for (id, body) in entries.iter() {
                [id, body, end].into_iter().for_each(|bytes| request.extend_from_slice(bytes));
            }
        }
        request
    }

    /// Takes the id and the body of one row off the output of [`Self::select`], if it is all there.
    #[inline]
    pub(super) fn take<'a>(&self, output: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        let row = output.strip_prefix(&[0])?;
        let mut rest = row;
        self.key_slots().try_for_each(|slot| slot.codec.take(&mut rest).map(drop))?;
        let middle = row.len() - rest.len();
        self.body_slots().try_for_each(|slot| slot.codec.take(&mut rest).map(drop))?;
        *output = rest;
        Some(row[..row.len() - rest.len()].split_at(middle))
    }
}

impl Place for Layout {
    fn name(&self) -> &str {
        &self.quoted
    }

    fn digest(&self, digester: &Digester, mut body: &[u8]) -> u64 {
        // The binlog and a SELECT may spell one document in two ways.
        let mut list = 0;
        for slot in self.body_slots().take_while(|_| self.has_json) {
            let (whole, cell) = (body, slot.codec.take(&mut body));
            let next = match cell {
                Some(Some(text)) if slot.field.source.kind == Kind::Json => digester.document(text),
                _ => digester.bytes(&whole[..whole.len() - body.len()]),
            };
            list = digester.extended(list, next);
        }
        digester.extended(list, digester.bytes(body))
    }

    fn shown(&self, mut id: &[u8]) -> String {
        let shown = |slot: &Slot| {
            let text = slot.codec.take(&mut id).flatten().and_then(|it| slot.codec.text(it));
            format!("{} = {}", slot.field.source.name, slot.field.shown(text.as_deref()))
        };
        listed(self.key_slots().map(shown), self.key.len())
    }
}
