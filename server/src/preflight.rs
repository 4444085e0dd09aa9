//! Internal to canal: tries all that an instance depends on, side by side, and changes none of it.

use std::time::Duration;

use canal_cluster::{Ensemble, Session, tree};
use canal_meta::{Cursor, State};
use canal_model::{Address, FilterSettings};
use canal_schema::Catalog;
pub use canal_source::preflight::{Concern, Finding, Level, Step, counted};
use canal_source::preflight::{Demands, Saved};
use canal_source::{Dumps, Pool, Start, StreamSettings};
use canal_targets::Job;
use futures::future::join_all;
use futures::{StreamExt, stream};

use crate::align::align;
use crate::earlier_run::{self, EarlierRun};
use crate::{Error, InstanceSettings, Storage, TargetSettings, audit, instance, pools};

/// The members of a group, and the nodes of a pool, that are tried at a time.
const AT_ONCE: usize = 8;

/// What was tried. A source is given by its index.
#[derive(Clone, Debug)]
pub enum Subject {
    Instance,
    Storage,
    Rules,
    Pool(usize),
    Node { source: usize, name: String, address: Address },
    Sink(String),
}

/// Whether a storage that servers share can be used. `None` for any other.
pub async fn shared(place: &Storage, timeout: Duration) -> Option<Finding> {
    match place {
        Storage::ZooKeeper(ensemble) => Some(zookeeper(ensemble, timeout).await),
        Storage::MySql(database) => Some(canal_cluster_mysql::examine(database, timeout).await),
        Storage::Memory | Storage::Files(_) => None,
    }
}

/// Whether `ensemble` answers, and lets Canal's tree be read.
async fn zookeeper(ensemble: &Ensemble, timeout: Duration) -> Finding {
    match Session::shared(ensemble).read_once(timeout, async |it| it.children(tree::ROOT).await).await {
        Ok(Ok(_)) => Finding::fine(format_args!("ZooKeeper at {ensemble} answers")),
        Ok(Err(error @ canal_cluster::Error::Forbidden(_))) => Finding::error(Concern::Password, error),
        Ok(Err(error)) => Finding::error(Concern::Address, error)
            .remedy("look at ZooKeeper's log and at the network to it, and check again"),
        Err(cause) => {
            Finding::error(Concern::Address, cause).remedy("correct the address, or start ZooKeeper")
        }
    }
}

/// `timeout` is how long any server may stay silent.
pub async fn instance(
    name: &str,
    settings: &InstanceSettings,
    timeout: Duration,
) -> Vec<(Subject, Vec<Finding>)> {
    if let Err(error) = instance::check(settings) {
        return vec![(Subject::Instance, vec![Finding::error(Concern::Address, error)])];
    }
    let sinks =
        join_all(settings.sinks.iter().filter(|sink| sink.broker.target().is_none()).map(async |sink| {
            let findings = canal_connector::preflight::examine(&sink.broker, &sink.routing, timeout).await;
            (Subject::Sink(sink.name.clone()), findings)
        }));
    let sources = async {
        let state = saved_state(name, settings, timeout).await;
        let members =
            (0..settings.sources.len()).map(|index| source(settings, index, state.as_ref().ok(), timeout));
        let (found, catalogs): (Vec<_>, Vec<_>) = stream::iter(members).buffered(AT_ONCE).unzip().await;
        let mut found = found.concat();
        // A rule may be meant for a table of any member.
        let catalogs = catalogs.into_iter().collect::<Option<Vec<_>>>();
        if let Some(catalogs) = &catalogs {
            let consumers: Vec<_> = filters(settings).into_iter().map(|(_, filter)| filter).collect();
            let findings = audit::rules(settings, &consumers, catalogs);
            found.extend((!findings.is_empty()).then_some((Subject::Rules, findings)));
        }
        found.extend(state.err().map(|finding| (Subject::Storage, vec![finding])));
        found.extend(targets(name, settings, catalogs.unwrap_or_default(), timeout).await);
        found
    };
    let (sources, sinks) = tokio::join!(sources, sinks);
    sources.into_iter().chain(sinks).collect()
}

