//! Internal to canal: changes as Entry bytes, flat JSON or Debezium JSON.
//!
//! The encoders go straight from row bytes to wire bytes. What is the same for every row of a
//! table is encoded once and kept with the table's plan.
//!
//! For a queue, a change is first encoded into a scratch buffer, from which any choice of its rows can be written.
//! Long text and binary values are left out of that buffer, and go from the event's block straight to the output.
//! Other long values (JSON, compressed columns, and text in legacy charsets of several bytes) cost one copy.

mod debezium;
mod entry;
mod flat;
mod gaps;
mod key;
mod packet;
mod protobuf;
mod snippet;
mod types;
mod writer;

pub use debezium::{DebeziumEncoder, Decimals};
pub use entry::EntryEncoder;
pub use flat::{FlatEncoder, append_json_text, write_flat};
pub use key::write_row_key;
pub use packet::{PACKET_OVERHEAD, SplittableEntry, write_packet, write_packet_head};
pub use types::{event_type, is_table_ddl};

use canal_model::TablePlan;

#[derive(Clone, Copy)]
enum Slot {
    Entry,
    Flat,
    Debezium,
}

/// The constants that a format keeps for `plan`, built on first use.
fn constants<T: Send + Sync + 'static>(plan: &TablePlan, slot: Slot, build: fn(&TablePlan) -> T) -> &T {
    let kept = plan.constants[slot as usize].get_or_init(|| Box::new(build(plan)));
    kept.downcast_ref().expect("each slot belongs to one format")
}
