//! Real servers in a cluster, with a real ZooKeeper, under writes and DDL.
#![cfg(test)]

mod clients;
mod failover;
mod scene;
mod session;
mod spread;
mod tls;
mod tree;
