//! Who gets in, at the manager and at a server.

use std::time::{Duration, Instant};

use canal_harness::{Canal, http};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use reqwest::RequestBuilder;
use serde_json::json;

use super::REGISTRATION;
use crate::manager::Manager;
use crate::node::Node;
use crate::{PASSWORD, assert_has};

const SERVER_ROUTES: &str = "GET session, GET server, GET instances, GET instances/a, GET instances/a/changes, \
    DELETE instances/a/subscriptions/1, PUT instances/a/position, PUT instances/a/snapshot, \
    GET instances/a/schema, PUT instances/a/schema, POST instances/a/reload, POST instances/a/release";
const NODE_ROUTES: &str = "GET session, GET nodes/a/status, GET nodes/a/log, POST nodes/a/start, POST nodes/a/stop, \
    POST nodes/a/refresh, GET nodes/a/instances/b/log, POST nodes/a/instances/b/restart, POST nodes/a/instances/b/release";
const KIND_ROUTES: &str =
    "GET KIND, GET KIND/a, GET KIND/a/versions, PUT KIND/a, PATCH KIND/a, DELETE KIND/a";
/// What browsers send for a page of another site, or of another port.
const ELSEWHERE: [(&str, &str); 4] = [
    ("sec-fetch-site", "cross-site"),
    ("sec-fetch-site", "same-site"),
    ("origin", "http://127.0.0.1"),
    ("origin", "null"),
];

struct Port(reqwest::Client, u16);

impl Port {
    /// `route` is a method and a path under `/api/v1/`.
    fn request(&self, route: &str) -> RequestBuilder {
        let (method, path) = route.split_once(' ').unwrap();
        self.0.request(method.parse().unwrap(), format!("http://127.0.0.1:{}/api/v1/{path}", self.1))
    }

    fn login(&self, password: &str) -> RequestBuilder {
        self.request("POST session").json(&json!({ "user": "admin", "password": password }))
    }

    /// A new session's cookie.
    async fn log_in(&self) -> String {
        let reply = self.login(PASSWORD).send().await.unwrap();
        let (cookie, attributes) = reply.headers()["set-cookie"].to_str().unwrap().split_once("; ").unwrap();
        assert_eq!(attributes, "Max-Age=43200; HttpOnly; SameSite=Strict");
        assert_has(cookie, &format!("canal_session_{}=", self.1));
        cookie.to_owned()
    }

    async fn is_guarded(&self, routes: &str, foreign_cookie: &str) {
        let (cookie, ended) = (self.log_in().await, self.log_in().await);
        assert_eq!(status(self.request("DELETE session").header("cookie", &ended)).await, 204);
        for route in routes.split(", ") {
            let with = |cookie: &str| self.request(route).header("cookie", cookie);
            for request in [self.request(route), with(&ended), with(foreign_cookie)] {
                assert_eq!(status(request).await, 401, "{route}");
            }
            for (name, value) in ELSEWHERE {
                assert_eq!(status(with(&cookie).header(name, value)).await, 403, "{route} {value}");
            }
            let own_page = with(&cookie).header("origin", format!("http://127.0.0.1:{}", self.1));
            for request in [own_page, self.request(route).basic_auth("admin", Some(PASSWORD))] {
                let reply = request.send().await.unwrap();
                assert!(![401, 403, 405].contains(&reply.status().as_u16()), "{route}");
                assert!(!reply.text().await.unwrap().contains("nothing is at"), "{route}");
            }
        }
    }
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn each_guarded_route_refuses_a_caller_with_no_login() {
    let manager = Manager::running().await;
    let node = Node::running(&manager.address(), REGISTRATION).await;
    let [manager, server] =
        [manager.process.client_port, node.canal.http_port].map(|port| Port(http(), port));
    let kinds = ["clusters", "nodes", "instances"].map(|kind| KIND_ROUTES.replace("KIND", kind));
    manager.is_guarded(&format!("{NODE_ROUTES}, {}", kinds.join(", ")), &server.log_in().await).await;
    server.is_guarded(SERVER_ROUTES, &manager.log_in().await).await;

    for Port(http, port) in [&manager, &server] {
        let page = http.get(format!("http://127.0.0.1:{port}/")).send().await.unwrap();
        assert_has(page.headers()["content-security-policy"].to_str().unwrap(), "default-src 'none'");
    }
    let is_challenged = async |request: RequestBuilder| {
        request.send().await.unwrap().headers().contains_key("www-authenticate")
    };
    assert!(is_challenged(server.request("GET server")).await);
    assert!(!is_challenged(server.request("GET server").header("x-requested-with", "console")).await);
    assert!(!is_challenged(server.request("GET server").header("sec-fetch-site", "none")).await);
}

#[tokio::test]
async fn with_no_password_other_sites_and_other_host_names_are_refused() {
    let mut canal = Canal::new();
    canal.start().await;
    let server = Port(http(), canal.http_port);
    assert_eq!(canal.api("session").await, json!({ "user": null }));
    for route in SERVER_ROUTES.split(", ").chain(["POST session"]) {
        for (name, value) in ELSEWHERE.into_iter().chain([("host", "canal.example")]) {
            assert_eq!(status(server.request(route).header(name, value)).await, 403, "{route} {value}");
        }
    }
}

#[tokio::test]
async fn failed_logins_wait_for_each_other_and_a_session_does_not() {
    let manager = Manager::running().await;
    let port = Port(http(), manager.process.client_port);
    assert_eq!(status(port.login(&"x".repeat(5000))).await, 413);
    let (cookie, start) = (port.log_in().await, Instant::now());
    let mut failures: FuturesUnordered<_> =
        (0..200).map(|_| tokio::spawn(status(port.login("wrong")))).collect();
    for _ in 0..3 {
        assert_eq!(failures.next().await.unwrap().unwrap(), 401);
    }
    assert!(start.elapsed() >= Duration::from_millis(600));
    assert_eq!(status(port.request("GET clusters").header("cookie", cookie)).await, 200);
    assert!(failures.iter().filter(|failure| !failure.is_finished()).count() > 100);
}
