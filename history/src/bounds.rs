//! `--since` and `--until`.

use anyhow::{Context, Result, ensure};
use canal_model::search::{Bound, parse_position};
use jiff::civil::{DateTime, Time};
use jiff::{Span, Timestamp, ZonedDateTime};

const MICROS: u64 = 1_000_000;

/// The first transaction that is wanted, and the first that is not. A time stands for its whole second, so the
/// one that is shown for a transaction selects it at either end.
pub fn parse_bounds(
    since: Option<&str>,
    until: Option<&str>,
    now: &ZonedDateTime,
) -> Result<[Option<Bound>; 2]> {
    let parse = |option: &str, text: &str, earliest: Option<Timestamp>, is_end: bool| {
        let text = text.trim();
        let time = instant(text, now, earliest).and_then(|it| u64::try_from(it.as_second()).ok());
        let time = time.map(|second| Bound::Time((second + u64::from(is_end)) * MICROS));
        time.or_else(|| parse_position(text).map(Bound::At)).with_context(|| {
            format!(
                "{option}: `{text}` is not a time ago (10m, 2h, 3d), a time (14:05, '2025-01-31 14:05:30') or a \
                 position (mysql-bin.000042:1234)"
            )
        })
    };
    // A bare time is the last one that has passed, or for the end the first one after the start.
    let day_ago = now.yesterday()?.timestamp();
    let since = since.map(|text| parse("--since", text, Some(day_ago), false)).transpose()?;
    let start = if let Some(Bound::Time(micros)) = since {
        Timestamp::from_second((micros / MICROS).cast_signed()).ok()
    } else {
        None
    };
    let until = until.map(|text| parse("--until", text, start, true)).transpose()?;
    let is_reversed = match (&since, &until) {
        (Some(Bound::Time(since)), Some(Bound::Time(until))) => since >= until,
        (Some(Bound::At(since)), Some(Bound::At(until))) => since >= until,
        _ => false,
    };
    ensure!(!is_reversed, "--until must come after --since");
    Ok([since, until])
}

/// A bare time of day is the first that is not before `earliest`, or else today's.
fn instant(text: &str, now: &ZonedDateTime, earliest: Option<Timestamp>) -> Option<Timestamp> {
    let zone = now.time_zone();
    // `14:05:30` would pass for a span too.
    if let Some(span) = text.parse::<Span>().ok().filter(|_| !text.contains(':')) {
        return Some(now.checked_sub(span.abs()).ok()?.timestamp());
    }
    if let Ok(time) = text.parse() {
        return Some(time);
    }
    // A bare number would pass for a date or an hour.
    if let Some(time) = text.parse::<DateTime>().ok().filter(|_| text.contains('-')) {
        return zone.to_timestamp(time).ok();
    }
    let padded = if text.find(':')? == 1 { format!("0{text}") } else { text.to_owned() };
    let (time, date) =
        (padded.parse::<Time>().ok()?, earliest.map_or(now.date(), |it| zone.to_datetime(it).date()));
    let days =
        [date, date.tomorrow().ok()?].map(|date| zone.to_timestamp(DateTime::from_parts(date, time)).ok());
    days.into_iter().flatten().find(|it| earliest.is_none_or(|earliest| *it >= earliest))
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use super::*;

    fn bounds(since: &str, until: &str) -> Result<String> {
        let zone = TimeZone::fixed(offset(8));
        let now = "2025-01-31T00:10:00.5+08:00".parse::<Timestamp>()?.to_zoned_datetime(zone.clone());
        let [since, until] = [since, until].map(|text| Some(text).filter(|text| !text.is_empty()));
        let show = |bound| match bound {
            Bound::At(position) => position.to_string(),
            Bound::Time(micros) => zone
                .to_datetime(Timestamp::from_microsecond(micros as i64).unwrap())
                .strftime("%d %T")
                .to_string(),
        };
        Ok(parse_bounds(since, until, &now)?.into_iter().flatten().map(show).collect::<Vec<_>>().join(" to "))
    }

    #[test]
    fn bounds_are_read_as_people_type_them() {
        let cases = [
            ("10m", "", "31 00:00:00"),
            (" 1d ", "1h30m", "30 00:10:00 to 30 22:40:01"),
            ("23:50", "23:55:10", "30 23:50:00 to 30 23:55:11"),
            ("23:50", "0:05", "30 23:50:00 to 31 00:05:01"),
            ("", "00:05", "31 00:05:01"),
            ("2025-01-29", "2025-01-29 08:00", "29 00:00:00 to 29 08:00:01"),
            ("2025-01-29T00:00:00Z", "2025-01-29 08:00:00", "29 08:00:00 to 29 08:00:01"),
            ("bin.000002", "logs/bin.000002:120", "bin.000002:4 to bin.000002:120"),
        ];
        for (since, until, expected) in cases {
            assert_eq!(bounds(since, until).unwrap(), expected);
        }
        for (since, until) in [("10", ""), ("soon", ""), ("25:00", ""), ("5m", "10m"), ("b.2:9", "b.2:9")] {
            assert!(bounds(since, until).is_err(), "{since} {until}");
        }
    }
}
