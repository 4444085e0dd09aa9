// Scaffold so that the core compiles; it is replaced whole.
use crate::store::*;
use crate::{Failure, Job, Result, cells::Row, digest::Digester, followed::Followed};
use std::sync::Arc;
pub(crate) struct Redis;
impl Place for Redis {
    fn name(&self) -> &str {
        ""
    }
    fn digest(&self, _: &Digester, _: &[u8]) -> u64 {
        0
    }
    fn shown(&self, _: &[u8]) -> String {
        String::new()
    }
}
impl Store for Redis {
    type Place = Self;
    const GATHERED_BYTES: usize = 1;
    async fn open(job: &Arc<Job>) -> Result<Self> {
        Err(Failure::left_out(job.target.kind))
    }
    fn product(&self) -> String {
        String::new()
    }
    async fn write(&mut self, _: &[Part<Self>]) -> Result {
        Ok(())
    }
    async fn scan(&mut self, _: &[Arc<Self>], _: Visit<'_>) -> Result {
        Ok(())
    }
}
impl TableStore for Redis {
    async fn place(&mut self, _: &Arc<Followed>, _: bool) -> Result<Option<Self>> {
        Ok(None)
    }
    fn id(_: &Self, _: Row<'_>, _: &mut Vec<u8>) -> Result {
        Ok(())
    }
    fn body(_: &Self, _: Row<'_>, _: &mut Vec<u8>) -> Result {
        Ok(())
    }
    async fn revise(&mut self, _: &Step<'_>) -> Result {
        Ok(())
    }
    async fn examine(&mut self, _: &Arc<Followed>) -> Result<Vec<canal_model::finding::Finding>> {
        Ok(Vec::new())
    }
}
