//! What other programs read: the JSON log, and completion scripts.

use canal_harness::{Canal, canal_program, free_port, source_toml};
use serde_json::Value;
use tokio::process::Command;

fn objects(log: &str) -> Vec<Value> {
    log.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
        .collect()
}

#[tokio::test]
async fn each_line_of_the_json_log_is_an_object() {
    let (mut canal, name) = (Canal::new(), "订单 \"a\"");
    canal.write(format!("{name}/instance.toml"), source_toml(free_port()));
    canal.write_main("\"two\\nlines\" = 1");
    let run = |canal: &Canal, format: &str| {
        let mut command = canal.command(&["run"]);
        command.env("CANAL_LOG_FORMAT", format).env("CANAL_LOG", "info");
        command
    };
    canal.start_with(run(&canal, " JSON")).await;
    let second = run(&canal, "json").env("CANAL_LOG", "off").output().await.unwrap();
    assert!(canal.terminate().await.success());

    let lines = objects(&canal.log());
    assert!(lines.iter().all(|line| line["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok()));
    let saying = |text: &str| lines.iter().find(|it| it["message"].as_str().unwrap().contains(text)).unwrap();
    let (refused, open) = (saying("refused"), saying("the client port is open"));
    assert_eq!((&refused["level"], &refused["destination"]), (&"WARN".into(), &name.into()));
    assert_eq!((&open["level"], &open["destination"]), (&"INFO".into(), &Value::Null));
    assert_eq!(saying("lines")["level"], "WARN");

    let [last_words] = &objects(&String::from_utf8(second.stderr).unwrap())[..] else {
        panic!("not one line")
    };
    assert!(last_words["level"] == "ERROR" && last_words["message"].to_string().contains("cannot open"));

    let refusal = run(&canal, "yaml").output().await.unwrap();
    assert!(!refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains("text or json"));
}

#[tokio::test]
async fn bash_completes_commands_and_options() {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(canal pos) COMP_CWORD=1; _canal canal pos canal; echo "${COMPREPLY[@]}"
        COMP_WORDS=(canal position set --off) COMP_CWORD=3; _canal canal --off set; echo "${COMPREPLY[@]}""#;
    let output = Command::new("bash").args(["-c", script]).arg(canal_program()).output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "position\n--offset\n", "{output:?}");
}
