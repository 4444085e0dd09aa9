//! What the tables say of servers and owners at one time, and the move that would even their load. No I/O.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct View {
    /// By session. One whose lease has expired stays until somebody deletes its row.
    pub(crate) servers: BTreeMap<String, Server>,
    pub(crate) claims: Arc<BTreeMap<String, Claim>>,
    /// Since when no lease can hold that the tables do not show. Until then nothing may be claimed.
    pub(crate) settled_at: Option<Instant>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Server {
    pub(crate) address: String,
    pub(crate) certificate: String,
    /// It gives and takes destinations, and its lease has not expired.
    pub(crate) is_balancing: bool,
}

/// The last claim to a destination.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Claim {
    pub(crate) epoch: i64,
    pub(crate) nonce: String,
    /// Empty once it is released.
    pub(crate) session: String,
    pub(crate) address: String,
    /// The session that has asked for it.
    pub(crate) successor: String,
    /// A cursor has been saved.
    pub(crate) has_run: bool,
}

impl View {
    fn is_balancing(&self, session: &str) -> bool {
        self.servers.get(session).is_some_and(|server| server.is_balancing)
    }

    /// The session that a destination is on its way to.
    pub(crate) fn successor<'a>(&self, claim: &'a Claim) -> Option<&'a str> {
        let is_given = claim.session.is_empty() || self.is_balancing(&claim.session);
        (is_given && self.is_balancing(&claim.successor)).then_some(&claim.successor)
    }

    /// A destination that the session `me` should ask for: one of the busiest server, if that runs at least two
    /// more. No sequence of such moves can undo one.
    pub(crate) fn next_request(
        &self,
        me: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<(&String, &Claim)> {
        let mut loads = HashMap::<&str, usize>::new();
        for claim in self.claims.values() {
            *loads.entry(self.successor(claim).unwrap_or(&claim.session)).or_default() += 1;
        }
        let load = |session: &str| loads.get(session).copied().unwrap_or(0);
        let offers = self.claims.iter().filter(|(name, claim)| {
            let is_spare = load(&claim.session) >= load(me) + 2 && self.successor(claim).is_none();
            is_spare && self.is_balancing(&claim.session) && is_wanted(name)
        });
        offers.max_by_key(|(_, claim)| load(&claim.session)).filter(|_| self.is_balancing(me))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_even_the_load_among_those_that_balance() {
        let mut view = View::default();
        for (session, is_balancing) in [("a", true), ("b", true), ("c", true), ("aloof", false)] {
            view.servers.insert(session.to_owned(), Server { is_balancing, ..Server::default() });
        }
        for (number, session) in ["a"; 7].into_iter().chain(["aloof"; 5]).enumerate() {
            let claim = Claim { session: session.to_owned(), ..Claim::default() };
            Arc::make_mut(&mut view.claims).insert(number.to_string(), claim);
        }
        assert!(view.next_request("b", |_| false).is_none());
        let mut asked = Vec::new();
        for me in ["a", "b", "c", "aloof"].repeat(4) {
            if let Some(name) = view.next_request(me, |_| true).map(|(name, _)| name.clone()) {
                me.clone_into(&mut Arc::make_mut(&mut view.claims).get_mut(&name).unwrap().successor);
                asked.push(me);
            }
        }
        assert_eq!(asked, ["b", "c", "b", "c"]);
    }
}
