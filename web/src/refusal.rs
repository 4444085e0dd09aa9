//! Error replies, also those that axum would word for a programmer.

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

/// How serde names what it wanted, and how we do.
const TYPES: [(&str, &str); 7] = [
    ("i16", "a whole number from -32768 to 32767"),
    ("u16", "a whole number from 0 to 65535"),
    ("u32", "a whole number from 0"),
    ("u64", "a whole number from 0"),
    ("usize", "a whole number from 0"),
    ("i64", "a whole number"),
    ("struct ", "an object"),
];

/// An error reply: `{"error": "..."}`.
#[derive(Debug)]
pub struct Refusal(pub StatusCode, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(serde_json::json!({ "error": self.1 }))).into_response()
    }
}

impl From<JsonRejection> for Refusal {
    fn from(rejection: JsonRejection) -> Self {
        let (status, cause) = (rejection.status(), cause(&rejection.body_text()));
        let message = match rejection {
            JsonRejection::JsonDataError(_) => format!("a field of the request is wrong: {cause}"),
            JsonRejection::JsonSyntaxError(_) => format!("the request is not valid JSON: {cause}"),
            JsonRejection::MissingJsonContentType(_) => {
                "send the request as JSON, with the header `Content-Type: application/json`".to_owned()
            }
            _ if status == StatusCode::PAYLOAD_TOO_LARGE => "the request is too large; shorten it".to_owned(),
            _ => "the request has not arrived whole; send it again".to_owned(),
        };
        Self(status, message)
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        let cause = cause(&rejection.body_text());
        Self(rejection.status(), format!("a parameter in the address is wrong: {cause}"))
    }
}

/// What follows axum's heading, with no name of a Rust type.
fn cause(rejection: &str) -> String {
    let cause = rejection.split_once(": ").map_or(rejection, |(_, cause)| cause);
    let reworded = cause.rsplit_once("expected ").and_then(|(before, wanted)| {
        let (_, words) = TYPES.iter().find(|(name, _)| wanted.starts_with(name))?;
        Some(format!("{before}expected {words}"))
    });
    reworded
        .unwrap_or_else(|| cause.replace("invalid digit found in string", "expected a whole number from 0"))
}

/// Turns what axum refuses before a handler runs into a [`Refusal`].
pub(crate) async fn explain_rejection(response: Response) -> Response {
    let is_ours = response.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == "application/json");
    let message = match response.status() {
        _ if is_ours => return response,
        StatusCode::BAD_REQUEST => "a name or a client id in the address is not valid; check its spelling",
        StatusCode::METHOD_NOT_ALLOWED => {
            "this address takes another HTTP method; the header `Allow` names it"
        }
        _ => return response,
    };
    Refusal(response.status(), message.to_owned()).into_response()
}
