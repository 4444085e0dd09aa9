//! What a server's API says when it refuses.

use std::fs;
use std::path::Path;

use canal_harness::{Canal, ZooKeeper, eventually, http, source_toml};
use serde_json::Value;

use crate::{assert_has, mute_source};

async fn refusal(canal: &Canal, route: &str, body: &'static str) -> (u16, String) {
    let (method, path) = route.split_once(' ').unwrap();
    let url = format!("http://127.0.0.1:{}/api/v1/{path}", canal.http_port);
    let mut request = http().request(method.parse().unwrap(), url).body(body);
    if !body.is_empty() {
        request = request.header("content-type", "application/json");
    }
    let reply = request.send().await.unwrap();
    (reply.status().as_u16(), reply.json::<Value>().await.unwrap()["error"].as_str().unwrap().to_owned())
}

#[tokio::test]
async fn each_refusal_is_worded_for_a_person() {
    let canal = Canal::with_instance(&source_toml(mute_source().await)).await;
    let position = "PUT instances/example/position";
    for (route, body, status, words) in [
        ("GET instance", "", 404, "nothing is at the address /api/v1/instance; check"),
        ("GET instances/absent", "", 404, "absent does not run on this server; check the name"),
        ("POST instances", "", 405, "this address takes another HTTP method"),
        ("DELETE instances/example/subscriptions/x", "", 400, "a name or a client id in the address"),
        (
            "GET instances/example/schema?time=noon",
            "",
            400,
            "a parameter in the address is wrong: time: expected a",
        ),
        (position, "", 415, "send the request as JSON"),
        (position, "{", 400, "the request is not valid JSON"),
        (position, r#"{"tmie":1}"#, 422, "a field of the request is wrong: tmie"),
        (
            position,
            r#"{"time":-1}"#,
            422,
            "a field of the request is wrong: time: invalid value: integer `-1`, expected a",
        ),
    ] {
        let (answered, message) = refusal(&canal, route, body).await;
        assert!(answered == status && message.starts_with(words), "{route} {body}: {answered} {message}");
    }
    let page =
        http().get(format!("http://127.0.0.1:{}/console", canal.http_port)).header("accept", "text/html");
    assert_has(page.send().await.unwrap().text().await.unwrap(), "The console is at /");
}

#[tokio::test]
async fn a_release_with_no_standby_is_no_success() {
    let (zookeeper, mut canal) = (ZooKeeper::start().await, Canal::new());
    canal.write_main(&format!(
        "zookeeper.servers = ['{}']\ncluster.takeover_delay = '100ms'",
        zookeeper.address()
    ));
    canal.write("example/instance.toml", source_toml(mute_source().await));
    canal.start().await;
    let runs = async || canal.api("instances/example").await["state"] == "running";
    eventually("the election", async || runs().await.then_some(())).await;
    let (status, message) = refusal(&canal, "POST instances/example/release", "").await;
    assert_eq!(status, 409);
    assert_has(message, "no standby has taken example over, so it runs here again");
    assert!(runs().await);
}

/// The Rust files under `folder`, with their strings as they are at run time.
fn source_code(folder: &Path) -> String {
    let text = |path: &Path| match path.is_dir() {
        true => source_code(path),
        false => fs::read_to_string(path).unwrap().split("\\\n").map(str::trim_start).collect(),
    };
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.map(|entry| text(&entry.unwrap().path()).replace("\\\"", "\"")).collect()
}

#[test]
fn each_translated_clause_is_still_in_the_source_code() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let crates = fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path());
    let code: String =
        crates.filter(|it| !it.ends_with("harness")).map(|it| source_code(&it.join("src"))).collect();
    let script =
        |path| fs::read_to_string(root.join(format!("console/web/{path}/chinese-messages.js"))).unwrap();
    let own = script("common").split_once("\n};").unwrap().0.to_owned() + &script("manager");
    let clauses: Vec<_> =
        own.lines().filter_map(|line| Some(line.strip_prefix("  \"")?.split_once("\":")?.0)).collect();
    assert!(clauses.len() > 100);
    let is_reworded =
        |clause: &&&str| clause.split(['{', '}']).step_by(2).any(|words| !code.contains(words.trim()));
    assert_eq!(clauses.iter().filter(is_reworded).collect::<Vec<_>>(), [] as [&&str; 0]);
}
