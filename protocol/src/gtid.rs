//! Global transaction ids of MySQL (`uuid[:tag]:1-5:7`) and MariaDB (`domain-server-sequence`).

use std::collections::BTreeMap;
use std::fmt::{self, Write as _};
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_TAG_LEN: usize = 32;
const MAX_NUMBER: u64 = i64::MAX as u64 - 1;

/// The id of one transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gtid {
    /// MySQL's form. `tag` is empty for an untagged transaction.
    #[allow(missing_docs)]
    MySql { uuid: [u8; 16], tag: String, number: u64 },
    /// MariaDB's form.
    #[allow(missing_docs)]
    MariaDb { domain: u32, server: u32, sequence: u64 },
}

/// A set of transactions: MySQL's intervals, or MariaDB's last transaction in each domain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GtidSet {
    /// Sorted by uuid, then tag. Intervals are sorted, and neither overlap nor touch.
    origins: Vec<Origin>,
    domains: BTreeMap<u32, (u32, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Origin {
    uuid: [u8; 16],
    tag: String,
    intervals: Vec<RangeInclusive<u64>>,
}

/// Text that is not a GTID set.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not part of a GTID set; write `uuid:1-5:7` for MySQL or `0-1-5` for MariaDB")]
pub struct ParseGtidError(String);

impl GtidSet {
    /// Whether the set holds no transaction.
    pub fn is_empty(&self) -> bool {
        self.origins.is_empty() && self.domains.is_empty()
    }

    /// Adds one transaction.
    pub fn insert(&mut self, gtid: &Gtid) {
        match gtid {
            Gtid::MySql { uuid, tag, number } => self.insert_interval(*uuid, tag, *number..=*number),
            Gtid::MariaDb { domain, server, sequence } => {
                self.domains.insert(*domain, (*server, *sequence));
            }
        }
    }

    /// Adds a run of MySQL transactions.
    #[doc(hidden)]
    pub fn insert_interval(&mut self, uuid: [u8; 16], tag: &str, numbers: RangeInclusive<u64>) {
        if numbers.is_empty() {
            return;
        }
        let at = self.find(&uuid, tag).unwrap_or_else(|at| {
            self.origins.insert(at, Origin { uuid, tag: tag.to_owned(), intervals: Vec::new() });
            at
        });
        let intervals = &mut self.origins[at].intervals;
        let (start, end) = numbers.into_inner();
        let first = intervals.partition_point(|known| known.end().saturating_add(1) < start);
        let after = intervals.partition_point(|known| *known.start() <= end.saturating_add(1));
        if first == after {
            intervals.insert(first, start..=end);
        } else {
            intervals[first] = start.min(*intervals[first].start())..=end.max(*intervals[after - 1].end());
            intervals.drain(first + 1..after);
        }
    }

    /// Whether every transaction of `other` is in this set.
    pub fn covers(&self, other: &Self) -> bool {
        let has_interval = |(uuid, tag, numbers): (&[u8; 16], &str, RangeInclusive<u64>)| {
            self.find(uuid, tag).is_ok_and(|at| {
                let mut known = self.origins[at].intervals.iter();
                known.any(|known| known.contains(numbers.start()) && known.contains(numbers.end()))
            })
        };
        let has_domain = |(domain, (_, sequence)): (&u32, &(u32, u64))| {
            self.domains.get(domain).is_some_and(|(_, known)| known >= sequence)
        };
        other.intervals().all(has_interval) && other.domains.iter().all(has_domain)
    }

    /// MySQL's runs of transactions as uuid, tag and numbers, in order.
    #[doc(hidden)]
    pub fn intervals(&self) -> impl Iterator<Item = (&[u8; 16], &str, RangeInclusive<u64>)> {
        self.origins.iter().flat_map(|origin| {
            origin.intervals.iter().map(|numbers| (&origin.uuid, origin.tag.as_str(), numbers.clone()))
        })
    }

    fn find(&self, uuid: &[u8; 16], tag: &str) -> Result<usize, usize> {
        // Byte by byte, since `memcmp` can be slow on the empty text that most tags are.
        self.origins.binary_search_by(|it| it.uuid.cmp(uuid).then_with(|| it.tag.bytes().cmp(tag.bytes())))
    }

    fn parse_mysql(&mut self, item: &str) -> Option<()> {
        let mut parts = item.split(':').map(str::trim);
        let mut uuid = [0; 16];
        hex::decode_to_slice(parts.next()?.replace('-', ""), &mut uuid).ok()?;
        let mut tag = String::new();
        for part in parts {
            if part.starts_with(|c: char| c.is_ascii_digit()) {
                let (start, end) = part.split_once('-').unwrap_or((part, part));
                let (start, end) = (start.trim().parse().ok()?, end.trim().parse().ok()?);
                (1 <= start && start <= end && end <= MAX_NUMBER).then_some(())?;
                self.insert_interval(uuid, &tag, start..=end);
            } else {
                let is_word = part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                (is_word && (1..=MAX_TAG_LEN).contains(&part.len())).then_some(())?;
                tag = part.to_ascii_lowercase();
            }
        }
        Some(())
    }

    fn parse_mariadb(&mut self, item: &str) -> Option<()> {
        let mut parts = item.splitn(3, '-');
        let domain = parts.next()?.parse().ok()?;
        let last = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        self.domains.insert(domain, last).is_none().then_some(())
    }
}

impl FromStr for GtidSet {
    type Err = ParseGtidError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut set = Self::default();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let parsed = if item.contains(':') { set.parse_mysql(item) } else { set.parse_mariadb(item) };
            if parsed.is_none() || !(set.origins.is_empty() || set.domains.is_empty()) {
                return Err(ParseGtidError(item.to_owned()));
            }
        }
        Ok(set)
    }
}

