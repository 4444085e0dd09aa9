//! A line of JSON for each event or row.

use canal_binlog::{Row, write_json_string};
use canal_format::{DebeziumEncoder, Decimals, FlatEncoder};
use canal_model::Result;
use canal_model::search::Opening;
use jiff::Timestamp;

use crate::chunk::{Chunk, write_label, write_position};
use crate::text::write_number;

pub(super) fn write_flat(chunk: &Chunk, batch_id: i64, has_positions: bool, out: &mut Vec<u8>) -> Result<()> {
    let now = Timestamp::now().as_millisecond().cast_unsigned();
    let (mut encoder, mut all, mut scratch) = (FlatEncoder::default(), Vec::new(), Vec::new());
    for part in chunk.parts() {
        for change in part.changes {
            let Some(count) = encoder.load(change, batch_id, now, None::<fn(&Row<'_>)>)? else { continue };
            all.extend(all.len()..count);
            encoder.write(&all[..count], out);
            if has_positions {
                append_position(part.opening, &mut scratch, out);
            }
            out.push(b'\n');
        }
    }
    Ok(())
}

/// Adds keys to the object that `out` ends with.
#[inline]
fn append_position(opening: &Opening, scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
    out.pop();
    out.extend_from_slice(b",\"position\":");
    scratch.clear();
    write_position(opening, scratch);
    write_json_string(scratch, out);
    out.extend_from_slice(b",\"transaction\":");
    if opening.gtid.is_some() {
        scratch.clear();
        write_label(opening, scratch);
    }
    write_json_string(scratch, out);
    out.extend_from_slice(b",\"thread\":");
    match opening.thread_id {
        0 => out.extend_from_slice(b"null"),
        id => write_number(id.into(), 0, out),
    }
    out.extend_from_slice(b",\"committed\":");
    write_number(opening.time / 1000, 0, out);
    out.push(b'}');
}

pub(super) fn write_debezium(chunk: &Chunk, decimals: Decimals, out: &mut Vec<u8>) -> Result<()> {
    let now = Timestamp::now().as_microsecond().cast_unsigned();
    let mut encoder = DebeziumEncoder::new("canal", decimals);
    for change in &chunk.changes {
        for row in 0..encoder.load(change, now, |_| {})? {
            encoder.write_value(row, out);
            out.push(b'\n');
        }
    }
    Ok(())
}
