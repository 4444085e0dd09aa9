//! The `data` and `old` of a flat message: one JSON object for each row.

use std::ops::Range;

use canal_binlog::{
    Cell, Layout, LoggedCell, LoggedRows, LongText, Malformed, Noted, Operation, Out, ROOM, Row, Rows, State,
    escape_json, write_json_utf8,
};

use crate::gaps::{Filling, Gaps, recycle};
use crate::writer::{Snippet, Writer};

/// What comes before a column's value: a comma, its name, a colon and the value's opening quote.
pub(super) struct Lead(Snippet);

impl Lead {
    pub(super) fn of(quoted_name: &[u8]) -> Self {
        Self(Snippet::new(&[b",", quoted_name, b"\""].concat()))
    }
}

/// Objects end to end. Each has a comma before it, so that neighbours are one copy.
#[derive(Default)]
pub(super) struct Objects<'a> {
    bytes: Writer,
    gaps: Gaps<'a>,
    ends: Vec<usize>,
}

impl<'a> Objects<'a> {
    /// Returns where the object begins, for [`Objects::close`].
    #[inline(always)]
    fn open(&mut self) -> usize {
        self.bytes.put_byte(b',');
        self.bytes.len()
    }

    #[inline(always)]
    fn close(&mut self, start: usize) {
        if self.bytes.len() == start {
            self.bytes.put_byte(b'{');
        } else {
            // In place of the comma before the first key.
            self.bytes.overwrite(start, b'{');
        }
        self.bytes.put_byte(b'}');
        self.ends.push(self.bytes.len());
    }

    /// Follows a [`Lead`].
    #[inline(always)]
    fn put_null(&mut self) {
        self.bytes.truncate(self.bytes.len() - 1);
        self.bytes.put(b"null");
    }

    #[inline(never)]
    fn put_escaped(&mut self, text: &[u8]) {
        // No escape is longer than six bytes.
        for piece in text.chunks(ROOM / 8) {
            self.bytes.in_room(
                #[inline(always)]
                |room| escape_json(piece, room),
            );
        }
    }

    #[inline(always)]
    fn put_logged(
        &mut self,
        lead: &Lead,
        cell: LoggedCell<'_>,
        scratch: &mut Vec<u8>,
    ) -> Result<State, Malformed> {
        self.bytes.snippet(&lead.0);
        if let Some(value) = cell.as_short() {
            self.bytes.in_room(
                #[inline(always)]
                |room| value.write(room).map(|()| room.put_byte(b'"')),
            )?;
            return Ok(value.state());
        }
        if let Some(text) = cell.as_plain_text() {
            self.bytes.put(text);
        } else {
            let (state, text) = cell.text(scratch)?;
            if state == State::Null {
                self.put_null();
                return Ok(state);
            }
            self.put_escaped(text);
        }
        self.bytes.put_byte(b'"');
        Ok(State::Value)
    }

    #[inline]
    fn push<'c>(&mut self, row: &Row<'a>, cells: impl Iterator<Item = &'c Cell<'c>>, leads: &[Lead]) {
        let start = self.open();
        for cell in cells {
            self.bytes.snippet(&leads[cell.column].0);
            match (cell.state, row.long_text(cell)) {
                (State::Null, _) => self.put_null(),
                (_, Some(text)) => {
                    let filling = Filling::Escaped(text);
                    self.gaps.add(self.bytes.len(), filling.len(), filling);
                    self.bytes.put_byte(b'"');
                }
                (_, None) => {
                    self.bytes.truncate(self.bytes.len() - 1);
                    write_json_utf8(row.text(cell), &mut self.bytes);
                }
            }
        }
        self.close(start);
    }

    /// Where the objects with these numbers are, with neighbours in one range.
    #[inline]
    fn runs(&self, rows: &[usize]) -> impl Iterator<Item = Range<usize>> {
        rows.chunk_by(|row, next| row + 1 == *next).map(|run| {
            let start = run[0].checked_sub(1).map_or(0, |last| self.ends[last]);
            start..self.ends[run[run.len() - 1]]
        })
    }

    /// The bytes that these objects take.
    pub(super) fn len_of(&self, rows: &[usize]) -> usize {
        if self.ends.is_empty() { 0 } else { self.runs(rows).map(|run| self.gaps.filled_len(&run)).sum() }
    }

    /// Appends an array of the objects with these numbers, or `null` if there are none.
    #[inline]
    pub(super) fn write(&self, rows: &[usize], out: &mut Vec<u8>) {
        if self.ends.is_empty() || rows.is_empty() {
            return out.extend_from_slice(b"null");
        }
        let opening = out.len();
        self.runs(rows).for_each(|run| self.gaps.copy(self.bytes.bytes(), run, out));
        out[opening] = b'[';
        out.push(b']');
    }
}

