//! Sinks: what they publish, and that no broker's trouble loses or reorders it.

#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod kafka;
mod kafka_gateway;
mod lifecycle;
mod oversize;
mod payloads;
mod scenario;
mod support;
