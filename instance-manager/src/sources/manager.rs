//! One manager, polled in the background, so that a slow one holds up nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use canal_server::check_destination;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::polling::{Caller, Reply};
use crate::ManagerSettings;
use crate::config::MAX_DESTINATIONS;

const CALLS_AT_ONCE: usize = 8;

/// What to ask a manager for.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Questions {
    /// The server's text, if this is the server's own manager.
    pub(super) server: Option<ManagerSettings>,
    pub(super) list: bool,
    /// Instances besides those on the list.
    pub(super) instances: BTreeSet<String>,
    pub(super) interval: Duration,
}

/// The newest answer to each question. A failed call changes only `failure`.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Answers {
    /// The questions of the last round, whether or not it got through.
    pub(super) asked: Option<Questions>,
    pub(super) server: Option<String>,
    pub(super) list: Option<Vec<String>>,
    /// `None` for an instance that the manager does not know.
    pub(super) instances: BTreeMap<String, Option<String>>,
    pub(super) failure: Option<String>,
    /// How often a round had been urged when the last one began.
    urges: u64,
}

/// Dropping it ends the polling.
pub(super) struct Manager {
    questions: watch::Sender<Questions>,
    urges: watch::Sender<u64>,
    answers: watch::Receiver<Arc<Answers>>,
    _task: AbortOnDropHandle<()>,
}

impl Manager {
    pub(super) fn poll(caller: Caller, address: String, questions: Questions, changed: Arc<Notify>) -> Self {
        let (questions, mut asked) = watch::channel(questions);
        let (urges, mut urged) = watch::channel(0);
        let (publisher, answers) = watch::channel(Arc::new(Answers::default()));
        let task = tokio::spawn(async move {
            loop {
                let (questions, mut answers) =
                    (asked.borrow_and_update().clone(), Answers::clone(&publisher.borrow()));
                answers.urges = *urged.borrow_and_update();
                answers.failure = ask(&caller, &address, &questions, &mut answers).await.err();
                let interval = answers.asked.insert(questions).interval;
                if answers != **publisher.borrow() {
                    publisher.send_replace(Arc::new(answers));
                    changed.notify_one();
                }
                tokio::select! {
                    () = tokio::time::sleep(interval) => {}
                    _ = asked.changed() => {}
                    _ = urged.changed() => {}
                }
            }
        });
        Self { questions, urges, answers, _task: AbortOnDropHandle::new(task) }
    }

    pub(super) fn ask(&self, questions: Questions) {
        self.questions.send_if_modified(|old| std::mem::replace(old, questions) != *old);
    }

    pub(super) fn answers(&self) -> Arc<Answers> {
        self.answers.borrow().clone()
    }

    /// Returns after a round that began after this call.
    pub(super) async fn poll_now(&self) {
        self.urges.send_modify(|urges| *urges += 1);
        let urges = *self.urges.borrow();
        let _ = self.answers.clone().wait_for(|answers| answers.urges >= urges).await;
    }

    /// Returns once the present questions have been put.
    pub(super) async fn answered(&self) {
        let questions = Some(self.questions.borrow().clone());
        let _ = self.answers.clone().wait_for(|answers| answers.asked == questions).await;
    }
}

pub(super) async fn ask(
    caller: &Caller,
    address: &str,
    questions: &Questions,
    answers: &mut Answers,
) -> Result<(), String> {
    let unknown_node =
        || format!("it does not know the node {}; add that there, or turn on registration", caller.node());
    ask_for_server(caller, questions, answers).await?;
    // The list is asked for all the same, since a manager that has deleted this node answers with an empty one.
    let mut complaint = (questions.server.is_some() && answers.server.is_none()).then(unknown_node);
    if questions.list {
        match caller.list(address).await? {
            Reply::Text(text) => {
                let (list, odd) = parse_list(&text)?;
                if answers.list.as_ref() != Some(&list) {
                    // This node may have joined a cluster just now, whose instances must not run under the old text.
                    ask_for_server(caller, questions, answers).await?;
                }
                answers.list = Some(list);
                complaint = complaint.or(odd);
            }
            Reply::Unchanged => {}
            Reply::Unknown => complaint = Some(unknown_node()),
            Reply::Refused(cause) => return Err(cause),
        }
    }
    let listed = answers.list.iter().flatten().filter(|_| questions.list);
    let names: BTreeSet<_> = listed.chain(&questions.instances).cloned().collect();
    answers.instances.retain(|name, _| names.contains(name));
    let calls: Vec<_> = names
        .into_iter()
        .map(|name| {
            let known = answers.instances.get(&name).cloned().flatten();
            async move { caller.instance(address, &name, known.as_deref()).await.map(|reply| (name, reply)) }
        })
        .collect();
    let mut replies = futures::stream::iter(calls).buffered(CALLS_AT_ONCE);
    while let Some((name, reply)) = replies.try_next().await? {
        match reply {
            Reply::Text(text) => drop(answers.instances.insert(name, Some(text))),
            Reply::Unknown => drop(answers.instances.insert(name, None)),
            Reply::Refused(cause) => complaint = complaint.or(Some(cause)),
            Reply::Unchanged => {}
        }
    }
    complaint.map_or(Ok(()), Err)
}

async fn ask_for_server(caller: &Caller, questions: &Questions, answers: &mut Answers) -> Result<(), String> {
    let Some(manager) = &questions.server else { return Ok(()) };
    match caller.server(manager, answers.server.as_deref()).await? {
        Reply::Text(text) => answers.server = Some(text),
        Reply::Refused(cause) => return Err(cause),
        Reply::Unchanged | Reply::Unknown => {}
    }
    Ok(())
}

/// The names that can be used, and a complaint about the first that cannot.
fn parse_list(text: &str) -> Result<(Vec<String>, Option<String>), String> {
    let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
    if names.clone().count() > MAX_DESTINATIONS {
        return Err(format!("it lists more than {MAX_DESTINATIONS} instances for this node"));
    }
    let complaint = names.clone().find_map(|name| {
        check_destination(name).err().map(|error| {
            format!("its instance {:?} is left out: {error}", name.chars().take(80).collect::<String>())
        })
    });
    Ok((names.filter(|name| check_destination(name).is_ok()).map(str::to_owned).collect(), complaint))
}
