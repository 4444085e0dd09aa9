//! The files in `monitoring` and `packaging`, against the programs that read them. `scripts/test --deployment` installs
//! those, and runs these tests.

#![cfg_attr(
    not(feature = "deployment"),
    allow(dead_code, reason = "only `scripts/test --deployment` installs the servers")
)]

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use canal_harness::{Authority, Canal, Database, Flavor, Steady, eventually, free_port, http};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::meeting::Meeting;
use crate::scene::{Audit, Scene};

fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// `arguments` are separated by spaces, and `folder` is where it works and logs.
fn program(name: &str, folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(canal_harness::test_home().join("deployment/bin").join(name));
    command.args(arguments.split_whitespace()).current_dir(folder).env("HOME", folder).kill_on_drop(true);
    command
}

fn daemon(name: &str, folder: &Path, arguments: &str) -> Child {
    let log = File::create(folder.join(format!("{name}.log"))).unwrap();
    program(name, folder, arguments).stderr(log).spawn().expect("run scripts/test --deployment")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg_attr(feature = "deployment", tokio::test)]
async fn prometheus_evaluates_every_alert_and_every_query_of_the_dashboard() {
    let (scene, folder, port) =
        (Scene::in_mysql(Flavor::any(), &[]).await, tempfile::tempdir().unwrap(), free_port());
    let steady = Steady::start(&scene.database).await;
    let main = "instance.sink.type = 'discard'\ninstance.snapshot.mode = 'initial'";
    let mut canal = scene.server(main, &["example"]).await;
    let config = json!({
        "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
        "rule_files": [shipped("monitoring/alerts.yml")],
        "scrape_configs": [
            { "job_name": "canal", "static_configs": [{ "targets": [format!("127.0.0.1:{}", canal.http_port)] }] },
        ],
    });
    fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
    let _prometheus = daemon("prometheus", folder.path(), &format!("--web.listen-address=127.0.0.1:{port}"));
    let ask = async |path: &str, query: &str| -> Option<Value> {
        let request = http().get(format!("http://127.0.0.1:{port}/api/v1/{path}")).query(&[("query", query)]);
        let answer: Value = request.send().await.ok()?.json().await.ok()?;
        assert_eq!(answer["status"], "success", "{query}: {answer}");
        Some(answer["data"].clone())
    };

    let dashboard: Value =
        serde_json::from_slice(&fs::read(shipped("monitoring/grafana.json")).unwrap()).unwrap();
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let queries: Vec<_> = targets.map(|target| target["expr"].as_str().unwrap()).collect();
    assert!(queries.len() > 10);
    for query in queries {
        let query = query.replace("$destination", ".*").replace("$__rate_interval", "1m");
        eventually(&query, async || ask("query", &query).await?["result"].get(0).map(drop)).await;
    }

    let raised = async |wanted: &[&str]| {
        eventually(&format!("the alerts {wanted:?}"), async || {
            let answer = ask("rules", "").await?;
            let rules: Vec<_> = items(&answer["groups"][0]["rules"]).collect();
            let names = rules.iter().filter(|rule| rule["state"] != "inactive").map(|rule| &rule["name"]);
            (rules.len() > 5 && rules.iter().all(|rule| rule["health"] == "ok") && names.eq(wanted))
                .then_some(())
        })
        .await;
    };
    raised(&[]).await;
    steady.finish().await;
    canal.write("broken/instance.toml", "source = 1");
    raised(&["CanalWithoutOwner", "CanalInstanceErrors"]).await;
    fs::remove_dir_all(canal.conf().join("broken")).unwrap();
    let mut session = scene.database.session().await;
    let connections = "SELECT id FROM information_schema.processlist WHERE user = 'canal'";
    session.run("ALTER USER canal ACCOUNT LOCK").await;
    for id in scene.meeting.cells(connections).await {
        let _ = session.try_run(&format!("KILL {id}")).await;
    }
    raised(&["CanalReconnecting"]).await;
    canal.kill().await;
    raised(&["CanalDown"]).await;

    session.run("ALTER USER canal ACCOUNT UNLOCK; INSERT INTO steady.t VALUES (0, 0)").await;
    session.rotate_binlog().await;
    let file = session.binlog_end().await.0;
    session.run(&format!("PURGE BINARY LOGS TO '{file}'")).await;
    canal.start().await;
    raised(&["CanalSubscriptionFailed"]).await;
}

