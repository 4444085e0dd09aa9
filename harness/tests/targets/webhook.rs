//! The sink that posts, against a webhook that fails in every way.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use canal_harness::{Authority, Webhook, WebhookAnswer, WebhookRequest};
use ring::hmac;
use serde_json::Value;

use crate::stage::Stage;
use crate::support::numbers;

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY, pad TEXT); INSERT INTO t VALUES (0, 'old')";

fn sink(url: &str) -> String {
    format!("[sinks.copy]\ntype = 'http'\nurl = '{url}'\n")
}

fn answer(status: u16, head: &str, body: &str) -> WebhookAnswer {
    WebhookAnswer::Status(status, head.to_owned(), body.to_owned())
}

/// Of the rows in the requests that got a 2xx.
fn ids(requests: &[WebhookRequest]) -> Vec<u32> {
    let messages = requests.iter().filter(|it| it.is_accepted).flat_map(WebhookRequest::messages);
    let rows = messages.flat_map(|message| message["data"].as_array().cloned().unwrap_or_default());
    rows.map(|row| row["id"].as_str().unwrap().parse().unwrap()).collect()
}

#[tokio::test]
async fn requests_are_signed_ordered_and_bounded() {
    let authority = Authority::new("ours");
    let webhook = Webhook::secured(authority.issue("127.0.0.1")).await;
    let mut stage = Stage::new(TABLE).await;
    stage.canal.write("ours.pem", authority.pem());
    let url = webhook.url().replace("//", "//us%40er@") + "?token=a%20b";
    let untrusting = sink(&url)
        + "password = '5%25'\nheaders = { X-Team = 'shop' }\nsecret = 'whsec_a2V5'\nmax_request_bytes = '2KiB'\n";
    stage.check(&untrusting).await.error("invalid peer certificate");
    let sink = untrusting + "tls.ca = 'ours.pem'\n";
    stage.check(&sink).await.fine("nothing was posted");
    stage.start(&sink).await;
    assert!(webhook.take().is_empty(), "there is no snapshot");

    // A rate limit that lets less through than one transaction needs.
    webhook.answer([200, 200, 429].repeat(3));
    stage.apply(&format!("INSERT INTO t SELECT n, REPEAT('é', 100) FROM {} ORDER BY n", numbers(90))).await;
    let requests = webhook.take();
    assert_eq!(ids(&requests), Vec::from_iter(1..=90));
    let key = hmac::Key::new(hmac::HMAC_SHA256, b"key");
    for request @ WebhookRequest { line, headers, body, .. } in &requests {
        assert_eq!(line, "POST /changes?token=a%20b HTTP/1.1");
        assert_eq!(headers["authorization"], format!("Basic {}", BASE64_STANDARD.encode("us@er:5%25")));
        assert_eq!([&headers["content-type"], &headers["x-team"]], ["application/json", "shop"]);
        assert!(body.len() <= 2048 && request.messages().iter().all(|it| it["eventId"].is_string()));
        let signed =
            [format!("{}.{}.", headers["webhook-id"], headers["webhook-timestamp"]).as_bytes(), body]
                .concat();
        assert_eq!(
            headers["webhook-signature"],
            format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(&key, &signed)))
        );
        let age = jiff::Timestamp::now().as_second() - headers["webhook-timestamp"].parse::<i64>().unwrap();
        assert!((0..300).contains(&age));
    }
    for pair in requests.windows(2) {
        assert_eq!(pair[0].headers["webhook-id"] == pair[1].headers["webhook-id"], !pair[0].is_accepted);
    }

    stage.source.run("INSERT INTO t VALUES (91, REPEAT('x', 3000))").await;
    stage.canal.until_stopped(&[r#"{"id":"91"}"#, "the limit is 2048"]).await;
}

#[tokio::test]
async fn what_may_pass_is_retried_and_the_rest_stops_the_sink() {
    let (mut webhook, elsewhere) = (Webhook::start().await, Webhook::start().await);
    let sink = sink(&(webhook.url() + "?token=T0ken1"))
        + "headers = { Authorization = 'Bearer T0ken2' }\ntimeout = '1s'";
    let (mut stage, mut count) = (Stage::running(TABLE, &sink).await, 0);
    let mut insert = || {
        count += 1;
        format!("INSERT INTO t VALUES ({count}, '')")
    };
    for (failure, words) in [
        (answer(500, "", "no\r\ndatabase"), "500 Internal Server Error: no  database"),
        (408.into(), "408 Request Timeout"),
        (answer(429, "Retry-After: soon\r\n", &"x".repeat(1 << 20)), "429 Too Many Requests: xxx"),
        (WebhookAnswer::HangUp(""), "connection closed"),
        (WebhookAnswer::HangUp("HTTP/1.1 20"), "connection closed"),
        (WebhookAnswer::HangUp("220 ready\r\n"), "invalid HTTP"),
        (WebhookAnswer::Silence, "confirmed nothing for 1s"),
    ] {
        webhook.answer([failure, 204.into()]);
        stage.apply(&insert()).await;
        stage.canal.logged(words).await;
    }
    webhook.kill().await;
    stage.source.run(&insert()).await;
    stage.canal.until_error("reconnecting", &["has not answered"]).await;
    webhook.resume().await;
    stage.settle().await;

    let location = format!("Location: {}\r\n", elsewhere.url());
    for (refusal, words) in [
        (answer(307, &location, ""), "redirects are not followed"),
        (answer(400, "Retry-After: 600\r\n", "no such field"), "400 Bad Request: no such field"),
        (answer(401, "", "T0ken2 has expired"), "<hidden> has expired"),
        (answer(404, "", "Cannot POST /changes?token=T0ken1"), "Cannot POST <hidden>?<hidden>"),
        (413.into(), "lower max_request_bytes"),
    ] {
        webhook.answer([refusal]);
        stage.source.run(&insert()).await;
        stage.canal.until_stopped(&[words]).await;
        stage.retry().await;
    }
    assert_eq!(ids(&webhook.take()), Vec::from_iter(1..=13));
    assert!(elsewhere.take().is_empty() && !stage.canal.log().contains("T0ken"));

    // The pause is longer than the timeout.
    webhook.answer([answer(503, "Retry-After: 2\r\n", "")]);
    stage.apply(&insert()).await;
    stage.canal.logged("it asks for a pause of 2s").await;
    let [refused, taken] = <[_; 2]>::try_from(webhook.take()).unwrap();
    assert!(taken.time - refused.time >= Duration::from_secs(2) && taken.body == refused.body);

    // Its status has confirmed it, although its body breaks off.
    webhook.answer([WebhookAnswer::HangUp("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok")]);
    stage.apply(&insert()).await;
    assert_eq!(webhook.take().len(), 1);
}

#[tokio::test]
async fn debeziums_messages_have_ids_and_no_tombstones() {
    let webhook = Webhook::start().await;
    let sink = sink(&webhook.url()) + "format = 'debezium'\nsnapshot = 'initial'";
    Stage::running(TABLE, &sink).await.apply("DELETE FROM t").await;
    let messages: Vec<Value> = webhook.take().iter().flat_map(WebhookRequest::messages).collect();
    assert_eq!(Vec::from_iter(messages.iter().map(|it| it["op"].clone())), ["r", "d"]);
    assert!(messages[0]["eventId"].is_string() && messages[0]["eventId"] != messages[1]["eventId"]);
}
