//! A cell as the JSON that its field takes. No I/O.

use canal_binlog::write_json_string;
use canal_connector::DateStandIn;
use canal_schema::Kind;
use fancy_regex::Regex;
use jiff::tz::TimeZone;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::dates::{Format, Moment};
use crate::cells::Cell;
use crate::field::{is_binary, is_date, is_exact_number};
use crate::{Failure, Job, Result, json};

/// What a field takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// The field is not mapped, or its type needs nothing special.
    Natural,
    Whole,
    Number,
    Boolean,
    Date([Format; 2]),
    Point,
    Json,
    Text,
}

impl Form {
    /// `field` is its part of a mapping.
    pub(super) fn of(field: &Value) -> Self {
        match field["type"].as_str().unwrap_or_default() {
            "byte" | "short" | "integer" | "long" | "unsigned_long" => Self::Whole,
            "half_float" | "float" | "double" | "scaled_float" | "rank_feature" => Self::Number,
            "boolean" => Self::Boolean,
            "date" | "date_nanos" => Self::Date(Format::among(field["format"].as_str().unwrap_or_default())),
            "geo_point" => Self::Point,
            "object" | "nested" | "flattened" | "flat_object" | "dense_vector" | "knn_vector" => Self::Json,
            "text" | "match_only_text" | "keyword" | "constant_keyword" | "wildcard" => Self::Text,
            "" if field["properties"].is_object() => Self::Json,
            _ => Self::Natural,
        }
    }
}

/// Turns the cells of one column into a member of a document.
pub(super) struct Converter {
    pub(super) name: String,
    /// `"name":`
    label: Vec<u8>,
    pub(super) kind: Kind,
    pub(super) form: Form,
    /// With it, a value is an array.
    pub(super) separator: Option<Regex>,
    zone: TimeZone,
    invalid_dates: DateStandIn,
}

pub(super) fn is_number(kind: &Kind) -> bool {
    is_exact_number(kind) || matches!(kind, Kind::Float | Kind::Double)
}

/// Those of ZEROFILL, which JSON does not allow.
#[inline]
pub(super) fn without_leading_zeros(mut number: &[u8]) -> &[u8] {
    while let [b'0', b'0'..=b'9', ..] = number {
        number = &number[1..];
    }
    number
}

/// `text` as a number of JSON, if it is one.
#[inline]
fn as_number(text: &[u8]) -> Option<&[u8]> {
    let text = without_leading_zeros(text.trim_ascii());
    let is_number = match text.first()? {
        b'0'..=b'9' if text.iter().all(u8::is_ascii_digit) => true,
        b'0'..=b'9' | b'-' => serde_json::from_slice::<IgnoredAny>(text).is_ok(),
        _ => false,
    };
    is_number.then_some(text)
}

fn push_float(number: impl ryu::Float + Into<f64>, out: &mut Vec<u8>) -> Option<()> {
    number.into().is_finite().then(|| out.extend_from_slice(ryu::Buffer::new().format(number).as_bytes()))
}

fn parsed(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.trim().parse().ok()
}

/// The latitude and longitude of `lat,lon`, or of a POINT as the source stores it.
fn point(kind: &Kind, value: &[u8]) -> Option<(f64, f64)> {
    if *kind != Kind::Geometry {
        let comma = memchr::memchr(b',', value)?;
        return parsed(&value[..comma]).zip(parsed(&value[comma + 1..]));
    }
    let [_, _, _, _, 1, 1, 0, 0, 0, coordinates @ ..] = value else { return None };
    let ([x, y], []) = coordinates.as_chunks() else { return None };
    Some((f64::from_le_bytes(*y), f64::from_le_bytes(*x)))
}

