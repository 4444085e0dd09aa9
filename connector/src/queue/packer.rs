//! Turns changes into records: by partition, and split by rows until each fits.

use std::ops::Range;
use std::sync::Arc;

use crate::{Broker, Record};
use canal_binlog::{Row, write_digits};
use canal_format::PACKET_OVERHEAD;
use canal_model::{Body, Change, Error};
use indexmap::IndexMap;

use super::oversize::{Limits, Oversize};
use super::payload::Payload;
use super::placement::Placement;
use super::settings::SinkSettings;
use crate::sink::Page;

const ID_HEADER: &str = "canal.id";
const POSITION_HEADER: &str = "canal.position";
/// What a record costs beside its bytes, here and in a broker's client.
const RECORD_COST: usize = 256;

/// A larger entry gets a packet of its own, which saves a copy of it.
const LONE_ENTRY_BYTES: usize = 1 << 20;

/// A record whose bytes lie in the packer's page. An empty range stands for no key, or no headers.
#[derive(Clone)]
struct Draft {
    topic: Arc<str>,
    partition: u32,
    key: Range<usize>,
    payload: Range<usize>,
    id: Range<usize>,
    position: Range<usize>,
}

/// The change that is being packed.
struct Current<'c> {
    change: &'c Change,
    ordinal: Option<u64>,
    topic: &'c Arc<str>,
}

pub(super) struct Packed {
    pub(super) records: Vec<Record>,
    /// The memory that the records take, here and in a broker's client.
    pub(super) size: usize,
    pub(super) rows: u64,
    pub(super) dead_letters: u64,
}

pub(super) struct Packer<'a> {
    settings: &'a SinkSettings,
    limits: Limits,
    source: usize,
    payload: Payload<'a>,
    page: Page,
    drafts: Vec<Draft>,
    /// The most bytes that one change has added to a page.
    largest: usize,
    /// What earlier pages hold, and the memory that this takes.
    records: Vec<Record>,
    sealed: usize,
    row_count: u64,
    dead_letters: u64,
    /// Entries that wait for their packet, by topic and partition, and their bytes in all.
    packs: IndexMap<(Arc<str>, u32), Vec<u8>>,
    packed: usize,
    /// For each row of the current change, as far as they are needed: its partition, and its key in the page.
    partitions: Vec<u32>,
    keys: Vec<Range<usize>>,
    rows: Vec<usize>,
    id: Vec<u8>,
    position: Vec<u8>,
}

