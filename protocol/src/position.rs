use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A byte offset in a binlog file. Positions of one server are ordered as its log is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Position {
    /// The file's name, such as `mysql-bin.000042`.
    pub file: Arc<str>,
    /// Bytes from the start of the file.
    pub offset: u64,
}

impl Position {
    /// The offset of a file's first event, after the four magic bytes.
    pub const FIRST_OFFSET: u64 = 4;

    /// The position at `offset` in `file`.
    pub fn new(file: impl Into<Arc<str>>, offset: u64) -> Self {
        Self { file: file.into(), offset }
    }
}

impl Ord for Position {
    fn cmp(&self, other: &Self) -> Ordering {
        // Length first: the counter grows a digit after `.999999`.
        (self.file.len(), &self.file, self.offset).cmp(&(other.file.len(), &other.file, other.offset))
    }
}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_survives_the_seventh_digit() {
        assert!(Position::new("bin.999999", 900) < Position::new("bin.1000000", 4));
        assert!(Position::new("bin.000002", 4) > Position::new("bin.000001", 900));
        assert!(Position::new("bin.000002", 4) < Position::new("bin.000002", 5));
    }
}
