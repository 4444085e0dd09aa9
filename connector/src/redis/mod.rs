//! A client for one Redis server or a cluster, and the producer for its streams.
//!
//! Requests go to all their nodes at once, pipelined. Those that a node redirects are sent again once every reply
//! has come. A key has one request under way at most, so no redirection can change the order of its writes.

mod node;
mod requests;
pub mod resp;
mod scan;
mod stream;

use std::time::Duration;

use canal_model::Address;
use futures::future::try_join_all;

use self::node::{Login, Node};
pub use self::requests::Requests;
use self::requests::SLOTS;
use self::resp::Reply;
pub(crate) use self::stream::Streams;
use crate::transport::{first_to_answer, malformed};
use crate::{Error, Result, TargetSettings};

/// How often one request may be redirected.
const MAX_ROUNDS: u32 = 16;
/// Nodes that send a request back and forth get this much more time to agree, in each round.
const PAUSE: Duration = Duration::from_millis(10);
const ASKING: &[u8] = b"*1\r\n$6\r\nASKING\r\n";

pub struct Client {
    login: Login,
    /// The first is the one that was reached first.
    nodes: Vec<Node>,
    /// For each slot, the number of its node.
    owners: Vec<usize>,
}

/// What one node is sent in one round.
#[derive(Clone, Default)]
struct Load {
    output: Vec<u8>,
    commands: usize,
    /// The requests' numbers, and whether ASKING goes ahead of each.
    requests: Vec<(usize, bool)>,
}

/// The node that `asked` has named as `host:port`. Without a host, it is on the same one.
fn named(asked: &Address, endpoint: &str) -> Option<Address> {
    let (host, port) = endpoint.rsplit_once(':')?;
    Some(Address::new(if matches!(host, "" | "?") { &asked.host } else { host }, port.parse().ok()?))
}

/// Where `words` send a request, and whether that is for this once.
fn redirection(asked: &Address, words: &str) -> Option<(Address, bool)> {
    let (code, rest) = words.split_once(' ').filter(|(code, _)| ["MOVED", "ASK"].contains(code))?;
    Some((named(asked, rest.split_once(' ')?.1)?, code == "ASK"))
}

impl Client {
    /// One attempt on each of the nodes that `settings` name. `timeout` is how long one may be silent.
    pub async fn connect(settings: &TargetSettings, timeout: Duration) -> Result<Self> {
        let addresses = [std::slice::from_ref(&settings.address), &settings.other_nodes].concat();
        first_to_answer(&addresses, |address| Self::connect_to(address, settings, timeout)).await
    }

    async fn connect_to(address: &Address, settings: &TargetSettings, timeout: Duration) -> Result<Self> {
        let login = Login { settings: settings.clone(), timeout };
        let mut client = Self { login, nodes: vec![Node::new(address.clone())], owners: vec![0; SLOTS] };
        client.nodes[0].exchange(&client.login, &[], 0).await?;
        client.learn_slots().await?;
        Ok(client)
    }

    /// Such as `Redis 8.0.1`.
    pub fn product(&self) -> String {
        format!("{}{}", self.nodes[0].product, if self.is_cluster() { " as a cluster" } else { "" })
    }

    pub fn is_cluster(&self) -> bool {
        self.login.settings.redis.is_cluster
    }

    fn number_of(&mut self, address: Address) -> usize {
        self.nodes.iter().position(|node| node.address == address).unwrap_or_else(|| {
            self.nodes.push(Node::new(address));
            self.nodes.len() - 1
        })
    }

