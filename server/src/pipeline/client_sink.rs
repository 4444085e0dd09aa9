//! The sink of a client that fetches: entries end to end, each with the key and length that a reply gives it.

use canal_connector::sink::{BatchView, Encoder, Extent, PAGE_BYTES, Page, Parcel, Sink, Tally, Writer};
use canal_format::EntryEncoder;
use canal_model::Change;
use futures::future::BoxFuture;

/// Past this, an entry is too large to keep room for.
const MAX_RESERVE: usize = 192 << 10;

pub(super) struct ClientSink;

impl Sink for ClientSink {
    fn open(&self) -> BoxFuture<'_, canal_connector::Result<Option<Box<dyn Writer>>>> {
        Box::pin(async { Ok(None) })
    }

    fn encoder(&self, _: BatchView<'_>) -> canal_model::Result<Option<Box<dyn Encoder>>> {
        Ok(Some(Box::new(PageEncoder { reserve: 0 })))
    }
}

/// Makes a parcel of each page.
struct PageEncoder {
    /// Entries come in like sizes, so a page is left before one like the largest could overflow it.
    reserve: usize,
}

impl Encoder for PageEncoder {
    fn encode(&mut self, changes: &[Change], first: usize) -> (Parcel, canal_model::Result<()>) {
        let mut page = Page::used();
        let mut encoder = EntryEncoder::over(std::mem::take(&mut page.0));
        let (mut extents, mut tally, mut outcome) =
            (Vec::with_capacity(changes.len() - first), Tally::default(), Ok(()));
        for change in &changes[first..] {
            if encoder.written() + self.reserve > PAGE_BYTES {
                break;
            }
            let len = match encoder.encode(change) {
                Ok(len) => len,
                Err(error) => {
                    outcome = Err(error);
                    break;
                }
            };
            self.reserve = self.reserve.max(len + len / 4 + EntryEncoder::SLACK).min(MAX_RESERVE);
            let extent = Extent {
                end: encoder.written() as u32,
                len: len as u32,
                rows: encoder.row_count() as u32,
                time: change.origin.timestamp,
                is_ddl: canal_format::is_table_ddl(&change.body),
            };
            tally += extent.tally();
            extents.push(extent);
        }
        extents.shrink_to_fit();
        page.0 = encoder.finish();
        let (bytes, unused) = page.seal();
        let size = bytes.len() + unused + size_of_val(&*extents);
        (
            Parcel {
                payload: Box::new(bytes),
                changes: extents.len(),
                tally,
                size,
                dead_letters: 0,
                extents,
            },
            outcome,
        )
    }
}
