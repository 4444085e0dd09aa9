//! What the manager makes of the texts that it is given: errors, warnings and masks.

use canal_harness::Database;
use serde_json::{Value, json};

use crate::manager::Manager;
use crate::{CLUSTER_TEXT, assert_has, instance_text};

const SHIPPED: [&str; 2] = [
    include_str!("../../../instance-manager/tests/data/shipped/canal.properties"),
    include_str!("../../../instance-manager/tests/data/shipped/example/instance.properties"),
];

/// The line and the key of the error for which `text` is refused.
async fn fault(manager: &Manager, path: &str, text: &str) -> Value {
    let (status, answer) = manager.call("PUT", path, json!({ "content": text })).await;
    assert_eq!((status, &answer["problem"]["origin"]), (422, &json!(path)), "{text}: {answer}");
    json!([answer["problem"]["line"], answer["problem"]["key"]])
}

fn warned_lines(saved: &Value) -> Value {
    saved["warnings"].as_array().unwrap().iter().map(|warning| warning["line"].clone()).collect()
}

#[tokio::test]
async fn a_bad_text_is_refused_with_its_line_and_a_doubtful_one_gets_warnings() {
    let manager = Manager::running().await;
    for (key, value) in [("canal.instance.gtidon", "maybe"), ("canal.instance.filter.regex", "shop(")] {
        let text = instance_text(3306, &format!("{key}={value}"));
        assert_eq!(fault(&manager, "instances/a", &text).await, json!([4, key]));
        assert_eq!(fault(&manager, "clusters/a", &format!("\n{key}={value}")).await, json!([2, key]));
    }
    assert_eq!(fault(&manager, "clusters/a", "canal.port=70000").await, json!([1, "canal.port"]));
    let misspelt = instance_text(3306, "").replace("address", "adress");
    assert_eq!(
        fault(&manager, "instances/a", &misspelt).await,
        json!([null, "canal.instance.master.address"])
    );

    let shared = format!("{CLUSTER_TEXT}canal.instance.dbUsername=shared");
    manager.create("clusters/c", json!({ "content": shared })).await;
    let text = instance_text(3306, "canal.instance.gtidn=true");
    let saved = manager.create("instances/a", json!({ "content": text, "cluster": "c" })).await;
    assert_eq!(warned_lines(&saved), json!([2, 4]));
    assert_has(&saved["warnings"][0]["message"], "clusters/c sets this too and wins");
    assert_has(&saved["warnings"][1]["message"], "nearest known one is canal.instance.gtidon");

    manager.create("clusters/shipped", json!({ "content": SHIPPED[0] })).await;
    manager.create("instances/example", json!({ "content": SHIPPED[1], "cluster": "shipped" })).await;
    assert_eq!(manager.served("example").await, SHIPPED[1]);
}

#[tokio::test]
async fn a_server_text_cannot_break_an_instance_that_runs_under_it() {
    let manager = Manager::running().await;
    manager.create("clusters/c", json!({ "content": "canal.instance.gtidon=true" })).await;
    manager.create("nodes/n", json!({ "ip": "10.0.0.1", "admin_port": 11110, "cluster": "c" })).await;
    let text = instance_text(3306, "canal.instance.master.gtid=0-1-5");
    manager.create("instances/a", json!({ "content": text, "node": "n" })).await;

    let (emptied, moved) =
        (json!({ "version": 1, "content": "#" }), json!({ "version": 1, "cluster": null }));
    assert_has(manager.refusal(422, "PATCH", "clusters/c", emptied).await, "instances/a:4");
    assert_has(manager.refusal(422, "PATCH", "nodes/n", moved).await, "instances/a:4");

    manager.edit("instances/a", json!({ "enabled": false })).await;
    manager.edit("clusters/c", json!({ "content": "#" })).await;
    manager.refusal(422, "PATCH", "instances/a", json!({ "version": 2, "enabled": true })).await;
    assert_eq!(warned_lines(&manager.edit("instances/a", json!({ "node": null })).await), json!([4]));
}

#[tokio::test]
async fn what_only_a_node_knows_is_neither_read_here_nor_refused() {
    let mut manager = Manager::new();
    // The parser would refuse each of these, if it saw them.
    manager.process.write("two-lines", "a\nb");
    let (mut command, file) = (manager.command(), manager.process.conf().join("two-lines"));
    command.env("FILTER", "(").env("canal.instance.gtidon", "maybe");
    manager.process.start_with(command).await;

    let from_file = format!("dbPasswordFile={}\ndbUsername=u\nmaster.address=db:3306", file.display());
    let cases = [
        (&*from_file, json!([])),
        (
            "dbPasswordFile=/nowhere\nenableDruid=true\npwdPublicKey=k\ndbUsername=u\nmaster.address=db:1",
            json!([]),
        ),
        ("master.address=${HOST}:${PORT}\ndbUsername=${USER:}\nfilter.regex=${FILTER}", json!([1, 2, 3])),
        ("master1.address=${A}\nmaster2.address=${B}\ndbUsername=u", json!([1, 2])),
        ("gtidon=${G}\nmaster.gtid=0-1-5\ndbUsername=u\nmaster.address=db:1", json!([1])),
        ("master.journal.name=${F}\nmaster.position=4\ndbUsername=u\nmaster.address=db:1", json!([1])),
        ("dbPassword=${P}\nenableDruid=true\npwdPublicKey=k\ndbUsername=u\nmaster.address=db:1", json!([1])),
        ("filter.regex=.*", json!([null, null])),
    ];
    for (number, (keys, lines)) in cases.into_iter().enumerate() {
        let text: String = keys.lines().map(|line| format!("canal.instance.{line}\n")).collect();
        let saved = manager.create(&format!("instances/{number}"), json!({ "content": text })).await;
        assert_eq!(warned_lines(&saved), lines, "{saved}");
    }
    let chain = "host=${HOST}\ncanal.instance.master.address=\\\n  ${host}\ncanal.instance.dbUsername=u\n";
    assert_eq!(
        warned_lines(&manager.create("instances/chain", json!({ "content": chain })).await),
        json!([1, 2])
    );
    for password in ["password=${P}", "passwd=${H}", "passwordFile=/nowhere"] {
        let text = format!("canal.port=${{PORT}}\ncanal.user=u\ncanal.{password}");
        manager.create("clusters/c", json!({ "content": text })).await;
        manager.delete("clusters/c").await;
    }

    // The rest of such a text is still checked, and so is a default.
    for value in ["maybe", "${G:maybe}"] {
        let text = format!("{chain}canal.instance.gtidon={value}");
        assert_eq!(fault(&manager, "instances/a", &text).await, json!([5, "canal.instance.gtidon"]));
    }
}

