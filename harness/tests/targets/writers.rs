//! Writes that go on while a test does something else.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use canal_harness::{Canal, Database, http};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;

/// Sessions that each repeat a script at the source, with `#` as the number of the turn.
pub(crate) struct Writers {
    is_over: Arc<AtomicBool>,
    tasks: JoinSet<()>,
}

impl Writers {
    /// Returns once each has had a turn. They rest while the sink owes more than `lead` changes, since it would
    /// never catch up on a busy machine.
    pub(crate) async fn start(
        source: &Database,
        database: &str,
        canal: &Canal,
        scripts: &[&'static str],
        lead: u64,
    ) -> Self {
        let (is_over, mut tasks) = (Arc::new(AtomicBool::new(false)), JoinSet::new());
        let owed = watch::Sender::new(0);
        for &script in scripts {
            let (mut session, mut owed) = (source.session().await, owed.subscribe());
            session.run(&format!("USE {database}; {}", script.replace('#', "0"))).await;
            tasks.spawn(async move {
                for turn in 1.. {
                    if owed.has_changed().is_err() || owed.wait_for(|owed| *owed <= lead).await.is_err() {
                        return;
                    }
                    session.run(&script.replace('#', &turn.to_string())).await;
                }
            });
        }
        let url = format!("http://127.0.0.1:{}/api/v1/instances/example", canal.http_port);
        let (http, has_ended) = (http(), is_over.clone());
        tasks.spawn(async move {
            while !has_ended.load(Relaxed) {
                let status: Value = http.get(&url).send().await.unwrap().json().await.unwrap();
                owed.send_replace(status["subscriptions"][0]["unacknowledged"].as_u64().unwrap());
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        });
        Self { is_over, tasks }
    }

    pub(crate) async fn stop(self) {
        self.is_over.store(true, Relaxed);
        self.tasks.join_all().await;
    }
}
