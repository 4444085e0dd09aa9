//! Records as the metadata and payload of one of Pulsar's entries.

use std::io::{self, Write};

use bytes::{BufMut, Bytes};
use prost::Message;

use super::proto::{BatchedMetadata, Metadata, Property};
use crate::{Error, PulsarCompression, Record, Result};

const PARTITION_PROPERTY: &str = "partitionNum";

/// Several records make a batch. What names the producer and the send is left for the caller.
pub(super) fn entry(records: &[Record], compression: Option<PulsarCompression>) -> Result<(Metadata, Bytes)> {
    let (mut metadata, payload) = if let [record] = records {
        let BatchedMetadata { properties, partition_key, null_value, .. } = describe(record);
        let metadata = Metadata { properties, partition_key, null_value, ..Metadata::default() };
        (metadata, record.payload.clone().unwrap_or_default())
    } else {
        let mut out = Vec::new();
        for record in records {
            let metadata = describe(record).encode_to_vec();
            out.put_u32(metadata.len() as u32);
            out.put_slice(&metadata);
            out.put_slice(record.payload.as_deref().unwrap_or_default());
        }
        (Metadata { num_messages_in_batch: Some(records.len() as i32), ..Metadata::default() }, out.into())
    };
    metadata.uncompressed_size = Some(payload.len() as u32);
    let Some(compression) = compression.filter(|_| !payload.is_empty()) else {
        return Ok((metadata, payload));
    };
    let (code, compressed) = compress(compression, &payload).map_err(|error| {
        Error::definite(format_args!("cannot compress a message: {error}; turn compression off"))
    })?;
    metadata.compression = Some(code);
    Ok((metadata, compressed.into()))
}

fn describe(record: &Record) -> BatchedMetadata {
    let text = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
    let partition = Property { key: PARTITION_PROPERTY.to_owned(), value: record.partition.to_string() };
    let headers =
        record.headers.iter().map(|(name, value)| Property { key: (*name).to_owned(), value: text(value) });
    BatchedMetadata {
        properties: [partition].into_iter().chain(headers).collect(),
        partition_key: record.key.as_ref().map(text),
        payload_size: record.payload.as_ref().map_or(0, Bytes::len) as i32,
        null_value: record.payload.is_none().then_some(true),
    }
}

/// The `CompressionType`, and the bytes. LZ4 and Snappy are bare blocks.
fn compress(compression: PulsarCompression, payload: &[u8]) -> io::Result<(i32, Vec<u8>)> {
    Ok(match compression {
        PulsarCompression::Lz4 => (1, lz4_flex::block::compress(payload)),
        PulsarCompression::Zlib => {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(payload)?;
            (2, encoder.finish()?)
        }
        PulsarCompression::Zstd => (3, zstd::bulk::compress(payload, zstd::DEFAULT_COMPRESSION_LEVEL)?),
        PulsarCompression::Snappy => (4, snap::raw::Encoder::new().compress_vec(payload)?),
    })
}
