//! Chunks in one of the output formats.

mod json;
mod listing;
mod rows;
mod summary;
mod tally;

use std::io::Write;

use anyhow::Result;
use canal_format::Decimals;
use jiff::tz::TimeZone;

use self::listing::Listing;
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

pub struct Printer {
    format: Format,
    has_positions: bool,
    pen: Pen,
    /// A listing goes from job to job, so that it is made beside the reading.
    relay: Relay<Option<Box<Listing>>>,
    listing: Option<Box<Listing>>,
    /// How many had any changes.
    chunks: i64,
}

impl Printer {
    pub fn new(Output { format, has_positions, has_colour, zone }: Output, out: Box<dyn Write>) -> Self {
        let pen = Pen::new(zone, has_colour);
        let listing =
            format.only_counts().then(|| Box::new(Listing::new(pen.clone(), format == Format::Summary)));
        Self { format, has_positions, pen, relay: Relay::new(out), listing, chunks: 0 }
    }

    pub(crate) async fn print(&mut self, chunk: Chunk) -> Result<()> {
        if chunk.changes.is_empty() {
            return Ok(());
        }
        if self.format.only_counts() {
            self.flush().await?;
        } else if self.relay.is_full() {
            self.relay.next().await?;
        }
        self.chunks += 1;
        let Self { format, has_positions, chunks: number, .. } = *self;
        let (mut pen, mut listing) = (self.pen.clone(), self.listing.take());
        self.relay.submit(move |out| {
            match format {
                Format::Transactions | Format::Summary => {
                    listing.iter_mut().try_for_each(|it| it.add(&chunk, out))
                }
                Format::Text => rows::write(&chunk, has_positions, &mut pen, out),
                Format::Json => json::write_flat(&chunk, number, has_positions, out),
                Format::Debezium(decimals) => json::write_debezium(&chunk, decimals, out),
                Format::Sql => sql::write_redo(&chunk, number == 1, &mut pen, out),
            }?;
            Ok(listing)
        });
        Ok(())
    }

    /// Waits until all that it was given is written.
    pub(crate) async fn flush(&mut self) -> Result<()> {
        while let Some(listing) = self.relay.next().await? {
            self.listing = listing;
        }
        Ok(())
    }

    /// Writes what is known only at the end.
    pub async fn finish(mut self) -> Result<()> {
        self.flush().await?;
        self.relay.write(&self.listing.map(|listing| listing.finish()).unwrap_or_default())
    }
}