#[tokio::test]
async fn a_stored_password_reaches_only_nodes() {
    let manager = Manager::running().await;
    let (path, text) = ("instances/a", instance_text(3306, "#canal.instance.dbPassword=former\n"));
    let mut answers = vec![manager.create(path, json!({ "content": text })).await];
    let shown = answers[0]["content"].as_str().unwrap().to_owned();

    answers.push(manager.edit(path, json!({ "content": shown })).await);
    assert_eq!(answers[1]["version"], 1);
    answers.push(manager.edit(path, json!({ "content": shown.replace("3306", "3307") })).await);
    assert_eq!(manager.served("a").await, text.replace("3306", "3307"));

    // The parser's warning about this filter would quote it.
    let quoting = shown.clone() + "canal.instance.filter.regex=a, ${canal.instance.dbPassword}";
    answers.push(manager.edit(path, json!({ "content": quoting })).await);
    let moved = json!({ "version": 3, "content": shown.replace("dbPassword", "defaultDatabaseName") });
    assert_has(manager.refusal(422, "PATCH", path, moved).await, "no stored password");
    assert_has(manager.refusal(422, "PUT", "instances/copy", json!({ "content": shown })).await, "copy:3");

    answers.push(manager.edit(path, json!({ "content": shown.replacen("********", "renewed", 1) })).await);
    assert_eq!(manager.served("a").await, text.replace(Database::PASSWORD, "renewed"));
    answers.push(manager.edit(path, json!({ "rollback_to": 1 })).await);
    assert_eq!(manager.served("a").await, text);

    answers.push(manager.create("clusters/c", json!({ "content": "canal.password=renewed" })).await);
    for path in ["instances", path, "instances/a?version=4", "instances/a/versions", "clusters/c"] {
        answers.push(manager.get(path).await);
    }
    let seen = json!(answers).to_string() + &manager.process.log();
    for secret in [Database::PASSWORD, "former", "renewed", crate::PASSWORD] {
        assert!(!seen.contains(secret), "{secret} is in {seen}");
    }
}

#[tokio::test]
async fn a_target_is_checked_and_its_password_is_hidden() {
    let manager = Manager::running().await;
    let text = |keys: &str| {
        let lines = keys.lines().map(|line| format!("canal.sink.copy.target.{line}\n"));
        instance_text(3306, &format!("canal.sink.copy.serverMode=postgres\n{}", lines.collect::<String>()))
    };
    for (number, (keys, lines)) in [
        ("url=postgres://w:hush@db/reports", json!([])),
        ("url=postgres://w@db\npassword=hush", json!([])),
        ("url=postgres://w:${P}@db\nroutes=[{ from = '.*', to = '${TO}' }]", json!([5, 6])),
        ("url=${URL}\npasswordFile=/nowhere", json!([5])),
    ]
    .into_iter()
    .enumerate()
    {
        let saved = manager.create(&format!("instances/{number}"), json!({ "content": text(keys) })).await;
        assert_eq!(warned_lines(&saved), lines, "{saved}");
        assert!(!saved.to_string().contains("hush"), "{saved}");
    }
    let misspelt = text("url=postgres://w@db\nroutes=[{ form = '.*' }]");
    assert_eq!(fault(&manager, "instances/a", &misspelt).await, json!([6, "canal.sink.copy.target.routes"]));

    for (number, (kind, keys)) in [
        ("http", "url=https://h/hush\nheaders={ Authorization = 'hush' }\nsecret=hush"),
        ("HTTP", "url=https://h/hush?token=${TOKEN}\nsecretFile=/nowhere"),
        ("opensearch", "url=${URL}\napiKey=hush"),
        ("elasticsearch", "url=${URL}\npassword=hush"),
        ("redis", "url=redis://:hush@${HOST}"),
    ]
    .into_iter()
    .enumerate()
    {
        let (path, content) = (format!("instances/store{number}"), text(keys).replace("postgres", kind));
        let saved = manager.create(&path, json!({ "content": content })).await;
        assert!(!saved.to_string().contains("hush"), "{saved}");
        let shown = manager.get(&path).await["content"].as_str().unwrap().to_owned();
        assert!(shown.contains("********") && !shown.contains("hush"), "{shown}");
        manager.edit(&path, json!({ "content": shown + "# Edited\n" })).await;
    }
}
