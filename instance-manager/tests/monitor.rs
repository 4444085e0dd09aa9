//! The monitor between a source and an action that the test controls, on a paused clock.
#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use canal_instance_manager::{BoxError, ConfigSource, InstanceAction, InstanceConfig, Monitor};
use canal_server::admin::Order;
use canal_server::{Address, InstanceSettings, SourceSettings, Storage};
use tokio::sync::watch;

/// A port for each destination, where 0 is a broken definition. `None` is a listing that fails.
type Ports = Option<BTreeMap<&'static str, u16>>;

struct Source(watch::Receiver<Ports>);

impl ConfigSource for Source {
    async fn destinations(&mut self) -> Result<Vec<String>, BoxError> {
        Ok(self.0.borrow().as_ref().ok_or("no listing")?.keys().map(ToString::to_string).collect())
    }

    async fn definition(&mut self, destination: &str) -> Result<InstanceConfig, BoxError> {
        let port = Some(self.0.borrow().as_ref().unwrap()[destination])
            .filter(|port| *port != 0)
            .ok_or("bad edit")?;
        let source = SourceSettings::new(Address::new("db", port), "u", "");
        Ok(InstanceConfig::new(InstanceSettings::new(source, Storage::Memory)))
    }

    async fn changed(&mut self) {
        self.0.changed().await.unwrap();
    }
}

#[derive(Clone, Default)]
struct Action {
    calls: Arc<Mutex<Vec<String>>>,
    failing: Arc<Mutex<BTreeSet<String>>>,
}

impl Action {
    async fn call(
        &self,
        what: &str,
        destination: &str,
        config: Option<&InstanceConfig>,
    ) -> Result<(), BoxError> {
        let port =
            config.map(|it| format!(" {}", it.settings.sources[0].node.address.port)).unwrap_or_default();
        self.calls.lock().unwrap().push(format!("{what} {destination}{port}"));
        if destination == "slow" {
            tokio::time::sleep(Duration::from_secs(100)).await;
        }
        if self.failing.lock().unwrap().contains(destination) { Err("refused".into()) } else { Ok(()) }
    }

    /// The calls since the last look, once `seconds` more have passed.
    async fn after(&self, seconds: u64) -> Vec<String> {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        std::mem::take(&mut self.calls.lock().unwrap())
    }
}

impl InstanceAction for Action {
    async fn start(&self, destination: &str, config: &InstanceConfig) -> Result<(), BoxError> {
        self.call("start", destination, Some(config)).await
    }

    async fn reload(&self, destination: &str, config: &InstanceConfig) -> Result<(), BoxError> {
        self.call("reload", destination, Some(config)).await
    }

    async fn stop(&self, destination: &str) -> Result<(), BoxError> {
        self.call("stop", destination, None).await
    }

    fn report(&self, destination: Option<&str>, problems: &[String]) {
        self.calls.lock().unwrap().push(format!("{}: {}", destination.unwrap_or("all"), problems.join("; ")));
    }
}

async fn start(
    ports: &[(&'static str, u16)],
) -> (impl Fn(Option<&[(&'static str, u16)]>) + use<>, Action, Monitor) {
    let (sender, receiver) = watch::channel(Some(ports.iter().copied().collect()));
    let action = Action::default();
    let monitor = Monitor::start(Source(receiver), action.clone()).await;
    assert_eq!(action.after(0).await.len(), ports.len());
    (move |ports| drop(sender.send_replace(ports.map(|it| it.iter().copied().collect()))), action, monitor)
}

#[tokio::test(start_paused = true)]
async fn only_a_valid_difference_is_acted_on() {
    let (define, action, _monitor) = start(&[("a", 1), ("b", 1)]).await;
    define(Some(&[("a", 2), ("b", 1)]));
    assert_eq!(action.after(1).await, ["reload a 2"]);
    define(Some(&[("a", 0), ("b", 1)]));
    assert_eq!(action.after(60).await, ["a: bad edit (it runs on as it was)"]);
    define(None);
    assert_eq!(action.after(60).await, ["all: no listing; the instances run on as they are"]);
    define(Some(&[("a", 2), ("b", 1)]));
    assert_eq!(action.after(1).await, ["all: ", "a: "]);
    define(Some(&[("a", 2)]));
    assert_eq!(action.after(1).await, ["stop b"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_start_is_tried_again_ever_more_slowly() {
    let (define, action, _monitor) = start(&[]).await;
    action.failing.lock().unwrap().insert("a".to_owned());
    define(Some(&[("a", 1)]));
    assert_eq!(action.after(1).await, ["start a 1", "a: cannot start: refused", "start a 1", "start a 1"]);
    assert_eq!(action.after(60).await.len(), 8);
    action.failing.lock().unwrap().clear();
    assert_eq!(action.after(600).await, ["start a 1", "a: "]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_destination_holds_up_no_other_and_ends_in_its_last_state() {
    let (define, action, _monitor) = start(&[("slow", 1), ("quick", 1)]).await;
    define(Some(&[("quick", 1)]));
    assert_eq!(action.after(1).await, ["stop slow"]);
    for port in 2..5 {
        define(Some(&[("slow", port), ("quick", port)]));
        assert_eq!(action.after(1).await, [format!("reload quick {port}")]);
    }
    assert_eq!(action.after(600).await, ["start slow 4"]);
}

#[tokio::test(start_paused = true)]
async fn an_order_holds_until_the_next_order_or_edit() {
    let (define, action, monitor) = start(&[("a", 1)]).await;
    assert!(!monitor.order(Some("unknown"), Order::Start).await);
    assert!(monitor.order(Some("a"), Order::Restart).await && monitor.order(Some("a"), Order::Stop).await);
    define(Some(&[("a", 1)]));
    let held = "a: it is stopped by order; start it to go on";
    assert_eq!(action.after(60).await, ["stop a", "start a 1", "stop a", held]);
    define(Some(&[("a", 2)]));
    assert_eq!(action.after(1).await, ["start a 2", "a: "]);

    assert!(monitor.order(None, Order::Stop).await && !monitor.order(None, Order::Stop).await);
    define(Some(&[("a", 3), ("b", 1)]));
    let [a, b] = ["a", "b"].map(|name| format!("{name}: the server is stopped by order; start it to go on"));
    assert_eq!(action.after(60).await, ["stop a", &a, &b]);
    assert!(monitor.order(None, Order::Start).await);
    assert_eq!(
        BTreeSet::from_iter(action.after(1).await),
        ["start a 3", "start b 1", "a: ", "b: "].map(String::from).into()
    );
}
