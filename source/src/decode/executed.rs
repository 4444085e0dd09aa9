//! The GTIDs that have been read, as text.
//!
//! Every entry carries the whole set, and a transaction nearly always changes just one number in it.

use std::collections::VecDeque;
use std::sync::Arc;

use canal_binlog::GroupStart;
use canal_protocol::{Gtid, GtidSet};

use crate::GtidStamp;

/// The most memory of stamps that are kept to be used again. It is enough for a full window of small transactions.
const MAX_ISSUED_BYTES: usize = 4 << 20;
/// A consumer that is fewer transactions behind has caught up.
const FEW: usize = 64;

pub(super) struct Executed {
    set: GtidSet,
    template: Option<Template>,
    /// The latest stamps, oldest first. Writing over one that has come free is quicker than freeing it and making
    /// another, since those would happen on different threads.
    issued: VecDeque<Arc<GtidStamp>>,
}

/// The texts around the number of the GTID that was added last.
struct Template {
    last: Gtid,
    own_start: String,
    set_start: String,
    set_end: String,
}

impl Executed {
    pub(super) fn new(set: GtidSet) -> Self {
        Self { set, template: None, issued: VecDeque::new() }
    }

    /// Adds the transaction that has `gtid` and begins with `start`.
    pub(super) fn add(&mut self, gtid: &Gtid, start: &GroupStart) -> Arc<GtidStamp> {
        let is_free = |stamp: &Arc<GtidStamp>| Arc::strong_count(stamp) == 1;
        if self.issued.iter().nth_back(FEW).is_some_and(is_free) {
            self.issued.pop_front();
        }
        let mut shared = self.issued.pop_front_if(|stamp| is_free(stamp)).unwrap_or_default();
        let stamp = Arc::get_mut(&mut shared).expect("nobody else has it");
        self.write_texts(gtid, stamp);
        stamp.commit_time = start.committed.map_or(0, |time| time.original);
        stamp.clock = start.clock;
        let size = size_of::<GtidStamp>() + stamp.executed().len() + stamp.last().len();
        self.issued.push_back(shared.clone());
        while self.issued.len() * size > MAX_ISSUED_BYTES {
            self.issued.pop_front();
        }
        shared
    }

    /// Gives back the memory that a backlog has needed, once the source has nothing to send.
    pub(super) fn free_spares(&mut self) {
        self.issued = VecDeque::new();
    }

    fn write_texts(&mut self, gtid: &Gtid, stamp: &mut GtidStamp) {
        self.set.insert(gtid);
        if let Some(template) = &mut self.template
            && let Some(number) = number_after(&template.last, gtid)
        {
            if let Gtid::MySql { number: last, .. } = &mut template.last {
                *last = number;
            }
            let mut digits = itoa::Buffer::new();
            let digits = digits.format(number);
            return stamp.set_texts(
                &[&template.set_start, digits, &template.set_end],
                &[&template.own_start, digits],
            );
        }
        let (set, own) = (self.set.to_string(), gtid.to_string());
        self.template = Template::new(gtid, &set, &own);
        stamp.set_texts(&[&set], &[&own]);
    }
}

impl Template {
    /// `None` unless the number of `gtid` ends its server's part of `set`, where the next can take its place.
    fn new(gtid: &Gtid, set: &str, own: &str) -> Option<Self> {
        let own_start = own.trim_end_matches(|it: char| it.is_ascii_digit());
        let digits = &own[own_start.len()..];
        let mut end = 0;
        let part = set.split_inclusive(',').find(|part| {
            end += part.len();
            part.starts_with(own_start)
        })?;
        let numbers = part[own_start.len()..].trim_end_matches(',');
        let earlier = numbers.strip_suffix(digits)?;
        let has_later_tag = numbers.contains(|it: char| !matches!(it, '0'..='9' | ':' | '-'));
        let is_replaced =
            if matches!(gtid, Gtid::MariaDb { .. }) { earlier.is_empty() } else { earlier.ends_with('-') };
        let start = end - part.len() + own_start.len() + earlier.len();
        (is_replaced && !has_later_tag).then(|| Self {
            last: gtid.clone(),
            own_start: own_start.to_owned(),
            set_start: set[..start].to_owned(),
            set_end: set[start + digits.len()..].to_owned(),
        })
    }
}

/// The number of `next`, if adding it to a set only replaces that of `last`.
fn number_after(last: &Gtid, next: &Gtid) -> Option<u64> {
    match (last, next) {
        (Gtid::MySql { uuid, tag, number }, Gtid::MySql { uuid: next_uuid, tag: next_tag, number: next }) => {
            let has_same_tag = tag.bytes().eq(next_tag.bytes());
            (uuid == next_uuid && has_same_tag && number.checked_add(1) == Some(*next)).then_some(*next)
        }
        (
            Gtid::MariaDb { domain, server, .. },
            Gtid::MariaDb { domain: next_domain, server: next_server, sequence },
        ) => ((domain, server) == (next_domain, next_server)).then_some(*sequence),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_texts_are_those_of_the_set_and_the_gtid_in_any_order_of_servers_tags_and_numbers() {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut reuses = 0;
        for round in 0..2000 {
            let (mut executed, mut expected) = (Executed::new(GtidSet::default()), GtidSet::default());
            let (mut server, mut tag, mut number, mut held) = (0, "", 0, Vec::new());
            for _ in 0..40 {
                number += 1;
                if rng.u8(..4) == 0 {
                    (server, tag, number) =
                        (rng.u8(..3), ["", "", "a", "a1"][rng.usize(..4)], rng.u64(1..14));
                }
                let gtid = match round % 2 {
                    0 => Gtid::MySql { uuid: [server; 16], tag: tag.to_owned(), number },
                    _ => Gtid::MariaDb {
                        domain: u32::from(server) * 10,
                        server: tag.len() as u32,
                        sequence: number,
                    },
                };
                reuses += usize::from(executed.template.is_some());
                expected.insert(&gtid);
                held.push((
                    executed.add(&gtid, &GroupStart::default()),
                    expected.to_string(),
                    gtid.to_string(),
                ));
                // One that is still held must not be written over.
                for (stamp, set, own) in &held {
                    assert_eq!((stamp.executed(), stamp.last()), (&**set, &**own));
                }
                held.retain(|_| rng.bool());
            }
        }
        assert!(reuses > 20_000, "{reuses}");
    }

    #[test]
    fn the_stamps_of_a_backlog_are_bounded_and_given_back() {
        let mut executed = Executed::new(GtidSet::default());
        let mut add = |sequence| {
            let stamp =
                executed.add(&Gtid::MariaDb { domain: 0, server: 1, sequence }, &GroupStart::default());
            (stamp, executed.issued.len())
        };
        let backlog = Vec::from_iter((1..80_000).map(&mut add));
        assert!(backlog.iter().all(|(_, kept)| kept * size_of::<GtidStamp>() <= MAX_ISSUED_BYTES));
        drop(backlog);
        let kept = (80_000..160_000).fold(0, |_, sequence| add(sequence).1);
        assert!(kept <= FEW + 1, "{kept}");
    }
}