impl<'a> Packer<'a> {
    pub(super) fn new(
        settings: &'a SinkSettings,
        is_fixed: bool,
        limits: Limits,
        source: usize,
        batch_id: i64,
    ) -> Self {
        Self {
            settings,
            limits,
            source,
            payload: Payload::new(settings, is_fixed, batch_id),
            page: Page::new(),
            drafts: Vec::new(),
            largest: 0,
            records: Vec::new(),
            sealed: 0,
            row_count: 0,
            dead_letters: 0,
            packs: IndexMap::new(),
            packed: 0,
            partitions: Vec::new(),
            keys: Vec::new(),
            rows: Vec::new(),
            id: Vec::new(),
            position: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.sealed + self.page.0.len() + self.packed + self.drafts.len() * RECORD_COST
    }

    /// `ordinal` is given if the messages are to have ids.
    #[inline]
    pub(super) fn add(
        &mut self,
        change: &'a Change,
        ordinal: Option<u64>,
        placement: &Placement,
    ) -> Result<(), Error> {
        // Changes come in like sizes, so a page is left before one like the largest could overflow it.
        if self.page.room() < self.largest + self.largest / 4 && !self.drafts.is_empty() {
            self.turn_page();
        }
        let start = self.page.0.len();
        let Some(count) = self.load(change, placement)? else { return Ok(()) };
        self.row_count += if matches!(change.body, Body::Rows(..)) { count as u64 } else { 0 };
        let current = Current { change, ordinal, topic: &placement.route.topic };
        let mut rows = std::mem::take(&mut self.rows);
        rows.clear();
        rows.extend(0..count);
        if self.partitions.is_empty() {
            self.emit(&current, placement.partition, &rows)?;
        } else {
            let partitions = std::mem::take(&mut self.partitions);
            // Canal gives each hashed row an entry of its own.
            let is_single = !self.keys.is_empty() || self.payload.needs_packet();
            if !is_single {
                rows.sort_by_key(|&row| partitions[row]);
            }
            for run in rows.chunk_by(|&a, &b| !is_single && partitions[a] == partitions[b]) {
                self.emit(&current, partitions[run[0]], run)?;
            }
            self.partitions = partitions;
        }
        self.rows = rows;
        self.largest = self.largest.max(self.page.0.len() - start);
        Ok(())
    }

    #[inline]
    fn load(&mut self, change: &'a Change, placement: &Placement) -> Result<Option<usize>, Error> {
        self.partitions.clear();
        self.keys.clear();
        let has_own_keys = self.payload.has_own_keys();
        let Body::Rows(plan, _) = &change.body else {
            return self.payload.load(change, None::<fn(&Row<'a>)>);
        };
        let is_keyed = self.settings.message_keys && !has_own_keys;
        let visit = |row: &Row<'a>| {
            self.partitions.push(placement.partition_of(plan, row));
            if is_keyed {
                let start = self.page.0.len();
                canal_format::write_row_key(plan, row, &mut self.page.0);
                self.keys.push(start..self.page.0.len());
            }
        };
        let visits = is_keyed || has_own_keys || placement.hashes_columns();
        let count = self.payload.load(change, visits.then_some(visit))?;
        let rows = 0..count.filter(|_| has_own_keys).unwrap_or(0);
        self.keys.extend(rows.map(|row| append(self.payload.own_key(row), &mut self.page.0)));
        Ok(count)
    }

    /// Makes one message of `rows`, or several if that one is too large.
    fn emit(&mut self, current: &Current<'_>, partition: u32, rows: &[usize]) -> Result<(), Error> {
        let key = rows.first().and_then(|&row| self.keys.get(row)).cloned().unwrap_or_default();
        let start = self.page.0.len();
        // An entry's length is known in advance, so it is written only once its place is.
        let entry_len = self.payload.entry_len(rows);
        if entry_len.is_none() {
            self.payload.write(rows, &mut self.page.0);
        }
        let mut size = key.len() + entry_len.map_or(0, |len| len + PACKET_OVERHEAD);
        if let Some(ordinal) = current.ordinal {
            self.identify(current.change, ordinal, rows);
            self.payload.stamp(&self.id, &self.position, &mut self.page.0);
            size += ID_HEADER.len() + self.id.len() + POSITION_HEADER.len() + self.position.len();
        }
        size += self.page.0.len() - start;

        if size > self.limits.pack && rows.len() > 1 {
            self.page.0.truncate(start);
            let (first, second) = rows.split_at(rows.len() / 2);
            return self.emit(current, partition, first).and_then(|()| self.emit(current, partition, second));
        }
        if size > self.limits.record {
            self.page.0.truncate(start);
            let (row, limits) = (rows.first().copied(), self.limits);
            return self.give_up(&Oversize { change: current.change, row, size, limits });
        }
        let mut payload = start..self.page.0.len();
        if let Some(len) = entry_len {
            if !self.settings.message_keys && current.ordinal.is_none() {
                if len < LONE_ENTRY_BYTES {
                    self.add_to_pack(current.topic, partition, rows, len);
                    return Ok(());
                }
                self.close_pack(current.topic, partition);
            }
            payload.start = self.page.0.len();
            self.payload.write_packet_head(len, &mut self.page.0);
            self.payload.write(rows, &mut self.page.0);
            payload.end = self.page.0.len();
        }
        // A webhook's messages have no headers.
        let has_headers = !matches!(self.settings.broker, Broker::Http(_));
        let header = |text: &Vec<u8>| if has_headers { append(text, &mut self.page.0) } else { 0..0 };
        let [id, position] = [&self.id, &self.position].map(header);
        let draft = Draft { topic: current.topic.clone(), partition, key, payload, id, position };
        if rows.first().is_some_and(|&row| self.payload.has_tombstone(row)) {
            // With the delete's id, it would be taken for a repeat.
            self.id.extend(current.ordinal.iter().flat_map(|_| b":tombstone"));
            let id = append(&self.id, &mut self.page.0);
            self.drafts.extend([draft.clone(), Draft { payload: 0..0, id, ..draft }]);
        } else {
            self.drafts.push(draft);
        }
        Ok(())
    }

    /// The id names the rows, so a change that is split in another way when it repeats is not taken for seen.
    fn identify(&mut self, change: &Change, ordinal: u64, rows: &[usize]) {
        let (origin, [first, last]) =
            (&change.origin, [rows.first(), rows.last()].map(|it| it.unwrap_or(&0)));
        self.position.clear();
        self.id.clear();
        self.position.extend_from_slice(origin.file.as_bytes());
        self.position.push(b':');
        write_digits(origin.offset, &mut self.position);
        for number in [self.source as u64 + 1, origin.server_id.into(), origin.timestamp.into()] {
            write_digits(number, &mut self.id);
            self.id.push(b':');
        }
        self.id.extend_from_slice(&self.position);
        for (sign, number) in [(b':', ordinal), (b':', *first as u64), (b'-', *last as u64)] {
            self.id.push(sign);
            write_digits(number, &mut self.id);
        }
    }

    /// Writes an entry of `len` bytes into its partition's packet.
    fn add_to_pack(&mut self, topic: &Arc<str>, partition: u32, rows: &[usize], len: usize) {
        let mut pack = self.packs.entry((topic.clone(), partition)).or_default();
        if pack.len() + len + PACKET_OVERHEAD > self.limits.pack {
            self.close_pack(topic, partition);
            pack = self.packs.entry((topic.clone(), partition)).or_default();
        }
        self.payload.write(rows, pack);
        self.packed += len;
    }

    /// Makes a record of the entries that wait for this partition, if there are any.
    fn close_pack(&mut self, topic: &Arc<str>, partition: u32) {
        let pack = self.packs.get_mut(&(topic.clone(), partition));
        let Some(entries) = pack.filter(|entries| !entries.is_empty()) else { return };
        let start = self.page.0.len();
        self.payload.write_packet_head(entries.len(), &mut self.page.0);
        self.page.0.extend_from_slice(entries);
        self.packed -= entries.len();
        entries.clear();
        let (topic, payload) = (topic.clone(), start..self.page.0.len());
        self.drafts.push(Draft { topic, partition, key: 0..0, payload, id: 0..0, position: 0..0 });
    }

    #[cold]
    fn give_up(&mut self, oversize: &Oversize<'_>) -> Result<(), Error> {
        let (key, notice) = (oversize.key(), oversize.notice());
        let topic = self.settings.dead_letter_topic.as_deref();
        let topic = topic
            .filter(|_| key.len() + notice.len() <= self.limits.record)
            .ok_or_else(|| oversize.error())?;
        let [key, payload] = [key, notice].map(|bytes| append(&bytes, &mut self.page.0));
        self.drafts.push(Draft { topic: topic.into(), partition: 0, key, payload, id: 0..0, position: 0..0 });
        self.dead_letters += 1;
        Ok(())
    }

    pub(super) fn finish(mut self) -> Packed {
        for (topic, partition) in Vec::from_iter(self.packs.keys().cloned()) {
            self.close_pack(&topic, partition);
        }
        self.turn_page();
        Packed {
            records: self.records,
            size: self.sealed,
            rows: self.row_count,
            dead_letters: self.dead_letters,
        }
    }

    /// Makes records of the drafts, and goes on in an empty page.
    fn turn_page(&mut self) {
        let (bytes, unused) = std::mem::replace(&mut self.page, Page::new()).seal();
        self.sealed += bytes.len() + unused + self.drafts.len() * RECORD_COST;
        let part = |range: Range<usize>| (!range.is_empty()).then(|| bytes.slice(range));
        let record = |draft: Draft| Record {
            topic: draft.topic,
            partition: draft.partition,
            key: part(draft.key),
            payload: part(draft.payload),
            headers: part(draft.id)
                .zip(part(draft.position))
                .map_or(Vec::new(), |(id, position)| vec![(ID_HEADER, id), (POSITION_HEADER, position)]),
        };
        self.records.extend(self.drafts.drain(..).map(record));
    }
}

#[inline]
fn append(bytes: &[u8], out: &mut Vec<u8>) -> Range<usize> {
    out.extend_from_slice(bytes);
    out.len() - bytes.len()..out.len()
}
