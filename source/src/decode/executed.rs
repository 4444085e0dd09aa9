//! The GTIDs that have been read, as text.
//!
//! Every entry carries the whole set, and a transaction nearly always changes just one number in it.

use canal_protocol::{Gtid, GtidSet};

pub(super) struct Executed {
    set: GtidSet,
    template: Option<Template>,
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
        Self { set, template: None }
    }

    /// Returns the text of the set with `gtid` in it, and that of `gtid`.
    pub(super) fn add(&mut self, gtid: &Gtid) -> (String, String) {
        self.set.insert(gtid);
        if let Some(template) = &mut self.template
            && let Some(number) = number_after(&template.last, gtid)
        {
            template.last = gtid.clone();
            let mut digits = itoa::Buffer::new();
            let digits = digits.format(number);
            return (
                [&template.set_start, digits, &template.set_end].concat(),
                [&template.own_start, digits].concat(),
            );
        }
        let (set, own) = (self.set.to_string(), gtid.to_string());
        self.template = Template::new(gtid, &set, &own);
        (set, own)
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
            let (mut server, mut tag, mut number) = (0, "", 0);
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
                assert_eq!(executed.add(&gtid), (expected.to_string(), gtid.to_string()));
            }
        }
        assert!(reuses > 20_000, "{reuses}");
    }
}
