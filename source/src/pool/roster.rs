//! Who is in a pool, how each is faring, and in what order they are tried. No I/O.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::Selector;
use crate::{Address, SourceSettings};

/// One node under one set of settings. A changed address or password makes another.
#[derive(Debug)]
pub(super) struct Site {
    pub(super) name: String,
    pub(super) settings: Arc<SourceSettings>,
    /// The leases on it.
    pub(super) users: AtomicUsize,
}

impl Site {
    pub(super) fn new(name: impl Into<String>, settings: SourceSettings) -> Arc<Self> {
        Arc::new(Self { name: name.into(), settings: Arc::new(settings), users: AtomicUsize::new(0) })
    }

    pub(super) fn address(&self) -> &Address {
        &self.settings.node.address
    }

    pub(super) fn users(&self) -> usize {
        self.users.load(Ordering::Relaxed)
    }
}

/// Who has tried a node. Each has its own record, since one's success says little about the other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Witness {
    Stream,
    Check,
}

/// An unbroken run of failures.
#[derive(Debug)]
struct Outage {
    since: Instant,
    is_too_long: bool,
    cause: String,
}

#[derive(Debug)]
pub(super) struct Member {
    pub(super) site: Arc<Site>,
    outages: [Option<Outage>; 2],
    /// When it joined or was last blacklisted, and a lot for ties. The least is the sticky choice.
    seniority: (Instant, u32),
}

impl Member {
    pub(super) fn is_condemned_by(&self, witness: Witness) -> bool {
        self.outages[witness as usize].as_ref().is_some_and(|outage| outage.is_too_long)
    }

    pub(super) fn is_blacklisted(&self) -> bool {
        self.is_condemned_by(Witness::Stream) || self.is_condemned_by(Witness::Check)
    }

    /// Failures are measured in time, so that ten streams condemn a node no sooner than one.
    pub(super) fn fail(&mut self, witness: Witness, cause: String, now: Instant, patience: Duration) {
        let slot = &mut self.outages[witness as usize];
        let since = slot.as_ref().map_or(now, |outage| outage.since);
        *slot = Some(Outage { since, is_too_long: now.duration_since(since) >= patience, cause });
        if self.is_blacklisted() {
            self.seniority.0 = now;
        }
    }

    pub(super) fn succeed(&mut self, witness: Witness) {
        if witness == Witness::Check && self.is_blacklisted() {
            self.outages = [None, None];
        }
        self.outages[witness as usize] = None;
    }
}

/// What the status says about a node.
#[derive(Clone, Debug, Serialize)]
pub struct NodeStatus {
    pub name: String,
    pub address: String,
    /// `available`, `failing`, `blacklisted` or `draining`.
    pub state: &'static str,
    /// The streams that read from it.
    pub streams: usize,
    pub error: Option<String>,
}

#[derive(Debug, Default)]
pub(super) struct Roster {
    pub(super) members: Vec<Member>,
    /// Those that have left, for as long as a stream has them.
    draining: Vec<Weak<Site>>,
    /// The list has been read, or has failed to be.
    pub(super) is_settled: bool,
    /// What is wrong with the list.
    pub(super) problem: Option<String>,
}

impl Roster {
    /// Makes `sites` the members. One that has not changed keeps its record and its streams.
    pub(super) fn replace(&mut self, sites: Vec<Arc<Site>>) {
        let (mut old, now) = (std::mem::take(&mut self.members), Instant::now());
        for site in sites {
            let same = |it: &Member| it.site.name == site.name && it.site.settings == site.settings;
            self.members.push(match old.iter().position(same) {
                Some(index) => old.swap_remove(index),
                None => Member { site, outages: [None, None], seniority: (now, fastrand::u32(..)) },
            });
        }
        self.draining.retain(|site| site.strong_count() > 0);
        self.draining.extend(old.iter().map(|member| Arc::downgrade(&member.site)));
    }