/// A bulk request has each document on one line.
fn push_json(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr3(b'\n', b'\r', 0x1f, text) {
        out.extend_from_slice(&text[..at]);
        // MySQL 5.7 prints this one control character without an escape.
        out.extend_from_slice(if text[at] == 0x1f { br"\u001f" } else { b" " });
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

/// Appends `{` and the members. The caller adds any more, and the `}`.
#[inline]
pub(super) fn open_document<'a>(
    members: impl Iterator<Item = (&'a Converter, Cell<'a>)>,
    out: &mut Vec<u8>,
) -> Result {
    out.push(b'{');
    for (number, (converter, cell)) in members.enumerate() {
        if number > 0 {
            out.push(b',');
        }
        out.extend_from_slice(&converter.label);
        match (cell, &converter.separator) {
            (None, _) => out.extend_from_slice(b"null"),
            (Some(value), None) => converter.write(&converter.kind, value, out)?,
            (Some(value), Some(separator)) => converter.write_array(value, separator, out)?,
        }
    }
    Ok(())
}

impl Converter {
    pub(super) fn new(job: &Job, name: &str, kind: &Kind, form: Form) -> Self {
        let (mut label, own) = (Vec::new(), job.target.elasticsearch.time_zone.clone());
        write_json_string(name.as_bytes(), &mut label);
        label.push(b':');
        let zone = own.or_else(|| Some(job.streams.first()?.values.time_zone.clone())).unwrap_or_default();
        Self {
            name: name.to_owned(),
            label,
            kind: kind.clone(),
            form,
            separator: None,
            zone: zone.0,
            invalid_dates: job.target.invalid_dates,
        }
    }

    /// Empty parts at the end are left out, as in Java.
    fn write_array(&self, value: &[u8], separator: &Regex, out: &mut Vec<u8>) -> Result {
        let text = str::from_utf8(value).map_err(|_| self.refusal(value, "it is not text"))?;
        out.push(b'[');
        let (mut owed, start) = (0, out.len());
        for part in separator.split(if text.trim().is_empty() { "" } else { text }) {
            let part = part.map_err(|_| self.refusal(value, "its separator is too complex"))?;
            if part.is_empty() {
                owed += 1;
                continue;
            }
            for part in std::iter::repeat_n("", std::mem::take(&mut owed)).chain([part]) {
                if out.len() > start {
                    out.push(b',');
                }
                self.write(&Kind::Text { length_bytes: 4 }, part.as_bytes(), out)?;
            }
        }
        out.push(b']');
        Ok(())
    }

    #[inline]
    fn write(&self, kind: &Kind, value: &[u8], out: &mut Vec<u8>) -> Result {
        let misfit = |cause| self.refusal(value, cause);
        match (self.form, kind) {
            (_, Kind::Vector { .. }) => {
                out.push(b'[');
                for (number, bytes) in value.as_chunks().0.iter().enumerate() {
                    out.extend((number > 0).then_some(b','));
                    push_float(f32::from_le_bytes(*bytes), out).ok_or_else(|| misfit("it is not finite"))?;
                }
                out.push(b']');
            }
            (Form::Text, Kind::Json) => write_json_string(value, out),
            (_, Kind::Json) if !value.is_empty() => push_json(value, out),
            (_, Kind::Json) => out.extend_from_slice(b"null"),
            (Form::Json, _) if value.trim_ascii().is_empty() => out.extend_from_slice(b"{}"),
            (Form::Json, _) => {
                let text =
                    str::from_utf8(value).ok().filter(|it| serde_json::from_str::<IgnoredAny>(it).is_ok());
                push_json(text.ok_or_else(|| misfit("it is not JSON"))?.as_bytes(), out);
            }
            (Form::Point, _) if let Some((lat, lon)) = point(kind, value) => {
                for (label, number) in [(br#"{"lat":"#, lat), (br#","lon":"#, lon)] {
                    out.extend_from_slice(label);
                    push_float(number, out).ok_or_else(|| misfit("it is not finite"))?;
                }
                out.push(b'}');
            }
            (Form::Point, Kind::Geometry) => return Err(misfit("it is not a point")),
            (Form::Boolean, _) => {
                let is_true = match as_number(value) {
                    Some(number) => json::reduced(number).1.iter().any(|digits| !digits.is_empty()),
                    None if value.eq_ignore_ascii_case(b"true") => true,
                    None if value.eq_ignore_ascii_case(b"false") => false,
                    None => return Err(misfit("it is neither a number, true nor false")),
                };
                out.extend_from_slice(if is_true { b"true" } else { b"false" });
            }
            (Form::Whole | Form::Number, _) => self.write_number(kind, value, out)?,
            (Form::Text, _) if is_number(kind) => {
                out.push(b'"');
                self.write_number(kind, value, out)?;
                out.push(b'"');
            }
            _ if is_number(kind) => self.write_number(kind, value, out)?,
            _ if is_binary(kind) => json::push_base64(value, out),
            (Form::Date(_), _) => self.write_date(kind, value, out)?,
            _ if is_date(kind) => self.write_date(kind, value, out)?,
            _ => write_json_string(value, out),
        }
        Ok(())
    }

    #[inline]
    fn write_number(&self, kind: &Kind, value: &[u8], out: &mut Vec<u8>) -> Result {
        let mut number = as_number(value).ok_or_else(|| self.refusal(value, "it is not a number"))?;
        if self.form == Form::Whole && !number.iter().all(u8::is_ascii_digit) {
            // Elasticsearch would cut it off without a word.
            if json::reduced(number).2 < 0 {
                return Err(self.refusal(value, "it has a fraction"));
            }
            if !number.iter().any(|it| matches!(it, b'e' | b'E')) {
                number = number.split(|it| *it == b'.').next().unwrap_or(number);
            }
        }
        // A cell has all the digits of the DOUBLE that a FLOAT equals.
        let short =
            Some(number).filter(|_| *kind == Kind::Float && self.form != Form::Whole).and_then(parsed);
        if short.and_then(|it| push_float(it as f32, out)).is_none() {
            out.extend_from_slice(number);
        }
        Ok(())
    }

    #[inline]
    fn write_date(&self, kind: &Kind, value: &[u8], out: &mut Vec<u8>) -> Result {
        let formats = match self.form {
            Form::Date(formats) => formats,
            Form::Text => [Format::Plain; 2],
            _ => [Format::Iso; 2],
        };
        match Moment::parse(value, matches!(kind, Kind::Timestamp { .. }), &self.zone) {
            Some(moment) => moment.write(formats, out),
            None if self.form == Form::Text || !is_date(kind) && !value.starts_with(b"0000-00-00") => {
                write_json_string(value, out);
            }
            None if self.invalid_dates == DateStandIn::Null => out.extend_from_slice(b"null"),
            None => {
                return Err(Failure::Refused(format!(
                    "the field {} cannot hold the date {}; set invalid_dates to \"null\" for a stand-in",
                    self.name,
                    String::from_utf8_lossy(value)
                )));
            }
        }
        Ok(())
    }

    #[cold]
    fn refusal(&self, value: &[u8], cause: &str) -> Failure {
        let value =
            String::from_utf8_lossy(&value[..value.len().min(200)]).replace(char::is_control, "\u{fffd}");
        Failure::Refused(format!(
            "the field {} cannot hold `{value}`, since {cause}; correct the value, or the index's mapping",
            self.name
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn written(kind: &Kind, field: &Value, value: &[u8]) -> Option<String> {
        let converter = Converter {
            name: "f".to_owned(),
            label: br#""f":"#.to_vec(),
            kind: kind.clone(),
            form: Form::of(field),
            separator: field["split"].as_str().map(|it| Regex::new(it).unwrap()),
            zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(),
            invalid_dates: DateStandIn::Stop,
        };
        let mut out = Vec::new();
        open_document([(&converter, Some(value))].into_iter(), &mut out).ok()?;
        Some(String::from_utf8(out).unwrap()[5..].to_owned())
    }

    const TEXT: Kind = Kind::Text { length_bytes: 2 };
    const DATETIME: Kind = Kind::DateTime { precision: 6 };
    const TIMESTAMP: Kind = Kind::Timestamp { precision: 0 };

    #[test]
    fn a_value_takes_the_form_of_its_field() {
        let (of, date) = (|name| json!({"type": name}), |format| json!({"type": "date", "format": format}));
        let cases = [
            (Kind::Int, Value::Null, "00042", "42"),
            (Kind::Int, of("keyword"), "-42", r#""-42""#),
            (Kind::Float, of("float"), "0.10000000149011612", "0.1"),
            (TEXT, of("long"), " -12.00", "-12"),
            (TEXT, of("long"), "1.5", "refused"),
            (TEXT, of("double"), "1,\"g\":2", "refused"),
            (TEXT, of("boolean"), "0.0", "false"),
            (TEXT, of("boolean"), "yes", "refused"),
            (TEXT, of("nested"), "[{\"a\":\n1}]", r#"[{"a": 1}]"#),
            (TEXT, of("object"), " ", "{}"),
            (TEXT, of("geo_point"), "31.2, 121", r#"{"lat":31.2,"lon":121.0}"#),
            (TEXT, json!({"split": "[;,]"}), "a;,b;;", r#"["a","","b"]"#),
            (TEXT, json!({"split": ";", "type": "long"}), "", "[]"),
            (Kind::Blob { length_bytes: 2 }, Value::Null, "abcd", r#""YWJjZA==""#),
            (DATETIME, Value::Null, "2024-07-02 03:04:05.120000", r#""2024-07-02T03:04:05.120+02:00""#),
            (DATETIME, of("date"), "9999-12-31 23:59:59.999999", r#""9999-12-31T23:59:59.999999+01:00""#),
            (DATETIME, of("date"), "2024-02-30 00:00:00", "refused"),
            (DATETIME, date("yyyy-MM-dd||epoch_millis"), "1970-01-01 01:00:01.000001", r#""1000.001""#),
            (TIMESTAMP, of("date"), "2024-10-27 01:30:00", r#""2024-10-27T02:30:00+01:00""#),
            (TIMESTAMP, of("keyword"), "2024-10-27 00:30:00", r#""2024-10-27 02:30:00""#),
            (TIMESTAMP, date("epoch_second"), "1970-01-02 00:00:00", "86400"),
            (Kind::Date, date("yyyy-MM-dd HH:mm:ss"), "2024-01-02", r#""2024-01-02 00:00:00""#),
            (Kind::Date, date("strict_date||epoch_millis"), "2024-01-02", r#""2024-01-02""#),
        ];
        for (kind, field, value, expected) in cases {
            let found = written(&kind, &field, value.as_bytes());
            assert_eq!(found.as_deref().unwrap_or("refused"), expected, "{value} in {field}");
        }
    }

    #[test]
    fn any_cell_is_refused_or_gives_one_value_on_one_line() {
        let parts =
            ["2024-01-02", " 03:04:05", ".", "0", "7", "-", "e", ",", "\"", "\n", "{", "}", "[", "]", "é"];
        let kinds = [
            TEXT,
            DATETIME,
            TIMESTAMP,
            Kind::Int,
            Kind::Float,
            Kind::Geometry,
            Kind::Vector { dimensions: 1 },
        ];
        let types = ["", "long", "double", "boolean", "date", "geo_point", "object", "text"];
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let value: String = (0..rng.usize(..5)).map(|_| parts[rng.usize(..parts.len())]).collect();
            let (kind, field) = (rng.choice(&kinds).unwrap(), json!({"type": rng.choice(types)}));
            if let Some(text) = written(kind, &field, value.as_bytes()) {
                assert!(serde_json::from_str::<IgnoredAny>(&text).is_ok() && !text.contains('\n'), "{text}");
            }
        }
    }
}