/// `catalogs` has the tables of each source, or is empty.
async fn targets(
    name: &str,
    settings: &InstanceSettings,
    catalogs: Vec<Catalog>,
    timeout: Duration,
) -> Vec<(Subject, Vec<Finding>)> {
    let sources: Vec<_> = settings.sources.iter().map(|it| it.node.address.clone()).zip(catalogs).collect();
    let jobs = settings.sinks.iter().filter_map(|sink| Job::new(name, sink, settings.filter_of(sink)));
    let examine = async |mut job: Job| {
        job.timeout = timeout;
        // The SELECTs of documents are tried at the source.
        if !job.target.elasticsearch.documents.is_empty() && !sources.is_empty() {
            let (filter, values, snapshot) =
                (job.filter.clone(), settings.values.clone(), settings.snapshot.clone());
            let source = listed_pool(settings, 0, timeout).await;
            job.streams.push(StreamSettings { source, filter, values, snapshot, dumps: Dumps::default() });
        }
        (Subject::Sink(job.sink.clone()), canal_targets::preflight::examine(job, &sources).await)
    };
    join_all(jobs.map(examine)).await
}

async fn saved_state(name: &str, settings: &InstanceSettings, timeout: Duration) -> Result<State, Finding> {
    // Held until the cursors are read, so that one session serves.
    let mut _session = None;
    if let Storage::ZooKeeper(ensemble) = &settings.storage.place {
        _session = Some(Session::shared(ensemble));
    }
    if let Some(finding) =
        shared(&settings.storage.place, timeout).await.filter(|it| it.level == Level::Error)
    {
        return Err(finding);
    }
    let (name, storage) = (name.to_owned(), settings.storage.clone());
    let begins_at_end = settings.sources.iter().any(|source| source.node.start == Start::End);
    let read = tokio::task::spawn_blocking(move || {
        let (store, state) = storage.place.peek(&name)?;
        if state.has_cursor() {
            return Ok(state);
        }
        match earlier_run::find(&name, &storage, &store, None)? {
            EarlierRun::Found(found, ..) => Ok(found),
            EarlierRun::Lost(reason) if begins_at_end => Err(Error::invalid(reason)),
            _ => Ok(state),
        }
    });
    let state = read.await.map_err(|error| Finding::error(Concern::Storage, error))?;
    state.map_err(|error| Finding::error(Concern::Storage, error))
}

async fn listed_pool(settings: &InstanceSettings, index: usize, timeout: Duration) -> Pool {
    let mut source = settings.sources[index].clone();
    source.timeout = timeout;
    let pool = Pool::new(source);
    pools::list_once(&pool).await;
    pool
}

/// Also gives the tables of the first node that has shown them.
async fn source(
    settings: &InstanceSettings,
    index: usize,
    state: Option<&State>,
    timeout: Duration,
) -> (Vec<(Subject, Vec<Finding>)>, Option<Catalog>) {
    let pool = listed_pool(settings, index, timeout).await;
    let problem = || pool.problem().map(|problem| Finding::error(Concern::Address, problem));
    let problem =
        pool.lack_of_nodes().await.or_else(problem).map(|finding| (Subject::Pool(index), vec![finding]));

    let (filters, cursors) = (filters(settings), state.map(|state| cursors(state, settings, index)));
    let demands =
        Demands { filters: &filters, cursors: cursors.as_deref(), is_member: settings.sources.len() > 1 };
    let nodes = stream::iter(pool.candidates()).map(async |node| {
        let ((findings, catalog), address) =
            (node.examine(&demands).await, node.settings.node.address.clone());
        ((Subject::Node { source: index, name: node.name, address }, findings), catalog)
    });
    let (nodes, catalogs): (Vec<_>, Vec<_>) = nodes.buffered(AT_ONCE).unzip().await;
    (problem.into_iter().chain(nodes).collect(), catalogs.into_iter().flatten().next())
}

fn filters(settings: &InstanceSettings) -> Vec<(Option<String>, FilterSettings)> {
    let has_documents = |target: &TargetSettings| !target.elasticsearch.documents.is_empty();
    let own = settings.sinks.iter();
    let own = own.filter(|sink| !sink.tables.is_empty() || sink.broker.target().is_some_and(has_documents));
    let own = own.map(|sink| (Some(sink.name.clone()), settings.filter_of(sink)));
    [(None, settings.filter.clone())].into_iter().chain(own).collect()
}

/// Everyone's cursor in the source at `index`.
fn cursors(state: &State, settings: &InstanceSettings, index: usize) -> Vec<(Option<i16>, Saved)> {
    let subscribed = state.subscriptions.iter().map(|(id, subscription)| (Some(*id), &subscription.cursors));
    let origin = state.subscriptions.is_empty().then_some((None, &state.origin));
    let saved =
        |(id, cursors): (_, &Vec<_>)| match align(cursors.clone(), &settings.sources).swap_remove(index) {
            Cursor::Unset => None,
            Cursor::Foreign { cursor, .. } => Some((id, Saved::Foreign(cursor))),
            Cursor::Exact(checkpoint) => Some((id, Saved::Exact(checkpoint))),
        };
    subscribed.chain(origin).filter_map(saved).collect()
}
