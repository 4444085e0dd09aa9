//! The web console's files, which are part of the binary. They hold no data, so they need no login.

use axum::Router;
use axum::http::header;
use axum::routing::{MethodRouter, get};

/// Only our own files run, no other page may frame ours, and a string can never become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($path:literal)*) => { &[$(($path, include_str!(concat!("../web/", $path)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "logo.svg" "style.css"
    "common/api.js" "common/chinese.js" "common/dialog.js" "common/dom.js" "common/feed.js"
    "common/format.js" "common/health.js" "common/i18n.js" "common/login.js" "common/shell.js"
    "common/widgets.js" "common/messages.js" "common/chinese-messages.js"
    "server/changes.js" "server/charts.js" "server/instance.js" "server/main.js" "server/orders.js"
    "server/overview.js" "server/place.js" "server/schema.js" "server/status.js" "server/streams.js"
    "server/lines.js" "server/rewind.js" "server/targets.js" "server/turns.js" "server/verification.js"
    "manager/diff.js" "manager/editor.js" "manager/entry.js" "manager/fleet.js" "manager/lists.js"
    "manager/log.js" "manager/main.js" "manager/orders.js" "manager/settings.js" "manager/textbox.js"
    "manager/versions.js" "manager/chinese.js" "manager/i18n.js" "manager/chinese-messages.js"
    "manager/conflict.js" "manager/drafts.js" "manager/effect.js" "manager/review.js" "manager/troubles.js"
};

/// The console of `canal run`.
pub fn server_pages() -> Router {
    pages(include_str!("../web/server/index.html"))
}

pub(crate) fn manager_pages() -> Router {
    pages(include_str!("../web/manager/index.html"))
}

fn pages(index: &'static str) -> Router {
    let routes = Router::new().route("/", file("index.html", index));
    FILES.iter().fold(routes, |routes, (path, text)| routes.route(&format!("/web/{path}"), file(path, text)))
}

fn file(path: &str, text: &'static str) -> MethodRouter {
    let media_type = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        // After an upgrade, old and new modules must not mix.
        (header::CACHE_CONTROL, "no-cache"),
    ];
    get(move || std::future::ready((headers.clone(), text)))
}
