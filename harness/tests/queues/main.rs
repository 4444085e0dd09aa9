//! Sinks: what they publish, and that no broker's trouble loses or reorders it.

#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod debezium;
mod faults;
mod hashes;
mod kafka;
mod kafka_gateway;
mod lifecycle;
mod orders;
mod oversize;
mod payloads;
mod producers;
mod programs;
mod pulsar;
mod pulsar_http;
mod pulsar_mock;
mod rabbitmq;
mod redis;
mod relay;
mod rocketmq;
mod rocketmq_mock;
mod rocketmq_outages;
mod scenario;
mod snapshot;
mod support;
mod webhook;
