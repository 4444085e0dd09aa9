//! A table of the source, as far as its copy depends on it.

use std::sync::Arc;

use canal_charset::Charset;
use canal_connector::TargetKind;
use canal_model::target::Shape;
use canal_schema::{Column, Kind};

use crate::Job;

#[derive(Debug, PartialEq)]
pub(crate) struct Followed {
    /// The source's place in its group.
    pub(crate) member: usize,
    /// As [`Job::label`].
    pub(crate) label: String,
    pub(crate) shape: Arc<Shape>,
    /// For each column of the shape, the charset of its cells if they are not converted to UTF-8.
    pub(crate) charsets: Vec<Option<Charset>>,
    /// The source's columns that make the key, if an update can be kept undecoded under their stored values.
    pub(crate) logged_key: Option<Vec<usize>>,
}

impl Followed {
    pub(crate) fn new(job: &Job, member: usize, shape: Arc<Shape>) -> Arc<Self> {
        let charset = |(place, column)| {
            own_charset(column)
                .filter(|_| job.target.kind == TargetKind::MySql && !shape.masked.contains(&place))
        };
        let charsets = shape.table.columns.iter().enumerate().map(charset).collect();
        let (label, logged_key) = (job.label(member, &shape.placement.source), logged_key(&shape));
        Arc::new(Self { member, label, shape, charsets, logged_key })
    }
}

fn logged_key(shape: &Shape) -> Option<Vec<usize>> {
    let is_in_key = |column: &usize| shape.places[*column].is_some_and(|place| shape.key.contains(&place));
    let key: Vec<_> = (0..shape.places.len()).filter(is_in_key).collect();
    // A compressed value may grow without bounds when it is decoded.
    Some(key).filter(|key| {
        !key.is_empty() && !shape.is_versioned && !shape.table.columns.iter().any(Column::is_compressed)
    })
}

/// Some bytes of these charsets do not survive the way to Unicode and back.
fn own_charset(column: &Column) -> Option<Charset> {
    let is_text = matches!(column.kind, Kind::Char { .. } | Kind::VarChar { .. } | Kind::Text { .. });
    let is_unicode = |name: &str| name.starts_with("utf") || ["ucs2", "gb18030"].contains(&name);
    column.charset.filter(|charset| is_text && !is_unicode(charset.name()) && !column.is_compressed())
}