    pub(super) fn member_mut(&mut self, site: &Arc<Site>) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| Arc::ptr_eq(&member.site, site))
    }

    /// The members that `selector` may choose.
    pub(super) fn eligible<'a>(&'a self, selector: &'a Selector) -> impl Iterator<Item = &'a Member> + Clone {
        self.members.iter().filter(move |member| match selector {
            Selector::ByName(name) if self.members.len() > 1 => {
                member.site.name == *name || member.site.name.split_once('.').is_some_and(|it| it.1 == name)
            }
            _ => true,
        })
    }

    /// The order of trying: `own`, the others, and as a last resort those that are blacklisted.
    pub(super) fn order(&self, selector: &Selector, own: Option<&Arc<Site>>) -> VecDeque<Arc<Site>> {
        let mut members: Vec<_> = self.eligible(selector).collect();
        match selector {
            Selector::Random => fastrand::shuffle(&mut members),
            Selector::Sticky => members.sort_by_key(|it| it.seniority),
            Selector::InOrder | Selector::ByName(_) => {}
        }
        members.sort_by_key(|it| (it.is_blacklisted(), !own.is_some_and(|own| Arc::ptr_eq(own, &it.site))));
        members.into_iter().map(|member| member.site.clone()).collect()
    }

    pub(super) fn status(&self) -> Vec<NodeStatus> {
        let status = |site: &Site, state, error| NodeStatus {
            name: site.name.clone(),
            address: site.address().to_string(),
            state,
            streams: site.users(),
            error,
        };
        let members = self.members.iter().map(|member| {
            let cause = member.outages.iter().flatten().next().map(|outage| outage.cause.clone());
            let state = match cause {
                _ if member.is_blacklisted() => "blacklisted",
                Some(_) => "failing",
                None => "available",
            };
            status(&member.site, state, cause)
        });
        let draining = self.draining.iter().filter_map(Weak::upgrade).filter(|site| site.users() > 0);
        members.chain(draining.map(|site| status(&site, "draining", None))).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(15);

    fn site(name: &str, port: u16) -> Arc<Site> {
        Site::new(name, SourceSettings::new(Address::new("db", port), "", ""))
    }

    fn roster() -> Roster {
        let mut roster = Roster::default();
        roster.replace(vec![site("ha.a", 1), site("ha.b", 2), site("ha.c", 3)]);
        roster
    }

    fn ports(roster: &Roster, selector: &Selector, own: Option<usize>) -> Vec<u16> {
        let own = own.map(|index| roster.members[index].site.clone());
        roster.order(selector, own.as_ref()).iter().map(|site| site.address().port).collect()
    }

    fn condemn(roster: &mut Roster, index: usize) {
        roster.members[index].fail(Witness::Stream, String::new(), Instant::now(), Duration::ZERO);
    }

    #[test]
    fn a_node_is_blacklisted_by_the_length_of_its_outage_and_not_by_its_count() {
        let (mut member, start) = (roster().members.remove(0), Instant::now());
        let mut fails_at = |seconds, is_broken| {
            if is_broken {
                member.succeed(Witness::Stream);
            }
            member.fail(Witness::Stream, String::new(), start + Duration::from_secs(seconds), PATIENCE);
            member.is_blacklisted()
        };
        assert!((0..100).all(|step| !fails_at(step / 7, false)));
        assert_eq!([fails_at(15, true), fails_at(29, false), fails_at(30, false)], [false, false, true]);
    }

    #[test]
    fn a_check_restores_a_node_but_neither_witness_hides_what_the_other_sees() {
        let (mut member, start) = (roster().members.remove(0), Instant::now());
        for (failing, other) in [(Witness::Stream, Witness::Check), (Witness::Check, Witness::Stream)] {
            member.fail(failing, String::new(), start, PATIENCE);
            member.succeed(other);
            member.fail(failing, String::new(), start + PATIENCE, PATIENCE);
            assert!(member.is_blacklisted());
            member.succeed(Witness::Check);
            member.fail(failing, String::new(), start + PATIENCE, PATIENCE);
            assert!(!member.is_blacklisted(), "recovery starts the count anew");
            member.succeed(failing);
        }
    }

    #[test]
    fn a_streams_own_node_comes_first_and_blacklisted_ones_last() {
        let mut roster = roster();
        assert_eq!(ports(&roster, &Selector::InOrder, None), [1, 2, 3]);
        assert_eq!(ports(&roster, &Selector::InOrder, Some(2)), [3, 1, 2]);
        condemn(&mut roster, 0);
        assert_eq!(ports(&roster, &Selector::InOrder, Some(0)), [2, 3, 1]);
    }

    #[test]
    fn random_spreads_and_sticky_stays_until_its_node_is_blacklisted() {
        fastrand::seed(3);
        let mut roster = roster();
        let firsts = |roster: &Roster, selector| -> BTreeSet<_> {
            (0..100).map(|_| ports(roster, &selector, None)[0]).collect()
        };
        assert_eq!(firsts(&roster, Selector::Random), [1, 2, 3].into());
        let kept = Vec::from_iter(firsts(&roster, Selector::Sticky));
        condemn(&mut roster, usize::from(kept[0]) - 1);
        let next = Vec::from_iter(firsts(&roster, Selector::Sticky));
        assert!(kept.len() == 1 && next.len() == 1 && kept != next, "{kept:?} {next:?}");
        assert!(!firsts(&roster, Selector::Random).contains(&kept[0]));
        roster.members.iter_mut().for_each(|member| member.succeed(Witness::Check));
        assert_eq!(Vec::from_iter(firsts(&roster, Selector::Sticky)), next);
    }

    #[test]
    fn by_name_takes_that_node_or_the_only_one() {
        let (mut roster, named) = (roster(), |name: &str| Selector::ByName(name.to_owned()));
        assert_eq!(ports(&roster, &named("ha.b"), Some(0)), [2]);
        assert_eq!(ports(&roster, &named("c"), None), [3]);
        assert!(ports(&roster, &named("default"), None).is_empty());
        roster.replace(vec![site("ha.a", 1)]);
        assert_eq!(ports(&roster, &named("default"), None), [1]);
    }

    #[test]
    fn a_new_list_keeps_the_record_of_unchanged_nodes_only() {
        let mut roster = roster();
        (0..3).for_each(|index| condemn(&mut roster, index));
        roster.replace(vec![site("ha.a", 1), site("ha.b", 9)]);
        let states: Vec<_> = roster.status().iter().map(|node| node.state).collect();
        assert_eq!(states, ["blacklisted", "available"]);
    }
}
