//! Lists the keys that match a pattern, on every primary.

use std::collections::BTreeSet;

use super::Client;
use crate::transport::malformed;
use crate::{Error, Result};

/// How many keys a server looks at for one page.
const PAGE: &[u8] = b"2000";

pub struct Scan {
    glob: Vec<u8>,
    /// The nodes that are left. The cursor is the last one's.
    nodes: Vec<usize>,
    cursor: Vec<u8>,
    layout: Vec<String>,
}

/// A key that moves to a node which has been listed already would be missed.
fn unsettled() -> Error {
    Error::transient("the cluster is moving slots, and a table's keys cannot be listed until that has ended")
}

impl Client {
    /// `glob` is as for SCAN's MATCH.
    pub async fn scan(&mut self, glob: Vec<u8>) -> Result<Scan> {
        let layout = self.layout().await?;
        Ok(Scan { glob, nodes: self.primaries(), cursor: b"0".into(), layout })
    }

    /// `None` once each key that was there all the time has come, perhaps twice.
    pub async fn next_keys(&mut self, scan: &mut Scan) -> Result<Option<Vec<Vec<u8>>>> {
        let Some(&node) = scan.nodes.last() else {
            return if self.layout().await? == scan.layout { Ok(None) } else { Err(unsettled()) };
        };
        let mut page =
            self.ask(node, &[b"SCAN", &scan.cursor, b"MATCH", &scan.glob, b"COUNT", PAGE]).await?.items();
        scan.cursor = page.next().and_then(|it| it.bytes()).ok_or_else(malformed)?.to_vec();
        if scan.cursor == b"0" {
            scan.nodes.pop();
        }
        let keys = page.next().ok_or_else(malformed)?.items();
        Ok(Some(keys.filter_map(|key| key.bytes().map(<[u8]>::to_vec)).collect()))
    }

    fn primaries(&self) -> Vec<usize> {
        BTreeSet::from_iter(self.owners.iter().copied()).into_iter().collect()
    }

    /// What each primary says of its own epoch and slots, which must not be on the move.
    async fn layout(&mut self) -> Result<Vec<String>> {
        const EPOCH_FIELD: usize = 6;
        let mut layout = Vec::new();
        if !self.is_cluster() {
            return Ok(layout);
        }
        self.learn_slots().await?;
        let mut owned = 0;
        for node in self.primaries() {
            let nodes = self.ask(node, &[b"CLUSTER", b"NODES"]).await?.text();
            let own =
                nodes.lines().find(|line| line.contains(" myself,master")).filter(|it| !it.contains(" ["));
            let fields = own.ok_or_else(unsettled)?.split(' ').skip(EPOCH_FIELD);
            owned += fields.clone().skip(2).filter_map(count_of).sum::<usize>();
            layout.extend(fields.map(str::to_owned));
        }
        // Otherwise a node that the first has not heard of yet has some.
        if owned == self.owners.len() { Ok(layout) } else { Err(unsettled()) }
    }
}

/// Of slots such as `7` or `0-5460`.
fn count_of(slots: &str) -> Option<usize> {
    let (first, last) = slots.split_once('-').unwrap_or((slots, slots));
    Some(usize::from(last.parse::<u16>().ok()?.checked_sub(first.parse().ok()?)?) + 1)
}