#[cfg_attr(feature = "deployment", tokio::test)]
async fn kubernetes_accepts_the_manifest_and_its_variables_run_a_cluster() {
    let (home, [etcd, peers, port]) = (tempfile::tempdir().unwrap(), [(); 3].map(|()| free_port()));
    let (folder, authority) = (home.path(), Authority::new("ca"));
    let ((certificate, key), token) = (authority.issue("localhost"), format!("{:x}", fastrand::u128(..)));
    let tokens = format!("{token},admin,1,system:masters");
    for (name, text) in
        [("ca.pem", authority.pem()), ("cert.pem", certificate), ("key.pem", key), ("tokens", tokens)]
    {
        fs::write(folder.join(name), text).unwrap();
    }
    let (etcd, peers) = (format!("http://127.0.0.1:{etcd}"), format!("http://127.0.0.1:{peers}"));
    let arguments = format!(
        "--listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peers} \
         --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
    );
    let _etcd = daemon("etcd", folder, &arguments);
    let arguments = format!(
        "--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
         --endpoint-reconciler-type=none --tls-cert-file=cert.pem --tls-private-key-file=key.pem --token-auth-file=tokens \
         --service-account-key-file=cert.pem --service-account-signing-key-file=key.pem --service-account-issuer=test \
         --service-cluster-ip-range=10.0.0.0/24"
    );
    let _api = daemon("kube-apiserver", folder, &arguments);
    let kubectl = async |arguments: &str| {
        let access =
            format!("--server=https://localhost:{port} --certificate-authority=ca.pem --token={token}");
        let output =
            program("kubectl", folder, &format!("{access} --warnings-as-errors {arguments}")).output().await;
        let output = output.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    };
    // A pod that the strictest standard would not admit then gets a warning.
    let strict = "label namespace default pod-security.kubernetes.io/warn=restricted";
    eventually("the API server", async || kubectl(strict).await.ok()).await;
    fs::copy(shipped("packaging/kubernetes.yaml"), folder.join("manifest.yaml")).unwrap();
    kubectl("apply --validate=strict -f manifest.yaml").await.unwrap();
    let deployment: Value =
        serde_json::from_str(&kubectl("get deployment canal -o json").await.unwrap()).unwrap();
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);

    // There is no kubelet, so the test plays its part, on the files of the image.
    let scene = Scene::in_mysql(Flavor::any(), &[]).await;
    let secrets = BTreeMap::from([
        ("source-password", Database::PASSWORD),
        ("cluster-password", canal_harness::CLUSTER_PASSWORD),
        ("client-password", "client"),
        ("admin-password", "admin"),
    ]);
    let mut pods = Vec::new();
    for _ in 0..deployment["spec"]["replicas"].as_u64().unwrap() {
        let mut canal = Canal::new();
        canal.write("canal.toml", fs::read(shipped("packaging/canal.toml")).unwrap());
        canal.write("example/instance.toml", fs::read(shipped("conf/example/instance.toml")).unwrap());
        let mut command = canal.command(&["run"]);
        for variable in items(&container["env"]) {
            let (name, from) = (variable["name"].as_str().unwrap(), &variable["valueFrom"]);
            let value = match (name, from["secretKeyRef"]["key"].as_str()) {
                (_, Some(key)) => secrets[key].to_owned(),
                ("CANAL_BIND" | "CANAL_REGISTER_IP", _) => "127.0.0.1".to_owned(),
                ("CANAL_SOURCE_ADDRESS", _) => format!("127.0.0.1:{}", scene.database.port()),
                ("CANAL_CLUSTER_URL", _) => format!("mysql://cluster@127.0.0.1:{}/ha", scene.meeting.port()),
                _ => variable["value"].as_str().unwrap().to_owned(),
            };
            command.env(name, value);
        }
        command.env("CANAL_CLIENT_PORT", canal.client_port.to_string());
        command.env("CANAL_HTTP_PORT", canal.http_port.to_string());
        command.envs(
            ["CANAL_STORAGE_DIR", "CANAL_MANAGER_CACHE_DIR"].map(|name| (name, canal.conf().join("none"))),
        );
        canal.start_with(command).await;
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            assert_eq!(canal.page(container[probe]["httpGet"]["path"].as_str().unwrap()).await.0, 200);
        }
        assert!(!canal.log().contains("unknown"));
        pods.push(canal);
    }
    let builder = canal_client::Client::builder(crate::scene::address(&pods[1]), "example");
    let mut client = builder.login("", "client").connect().await.unwrap();
    client.subscribe("").await.unwrap();
    let steady = Steady::start(&scene.database).await;
    Audit::default().keep_up(&mut client, &steady).await;
    scene.owned_by(&pods[0]).await;
}
