//! The manual's quick start, command by command.

use std::net::{TcpListener, UdpSocket};

use canal_harness::{Canal, Page, canal_program, free_port};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::mute_source;

/// An admin port, and a claim like that of `free_port` to the two above it, which its node is given.
fn three_ports() -> (u16, Vec<UdpSocket>) {
    let claim =
        |port| TcpListener::bind(("127.0.0.1", port)).and_then(|it| UdpSocket::bind(it.local_addr()?)).ok();
    let with_claims = |port| Some((port, vec![claim(port + 1)?, claim(port + 2)?]));
    std::iter::repeat_with(free_port).find_map(with_claims).unwrap()
}

#[tokio::test]
async fn the_quick_start_ends_with_a_running_instance_on_a_node_that_answers() {
    let (mut manager, mut node, home) = (Canal::new(), Canal::new(), tempfile::tempdir().unwrap());
    let (admin_port, _claims) = three_ports();
    node.client_port = admin_port + 1;
    let ports = [(":8089", manager.client_port), (":3306", mute_source().await), (" 11110", admin_port)];
    let path = format!("{}:{}", canal_program().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let blocks = Page::read("docs/manager.md").blocks;
    let mut terminals = blocks.into_iter().filter(|block| block.heading == "Quick start").map(|block| {
        // The server must be the process that is ended.
        let mut script = block.text.replace("\ncanal ", "\nexec canal ");
        for (usual, free) in ports {
            script = script.replace(usual, &format!("{}{free}", &usual[..1]));
        }
        let mut command = Command::new("sh");
        command.args(["-ec", &script]).env_clear().env("PATH", &path).current_dir(&home).kill_on_drop(true);
        command
    });

    manager.start_with(terminals.next().unwrap()).await;
    node.start_with(terminals.next().unwrap()).await;
    let printed = terminals.next().unwrap().output().await.unwrap().stdout;
    let answers: Vec<Value> =
        serde_json::Deserializer::from_slice(&printed).into_iter().map(Result::unwrap).collect();
    let (saved, status, orders) = (&answers[0], &answers[1], &answers[1]["instances"][0]);
    assert_eq!(json!([saved["warnings"], status["errors"]]), json!([[], []]), "{answers:?}");
    assert_eq!(json!([orders["name"], orders["state"]]), json!(["orders", "running"]));
    node.connect("orders", 1001).await;
}