impl TryFrom<String> for GtidSet {
    type Error = ParseGtidError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<GtidSet> for String {
    fn from(set: GtidSet) -> Self {
        set.to_string()
    }
}

fn write_uuid(f: &mut fmt::Formatter<'_>, uuid: &[u8; 16]) -> fmt::Result {
    let mut text = [b'-'; 36];
    for (bytes, at) in [(0..4, 0), (4..6, 9), (6..8, 14), (8..10, 19), (10..16, 24)] {
        hex::encode_to_slice(&uuid[bytes.clone()], &mut text[at..at + 2 * bytes.len()])
            .map_err(|_| fmt::Error)?;
    }
    f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MySql { uuid, tag, number } => {
                write_uuid(f, uuid)?;
                if !tag.is_empty() {
                    write!(f, ":{tag}")?;
                }
                write!(f, ":{number}")
            }
            Self::MariaDb { domain, server, sequence } => write!(f, "{domain}-{server}-{sequence}"),
        }
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut previous = None;
        for Origin { uuid, tag, intervals } in &self.origins {
            if previous != Some(uuid) {
                if previous.is_some() {
                    f.write_char(',')?;
                }
                write_uuid(f, uuid)?;
                previous = Some(uuid);
            }
            if !tag.is_empty() {
                write!(f, ":{tag}")?;
            }
            for numbers in intervals {
                write!(f, ":{}", numbers.start())?;
                if numbers.end() > numbers.start() {
                    write!(f, "-{}", numbers.end())?;
                }
            }
        }
        for (index, (domain, (server, sequence))) in self.domains.iter().enumerate() {
            write!(f, "{}{domain}-{server}-{sequence}", if index == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const A: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
    const B: &str = "ffffffff-0000-0000-0000-000000000001";

    fn set(text: &str) -> GtidSet {
        text.parse().unwrap()
    }

    #[test]
    fn text_is_normalised() {
        let messy = format!("{B}:4 ,\n{}:7:1-3:4-5:Nightly:2,{A}:9", A.to_uppercase());
        assert_eq!(set(&messy).to_string(), format!("{A}:1-5:7:9:nightly:2,{B}:4"));
        assert_eq!(set("1-2-30, 0-1-5").to_string(), "0-1-5,1-2-30");
        assert!(set(" ").is_empty());
    }

    #[test]
    fn nonsense_is_refused() {
        let bad =
            ["x", "0-1", "0-1-2,0-2-3", "abc:1", &format!("{A}:0"), &format!("{A}:5-2"), &format!("{A}:")];
        for text in bad.into_iter().chain([format!("{A}:1,0-1-2").as_str()]) {
            assert!(text.parse::<GtidSet>().is_err(), "{text}");
        }
    }

    #[test]
    fn covering_minds_gaps_tags_and_domains() {
        let known = set(&format!("{A}:1-5:7:t:1"));
        assert!(known.covers(&set(&format!("{A}:2-4:7:t:1"))));
        assert!(!known.covers(&set(&format!("{A}:5-7"))));
        assert!(!known.covers(&set(&format!("{A}:u:1"))));
        assert!(set("0-1-5,1-1-2").covers(&set("0-2-5")));
        assert!(!set("0-1-5").covers(&set("0-1-4,1-1-1")));
    }

    #[test]
    fn intervals_equal_a_plain_set() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let (mut ours, mut plain) = (GtidSet::default(), BTreeSet::new());
            for _ in 0..rng.usize(1..12) {
                let start = rng.u64(1..60);
                let numbers = start..=start + rng.u64(0..6);
                ours.insert_interval([1; 16], "", numbers.clone());
                plain.extend(numbers);
            }
            assert!(ours.intervals().flat_map(|(_, _, numbers)| numbers).eq(plain.iter().copied()));
            let runs = plain.iter().filter(|number| !plain.contains(&(*number - 1))).count();
            assert_eq!(ours.intervals().count(), runs);
            assert_eq!(set(&ours.to_string()), ours);
        }
    }
}
