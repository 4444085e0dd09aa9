//! A task for each partition, which sends its records in order and counts their confirmations.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};

use futures::future::{BoxFuture, try_join_all};
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::{Confirmation, Error, Record, Result};

/// Temporary tables can have ever new names, and so ever new topics.
const MAX_LANES: usize = 32_768;

/// The way to one partition.
pub(crate) trait Lane: Send + 'static {
    /// The most flights that may be unconfirmed.
    const WINDOW: usize;
    /// Whether one flight may have records of several sends.
    const JOINS_SENDS: bool = true;

    /// True leaves `waiting`, which may be only the first of all that wait, until the next send or confirmation.
    /// `unconfirmed` records were on their way when the last of those came; with none, the answer must be false.
    fn holds_back(&self, _unconfirmed: usize, _waiting: &[Record]) -> bool {
        false
    }

    /// Sends the first of `waiting`, and as many more as may travel with it.
    fn launch(&mut self, waiting: &[Record]) -> Result<Flight>;
}

pub(crate) struct Flight {
    pub(crate) records: usize,
    /// The broker might refuse it and take the next, so nothing follows until it is confirmed.
    pub(crate) is_probe: bool,
    pub(crate) confirmation: Confirmation,
}

/// One send's records for one lane.
struct Load {
    records: Vec<Record>,
    confirmed: oneshot::Sender<()>,
}

struct Entrance {
    /// The pipeline bounds the unconfirmed records.
    loads: mpsc::UnboundedSender<Load>,
    failure: Arc<OnceLock<Error>>,
}

/// A topic, and the number of one of its real partitions.
pub(crate) type Place = (Arc<str>, u32);

/// Dropping it ends the tasks.
#[derive(Default)]
pub(crate) struct Lanes {
    entrances: HashMap<Place, Entrance>,
    tasks: JoinSet<()>,
}

impl Lanes {
    /// Queues each record for the lane that `place` gives its topic and partition. A lane that is new runs `open`'s
    /// future first.
    pub(crate) fn send<L: Lane, F: Future<Output = Result<L>> + Send + 'static>(
        &mut self,
        records: &[Record],
        place: impl Fn(&Arc<str>, u32) -> Place,
        mut open: impl FnMut(&Place) -> F,
    ) -> Result<Confirmation> {
        if self.entrances.len() >= MAX_LANES {
            return Err(Error::transient(format_args!("{MAX_LANES} partitions are open; connecting anew")));
        }
        let mut groups = HashMap::<_, Vec<_>>::new();
        for run in records.chunk_by(|a, b| a.partition == b.partition && a.topic == b.topic) {
            groups.entry(place(&run[0].topic, run[0].partition)).or_default().extend_from_slice(run);
        }
        let confirmations = groups.into_iter().map(|(place, records)| self.queue(place, records, &mut open));
        Ok(try_join_all(confirmations).map(|result| result.map(drop)).boxed())
    }

    /// For a producer whose records all share one lane.
    pub(crate) fn send_in_order(&mut self, records: Vec<Record>, lane: &(impl Lane + Clone)) -> Confirmation {
        self.queue(Place::default(), records, |_| futures::future::ok(lane.clone()))
    }

    fn queue<L: Lane, F: Future<Output = Result<L>> + Send + 'static>(
        &mut self,
        place: Place,
        records: Vec<Record>,
        open: impl FnOnce(&Place) -> F,
    ) -> Confirmation {
        let entrance = match self.entrances.entry(place) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let ((loads, arrivals), failure) = (mpsc::unbounded_channel(), Arc::default());
                self.tasks.spawn(run(open(new.key()), arrivals, Arc::clone(&failure)));
                new.insert(Entrance { loads, failure })
            }
        };
        let ((confirmed, confirmation), failure) = (oneshot::channel(), entrance.failure.clone());
        let _ = entrance.loads.send(Load { records, confirmed });
        let failed = move |_| failure.get().cloned().unwrap_or(Error::transient("the producer is closed"));
        confirmation.map(|result| result.map_err(failed)).boxed()
    }
}

async fn run<L: Lane>(
    opening: impl Future<Output = Result<L>>,
    mut arrivals: mpsc::UnboundedReceiver<Load>,
    failure: Arc<OnceLock<Error>>,
) {
    // Whoever waits is let go only once the failure is there to be read.
    let mut unconfirmed = VecDeque::new();
    if let Err(error) = async { drive(opening.await?, &mut arrivals, &mut unconfirmed).await }.await {
        let _ = failure.set(error);
    }
}

/// `unconfirmed` holds, for each load, the count of records at its end.
async fn drive<L: Lane>(
    mut lane: L,
    arrivals: &mut mpsc::UnboundedReceiver<Load>,
    unconfirmed: &mut VecDeque<(usize, oneshot::Sender<()>)>,
) -> Result<()> {
    let mut flights = FuturesOrdered::<BoxFuture<'static, Result<usize>>>::new();
    let (mut waiting, mut arrived, mut confirmed, mut is_probing) = (VecDeque::new(), 0, 0, false);
    loop {
        tokio::select! {
            biased;
            load = arrivals.recv() => {
                let Some(load) = load else { return Ok(()) };
                arrived += load.records.len();
                unconfirmed.push_back((arrived, load.confirmed));
                waiting.extend(load.records);
            }
            Some(records) = flights.next() => {
                confirmed += records?;
                while let Some((_, load)) = unconfirmed.pop_front_if(|(end, _)| *end <= confirmed) {
                    let _ = load.send(());
                }
            }
        }
        is_probing &= !flights.is_empty();
        let in_flight = arrived - confirmed - waiting.len();
        while !waiting.is_empty() && !is_probing && flights.len() < L::WINDOW {
            let (launched, mut next) = (arrived - waiting.len(), waiting.as_slices().0);
            if lane.holds_back(in_flight, next) {
                break;
            }
            if !L::JOINS_SENDS {
                let (end, _) = &unconfirmed[unconfirmed.partition_point(|(end, _)| *end <= launched)];
                next = next.get(..end - launched).unwrap_or(next);
            }
            // A record that cannot be sent fails in its turn, so that those before it need not repeat.
            let flight = lane.launch(next).unwrap_or_else(|error| Flight {
                records: 1,
                is_probe: true,
                confirmation: futures::future::err(error).boxed(),
            });
            waiting.drain(..flight.records);
            is_probing = flight.is_probe;
            flights.push_back(flight.confirmation.map(move |result| result.map(|()| flight.records)).boxed());
        }
    }
}