/// The rows of one change. `'a` is its life.
#[derive(Default)]
pub(super) struct FlatRows<'a> {
    pub(super) data: Objects<'a>,
    pub(super) old: Objects<'a>,
    /// A message may be long enough to be worth measuring before it is written.
    pub(super) is_large: bool,
    /// What each column of the last row holds, if the row has it.
    pub(super) last: Vec<Option<State>>,
    /// As in Canal, a column that one row changes is in `old` for all later rows too. Empty but for updates.
    changed: Vec<bool>,
    row: Row<'a>,
    notes: Vec<Noted<'a>>,
    scratch: Vec<u8>,
}

impl<'a> FlatRows<'a> {
    pub(super) fn clear(&mut self) {
        for objects in [&mut self.data, &mut self.old] {
            objects.bytes.recycle();
            objects.gaps.clear();
            objects.ends.clear();
        }
        self.is_large = false;
        self.last.clear();
        self.changed.clear();
    }

    pub(super) fn count(&self) -> usize {
        self.data.ends.len()
    }

    #[inline]
    pub(super) fn load(
        &mut self,
        rows: &'a Rows,
        layout: &'a Layout,
        leads: &[Lead],
        mut visit: Option<impl FnMut(&Row<'a>)>,
    ) -> Result<(), Malformed> {
        let is_update = rows.operation == Operation::Update;
        self.changed.resize(if is_update { leads.len() } else { 0 }, false);
        self.last.resize(leads.len(), None);
        self.is_large = rows.size() >= LongText::MIN_LEN;
        let Self { data, old, last, changed, notes, scratch, .. } = self;
        if visit.is_none()
            && let Some(mut logged) = rows.as_logged(layout, notes)
        {
            while !logged.is_empty() {
                if is_update {
                    write_update(&mut logged, leads, (data, last), (old, changed), scratch)?;
                } else {
                    write_image(&mut logged, leads, (data, last), scratch)?;
                }
            }
            recycle(scratch);
            return Ok(());
        }
        rows.decode(layout, &mut self.row, |row| {
            data.push(row, row.current().iter(), leads);
            if is_update {
                row.after.iter().for_each(|cell| changed[cell.column] |= cell.updated);
                old.push(row, row.before.iter().filter(|cell| changed[cell.column]), leads);
            }
            visit.iter_mut().for_each(|visit| visit(row));
        })?;
        if !data.ends.is_empty() {
            self.row.current().iter().for_each(|cell| last[cell.column] = Some(cell.state));
        }
        self.row.release_if_large();
        Ok(())
    }
}

/// These two give the same objects for the next of `rows` as decoding does, and write each value only where it stays.
#[inline(never)]
fn write_image(
    rows: &mut LoggedRows<'_, '_>,
    leads: &[Lead],
    (data, states): (&mut Objects<'_>, &mut [Option<State>]),
    scratch: &mut Vec<u8>,
) -> Result<(), Malformed> {
    let start = data.open();
    rows.read::<false>(
        #[inline(always)]
        |cell| {
            states[cell.column] = Some(data.put_logged(&leads[cell.column], cell, scratch)?);
            Ok(())
        },
    )?;
    data.close(start);
    Ok(())
}

#[inline(never)]
fn write_update(
    rows: &mut LoggedRows<'_, '_>,
    leads: &[Lead],
    (data, states): (&mut Objects<'_>, &mut [Option<State>]),
    (old, changed): (&mut Objects<'_>, &mut [bool]),
    scratch: &mut Vec<u8>,
) -> Result<(), Malformed> {
    let (data_start, old_start) = (data.open(), old.open());
    rows.read::<true>(|_| Ok(()))?;
    rows.read_after(
        #[inline(always)]
        |cell, replaced| {
            let (lead, changed) = (&leads[cell.column], &mut changed[cell.column]);
            states[cell.column] = Some(data.put_logged(lead, cell, scratch)?);
            if let Some(replaced) = replaced.filter(|_| !*changed) {
                *changed = cell.is_update_of(&replaced, scratch)?;
            }
            if *changed {
                old.put_logged(lead, replaced.unwrap_or(cell), scratch)?;
            }
            Ok(())
        },
    )?;
    data.close(data_start);
    old.close(old_start);
    Ok(())
}
