//! Elasticsearch's own versions, logins and refusals, from a server that answers as its reference says.

use canal_harness::{Authority, Webhook, WebhookAnswer, free_port};
use serde_json::{Value, json};

use crate::stage::Stage;

const TABLE: &str = "CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY)";

fn answer(status: u16, body: Value) -> WebhookAnswer {
    WebhookAnswer::Status(status, "X-Elastic-Product: Elasticsearch\r\n".to_owned(), body.to_string())
}

fn error(status: u16, kind: &str, reason: &str) -> Value {
    json!({"error": {"type": kind, "reason": reason}, "status": status})
}

fn version(number: &str, flavor: &str) -> WebhookAnswer {
    answer(
        200,
        json!({"version": {"number": number, "build_flavor": flavor}, "tagline": "You Know, for Search"}),
    )
}

fn index(mappings: Value) -> WebhookAnswer {
    answer(200, json!({"d.t": {"aliases": {}, "mappings": mappings, "settings": {}}}))
}

fn written() -> WebhookAnswer {
    answer(200, json!({"errors": false, "items": [{"index": {"status": 201}}]}))
}

fn failed(item: Value) -> WebhookAnswer {
    answer(200, json!({"errors": true, "items": [{"delete": {"status": 404}}, {"index": item}]}))
}

fn sink(url: &str, more: &str) -> String {
    format!("[sinks.copy]\ntype = 'elasticsearch'\nurl = '{url}'\nsnapshot = 'never'\n{more}")
}

#[tokio::test]
async fn versions_and_logins_are_told_apart() {
    let authority = Authority::new("search");
    let (server, stage) = (Webhook::secured(authority.issue("127.0.0.1")).await, Stage::new(TABLE).await);
    stage.canal.write("ca.pem", authority.pem());
    let ca = format!("tls.ca = '{}'\n", stage.canal.conf().join("ca.pem").display());
    let url = |login: &str| format!("https://{login}127.0.0.1:{}/es/", server.port());
    stage.check(&sink(&url(""), "")).await.error("certificate");

    let logins = [
        ("elastic:p%40ss@", "", "Basic ZWxhc3RpYzpwQHNz", "7.17.3"),
        ("", "api_key = 'aWQ6a2V5'", "ApiKey aWQ6a2V5", "8.15.0"),
        ("", "api_key = 'id:key'", "ApiKey aWQ6a2V5", "9.1.0"),
    ];
    for (login, key, header, number) in logins {
        server.answer([version(number, "default"), index(json!({})), index(json!({}))]);
        let report = stage.check(&sink(&url(login), &format!("{ca}{key}"))).await;
        report.problems([]);
        assert_eq!(report.fine(&format!("is Elasticsearch {number}")).len(), 1);
        let requests = server.take();
        assert_eq!([&requests[0].line, &requests[1].line], ["GET /es HTTP/1.1", "GET /es/d.t HTTP/1.1"]);
        assert!(requests.iter().all(|it| it.headers["authorization"] == header));
    }
    let settings = sink(&url("elastic:wrong-word@"), &ca);
    let refusals = [
        (
            answer(401, error(401, "security_exception", "unable to authenticate user [elastic]")),
            "check the user and the password",
        ),
        (version("6.8.23", "default"), "upgrade it to 7"),
        (WebhookAnswer::Status(200, String::new(), "<html>".to_owned()), "check the URL"),
    ];
    for (answer, words) in refusals {
        server.answer([answer]);
        assert!(!stage.check(&settings).await.error(words).message.contains("wrong-word"));
    }
    let denied =
        |action| answer(403, error(403, "security_exception", &format!("action [{action}] is unauthorized")));
    server.answer([denied("cluster:monitor/main"), denied("indices:admin/get")]);
    stage.check(&settings).await.error("[indices:admin/get] is unauthorized");
}

#[tokio::test]
async fn no_failed_item_is_taken_for_written() {
    let (server, mut stage) = (Webhook::start().await, Stage::new(TABLE).await);
    let open = || [version("7.10.2", "oss"), index(json!({}))];
    let nodes = format!("nodes = ['127.0.0.1:{}']", server.port());
    server.answer([version("7.10.2", "oss")]);
    stage.start(&sink(&format!("http://127.0.0.1:{}", free_port()), &nodes)).await;

    let (ours, busy) = (
        json!({"_meta": {"kept_by": "canal"}}),
        error(429, "es_rejected_execution_exception", "rejected execution"),
    );
    server.answer([index(ours.clone()), answer(200, json!({"acknowledged": true})), index(ours)]);
    server.answer([
        answer(429, busy.clone()),
        failed(busy),
        failed(error(503, "unavailable_shards_exception", "not active")),
    ]);
    server.answer(open().into_iter().chain([failed(error(
        403,
        "cluster_block_exception",
        "index write (api)",
    ))]));
    server.answer(
        open()
            .into_iter()
            .chain([WebhookAnswer::HangUp("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{\"errors\":false")]),
    );
    server.answer(open().into_iter().chain([written()]));
    stage.apply("INSERT INTO t VALUES (1)").await;
    let bodies = Vec::from_iter(
        server.take().into_iter().map(|it| String::from_utf8(it.body).unwrap()).filter(|it| !it.is_empty()),
    );
    assert_eq!(bodies[0], r#"{"properties":{"id":{"type":"keyword"}}}"#, "this build has no unsigned_long");
    assert_eq!(bodies[1..], ["{\"index\":{\"_index\":\"d.t\",\"_id\":\"1\"}}\n{\"id\":1}\n"; 6]);

    server.answer([failed(error(400, "document_parsing_exception", "failed to parse field [id]"))]);
    stage.source.run("INSERT INTO t VALUES (2)").await;
    stage.canal.until_stopped(&["id = 2", "failed to parse field [id]"]).await;
}
