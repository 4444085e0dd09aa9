//! Chunks in one of the output formats.

mod json;
mod listing;
mod rows;
mod summary;
mod tally;

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use canal_format::Decimals;
use jiff::tz::TimeZone;

use self::listing::Listing;
use crate::chain::Chain;
use crate::chunk::Chunk;
use crate::relay::Relay;
use crate::sql;
use crate::text::Pen;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Transactions,
    Summary,
    Text,
    Json,
    Debezium(Decimals),
    Sql,
}

impl Format {
    /// Whether it looks at no value.
    pub fn only_counts(self) -> bool {
        matches!(self, Self::Transactions | Self::Summary)
    }
}

pub struct Output {
    pub format: Format,
    /// Text and JSON tell each change's transaction.
    pub has_positions: bool,
    pub has_colour: bool,
    pub zone: TimeZone,
}

pub struct Printer(Work);

enum Work {
    Listing(Box<Chain<Listing>>),
    /// Each chunk is encoded by itself, and knows its number among those with any changes.
    Rows {
        relay: Relay<()>,
        encode: Arc<Encode>,
        chunks: i64,
    },
}

type Encode = dyn Fn(&Chunk, i64, &mut Vec<u8>) -> canal_model::Result<()> + Send + Sync;

impl Printer {
    pub fn new(Output { format, has_positions, has_colour, zone }: Output, out: Box<dyn Write>) -> Self {
        let pen = Pen::new(zone, has_colour);
        let encode: Arc<Encode> = match format {
            Format::Transactions | Format::Summary => {
                let listing = Listing::new(pen, format == Format::Summary);
                let chain = Chain::new(listing, |listing, chunk, out| Ok(listing.add(&chunk, out)?), out);
                return Self(Work::Listing(Box::new(chain)));
            }
            Format::Text => {
                Arc::new(move |chunk, _, out| rows::write(chunk, has_positions, &mut pen.clone(), out))
            }
            Format::Json => {
                Arc::new(move |chunk, number, out| json::write_flat(chunk, number, has_positions, out))
            }
            Format::Debezium(decimals) => {
                Arc::new(move |chunk, _, out| json::write_debezium(chunk, decimals, out))
            }
            Format::Sql => {
                Arc::new(move |chunk, number, out| sql::write_redo(chunk, number == 1, &mut pen.clone(), out))
            }
        };
        Self(Work::Rows { relay: Relay::new(out), encode, chunks: 0 })
    }

    pub(crate) async fn print(&mut self, chunk: Chunk) -> Result<()> {
        match &mut self.0 {
            Work::Listing(chain) => chain.push(chunk).await?,
            Work::Rows { .. } if chunk.changes.is_empty() => {}
            Work::Rows { relay, encode, chunks } => {
                if relay.is_full() {
                    relay.next().await?;
                }
                *chunks += 1;
                let (encode, number) = (encode.clone(), *chunks);
                relay.submit(move |out| Ok(encode(&chunk, number, out)?));
            }
        }
        Ok(())
    }

    /// Waits until all that it was given is written.
    pub(crate) async fn flush(&mut self) -> Result<()> {
        match &mut self.0 {
            Work::Listing(chain) => chain.flush().await?,
            Work::Rows { relay, .. } => while relay.next().await?.is_some() {},
        }
        Ok(())
    }

    /// Writes what is known only at the end.
    pub async fn finish(mut self) -> Result<()> {
        let Work::Listing(chain) = self.0 else { return self.flush().await };
        let (listing, mut relay) = chain.finish().await?;
        relay.write(&listing.finish())
    }
}
