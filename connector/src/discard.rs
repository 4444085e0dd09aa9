//! A producer without a broker, for trying settings and measuring speed.

use futures::FutureExt;
use futures::future::{BoxFuture, ok};

use crate::{Confirmation, Producer, Record, Result};

pub(crate) struct Discard;

impl Producer for Discard {
    fn max_record_bytes(&self) -> usize {
        usize::MAX
    }

    fn partitions<'a>(&'a mut self, _: &'a str) -> BoxFuture<'a, Result<u32>> {
        ok(1).boxed()
    }

    fn send<'a>(&'a mut self, _: &'a [Record]) -> BoxFuture<'a, Result<Confirmation>> {
        ok(ok(()).boxed()).boxed()
    }
}
