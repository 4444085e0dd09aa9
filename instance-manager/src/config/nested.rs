//! Routes, documents and headers, each as one text: a TOML value, in either form of file.

use canal_server::{DocumentSettings, Route, Routes, Secret, check_document};
use reqwest::header::{CONTENT_LENGTH, HeaderName, HeaderValue, TRANSFER_ENCODING};
use serde::de::DeserializeOwned;

use super::table::Kind;

pub(super) fn expected(kind: Kind) -> &'static str {
    match kind {
        Kind::Routes => r#"expected a list of routes, such as [{ from = 'shop\..*', to = "reports" }]"#,
        Kind::Documents => {
            r#"expected a list of documents, such as [{ index = "sales", id = "id", sql = "SELECT …" }]"#
        }
        _ => r#"expected a table of texts, such as { Authorization = "Bearer …" }"#,
    }
}

/// The value in `text`, if `kind` is nested and it has that shape.
pub(super) fn value(text: &str, kind: Kind) -> Option<toml::Value> {
    let has_shape = |value: &toml::Value| match (value, kind) {
        (toml::Value::Array(items), Kind::Routes | Kind::Documents) => {
            items.iter().all(toml::Value::is_table)
        }
        (toml::Value::Table(table), Kind::Headers) => table.values().all(toml::Value::is_str),
        _ => false,
    };
    matches!(kind, Kind::Routes | Kind::Documents | Kind::Headers)
        .then(|| text.parse().ok().filter(has_shape))?
}

/// `noun` is what messages call one item.
fn items<T: DeserializeOwned>(text: &str, kind: Kind, noun: &str) -> Result<Vec<T>, String> {
    let Some(toml::Value::Array(items)) = value(text, kind) else { return Err(expected(kind).to_owned()) };
    let item = |(number, item)| {
        T::deserialize(item).map_err(|error: toml::de::Error| format!("{noun} {number}: {}", error.message()))
    };
    (1..).zip(items).map(item).collect()
}

pub(super) fn routes(text: &str) -> Result<Routes, String> {
    Routes::new(items::<Route>(text, Kind::Routes, "route")?).map_err(|error| error.to_string())
}

pub(super) fn documents(text: &str) -> Result<Vec<DocumentSettings>, String> {
    let mut documents: Vec<DocumentSettings> = items(text, Kind::Documents, "document")?;
    for (number, document) in (1..).zip(&mut documents) {
        trim(document);
        check_document(document)
            .map_err(|fault| format!("the `{}` of document {number}: {}", fault.key, fault.message))?;
    }
    Ok(documents)
}

/// A separator may be a space, and so stays as it is.
fn trim(document: &mut DocumentSettings) {
    let DocumentSettings { index, id, sql, database, exclude, arrays, objects, join, routing } = document;
    let of_join =
        join.iter_mut().flat_map(|it| [&mut it.field, &mut it.name].into_iter().chain(&mut it.parent));
    let texts = [index, id, sql].into_iter().chain(database).chain(exclude).chain(objects).chain(routing);
    texts.chain(of_join).for_each(|text| *text = text.trim().to_owned());
    *arrays = arrays.iter().map(|(field, separator)| (field.trim().to_owned(), separator.clone())).collect();
}

/// No error quotes a value, or a name that is none, since that may be a whole header.
pub(super) fn headers(text: &str) -> Result<Vec<(String, Secret)>, String> {
    let Some(toml::Value::Table(table)) = value(text, Kind::Headers) else {
        return Err(expected(Kind::Headers).to_owned());
    };
    let header = |(name, value): (&String, &toml::Value)| {
        let (name, value) = (name.trim(), value.as_str().unwrap_or_default().trim());
        match HeaderName::try_from(name) {
            Err(_) => Err("a header's name is not valid; use ASCII letters, digits and `-`".to_owned()),
            Ok(known) if [CONTENT_LENGTH, TRANSFER_ENCODING].contains(&known) => {
                Err(format!("{name} follows from each request's body; remove it"))
            }
            Ok(_) if HeaderValue::try_from(value).is_err() => {
                Err(format!("the value of {name} holds a line break or a control character; remove that"))
            }
            Ok(_) => Ok((name.to_owned(), value.into())),
        }
    };
    table.iter().map(header).collect()
}

/// Every string in `value`, at any depth.
pub(super) fn strings(value: &mut toml::Value) -> Vec<&mut String> {
    match value {
        toml::Value::String(text) => vec![text],
        toml::Value::Array(items) => items.iter_mut().flat_map(strings).collect(),
        toml::Value::Table(table) => table.iter_mut().flat_map(|(_, value)| strings(value)).collect(),
        _ => Vec::new(),
    }
}