    async fn learn_slots(&mut self) -> Result<()> {
        if !self.is_cluster() {
            return Ok(());
        }
        let asked = self.nodes[0].address.clone();
        let range = |range: Reply<'_>| {
            let mut items = range.items();
            let mut slot = || items.next()?.text().parse::<usize>().ok().filter(|slot| *slot < SLOTS);
            let (slots, mut primary) = (slot()?..=slot()?, items.next()?.items());
            Some((slots, named(&asked, &format!("{}:{}", primary.next()?.text(), primary.next()?.text()))?))
        };
        let ranges: Option<Vec<_>> = self.ask(0, &[b"CLUSTER", b"SLOTS"]).await?.items().map(range).collect();
        for (slots, address) in ranges.ok_or_else(malformed)? {
            let number = self.number_of(address);
            slots.for_each(|slot| self.owners[slot] = number);
        }
        Ok(())
    }

    /// One command for the node of this number, whatever its slots are.
    async fn ask(&mut self, number: usize, words: &[&[u8]]) -> Result<Reply<'_>> {
        let mut requests = Requests::default();
        self.nodes[number].exchange(&self.login, requests.begin(b"").command(words).get(0).1, 1).await?;
        let reply = Reply(&self.nodes[number].input);
        reply.error().map_or(Ok(reply), |words| Err(self.login.refusal(&words)))
    }

    /// Returns once all `requests` have taken effect.
    pub async fn write(&mut self, requests: &Requests) -> Result<()> {
        self.run(requests, &[], |_, _| {}).await
    }

    /// Shows `visit` the number and the reply of each request, but for those whose error has a `harmless` code.
    pub async fn run(
        &mut self,
        requests: &Requests,
        harmless: &[&str],
        mut visit: impl FnMut(usize, Reply<'_>),
    ) -> Result<()> {
        // With the node that a request is sent to for once.
        let mut pending: Vec<_> = (0..requests.len()).map(|number| (number, None)).collect();
        for round in 0..MAX_ROUNDS {
            let (loads, mut redirected) = (self.send(requests, &pending).await?, Vec::new());
            for (node, load) in self.nodes.iter().zip(loads) {
                let mut input = &node.input[..];
                for (number, is_asking) in load.requests {
                    let mut take = |commands| Reply::take(&mut input, commands).unwrap_or_default();
                    let (asking, reply) = (take(is_asking.into()), take(requests.get(number).0.commands));
                    let Some(words) = asking.error().or(reply.error()) else {
                        visit(number, reply);
                        continue;
                    };
                    match redirection(&node.address, &words).filter(|_| self.is_cluster()) {
                        Some(redirection) => redirected.push((number, redirection)),
                        None if harmless.iter().any(|code| words.starts_with(code)) => {}
                        None => return Err(self.login.refusal(&words)),
                    }
                }
            }
            pending.clear();
            for (number, (address, is_for_once)) in redirected {
                let node = self.number_of(address);
                if !is_for_once {
                    self.owners[requests.get(number).0.slot] = node;
                }
                pending.push((number, is_for_once.then_some(node)));
            }
            if pending.is_empty() {
                return Ok(());
            }
            if round > 1 {
                tokio::time::sleep(PAUSE * round).await;
            }
        }
        Err(Error::transient(
            "the cluster's nodes do not agree on who has a slot; run `redis-cli --cluster check`",
        ))
    }

    /// Gives each node's load, whose replies are then in its input.
    async fn send(&mut self, requests: &Requests, pending: &[(usize, Option<usize>)]) -> Result<Vec<Load>> {
        let mut loads = vec![Load::default(); self.nodes.len()];
        loads[0].output.reserve(requests.size());
        for &(number, asked) in pending {
            let (request, bytes) = requests.get(number);
            let load = &mut loads[asked.unwrap_or(self.owners[request.slot])];
            if asked.is_some() {
                load.output.extend_from_slice(ASKING);
            }
            load.output.extend_from_slice(bytes);
            load.commands += request.commands + usize::from(asked.is_some());
            load.requests.push((number, asked.is_some()));
        }
        let mut exchanges = Vec::new();
        for (node, load) in self.nodes.iter_mut().zip(&loads).filter(|(_, load)| load.commands > 0) {
            exchanges.push(node.exchange(&self.login, &load.output, load.commands));
        }
        try_join_all(exchanges).await?;
        Ok(loads)
    }

    /// Whether Redis would take these commands for `key`. They are queued in a transaction that is given up.
    pub async fn probe(&mut self, key: &[u8], commands: &[Vec<&[u8]>]) -> Result<()> {
        let mut requests = Requests::default();
        requests.begin(key).command(&[b"MULTI"]).command(&[b"DISCARD"]);
        // The commands would run, or stay queued. So a login without these two cannot be tried.
        if let Err(error) = self.write(&requests).await {
            self.nodes = self.nodes.drain(..).map(|node| Node::new(node.address)).collect();
            return if matches!(error, Error::Definite(_)) { Ok(()) } else { Err(error) };
        }
        requests.clear();
        requests.begin(key).command(&[b"MULTI"]);
        for words in commands {
            requests.command(words);
        }
        self.write(requests.command(&[b"DISCARD"])).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirection_may_leave_out_its_host() {
        let target =
            |words| redirection(&Address::new("a", 1), words).map(|(it, once)| (it.to_string(), once));
        assert_eq!(target("MOVED 3999 :6380"), Some(("a:6380".to_owned(), false)));
        assert_eq!(target("ASK 3999 ::1:7"), Some(("[::1]:7".to_owned(), true)));
        assert_eq!(target("ERR 3999 b:7"), None);
    }
}
