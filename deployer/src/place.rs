//! The arguments that name a place in the binlog.

use anyhow::anyhow;
use canal_protocol::Position;
use canal_source::Start;
use serde_json::{Value, json};

#[derive(clap::Args)]
pub(crate) struct Place {
    /// A binlog file's name
    #[arg(long, group = "where")]
    file: Option<String>,
    /// The offset in that file; by default its beginning
    #[arg(long, requires = "file")]
    offset: Option<u64>,
    /// Just after the transactions of this GTID set
    #[arg(long, group = "where", value_name = "SET")]
    gtid: Option<String>,
    /// A time, as 2025-01-31T08:00:00+08:00, '2025-01-31 08:00' in the local zone, or milliseconds since 1970
    #[arg(long, group = "where", value_parser = parse_time)]
    time: Option<u64>,
    /// The binlog's present end
    #[arg(long, group = "where")]
    end: bool,
}

impl Place {
    pub(crate) fn start(&self) -> anyhow::Result<Start> {
        Ok(match (&self.file, &self.gtid, self.time) {
            (Some(file), ..) => {
                Start::At(Position::new(&**file, self.offset.unwrap_or(Position::FIRST_OFFSET)))
            }
            (_, Some(gtids), _) => Start::After(gtids.parse().map_err(|error| anyhow!("--gtid: {error}"))?),
            (.., Some(millis)) => Start::Time(millis),
            _ => Start::End,
        })
    }

    /// As the HTTP API takes it.
    pub(crate) fn arguments(&self) -> [(&'static str, Value); 5] {
        let Self { file, offset, gtid, time, end } = self;
        [
            ("file", json!(file)),
            ("offset", json!(offset)),
            ("gtid", json!(gtid)),
            ("time", json!(time)),
            ("end", json!(end)),
        ]
    }
}

/// As milliseconds this is early in 1973, so a smaller number is seconds by mistake.
const EARLIEST_MILLIS: u64 = 100_000_000_000;

fn parse_time(text: &str) -> Result<u64, &'static str> {
    let local = || {
        text.parse::<jiff::civil::DateTime>()?
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .map(|it| it.timestamp())
    };
    let from_date =
        || text.parse::<jiff::Timestamp>().or_else(|_| local()).ok()?.as_millisecond().try_into().ok();
    match text.parse() {
        Ok(..EARLIEST_MILLIS) => Err("a number counts milliseconds, not seconds; add 000"),
        number => number.ok().or_else(from_date).ok_or("expected a time such as 2025-01-31T08:00:00+08:00"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_a_date_or_milliseconds() {
        assert_eq!(parse_time("2025-01-31T08:00:00+08:00"), Ok(1_738_281_600_000));
        assert_eq!(parse_time("1738281600000"), Ok(1_738_281_600_000));
        assert!(parse_time("2025-01-31 08:00").unwrap().abs_diff(1_738_310_400_000) <= 14 * 3_600_000);
        assert!(parse_time("1738281600").unwrap_err().contains("milliseconds"));
        assert!(parse_time("yesterday").is_err());
    }
}
