//! What a seed stands for.

use fastrand::Rng;

use crate::Flavor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    KillCanal,
    RestartCanal,
    Reload,
    KillDatabase,
    RestartDatabase,
    CutSource,
    HalfOpenSource,
    Failover,
    Restore,
    KillConsumer,
    CutConsumer,
    HalfOpenConsumer,
    /// No fault in itself, but it gives the next ones a snapshot to meet.
    Snapshot,
    OfCluster(ClusterFault),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ClusterFault {
    KillOwner,
    FreezeOwner,
    Release,
    HalfOpenStore,
    ReadOnlyStore,
    /// It restarts without its last writes.
    RewindStore,
}

impl Fault {
    const EVERY: [Self; 13] = [
        Self::KillCanal,
        Self::RestartCanal,
        Self::Reload,
        Self::KillDatabase,
        Self::RestartDatabase,
        Self::CutSource,
        Self::HalfOpenSource,
        Self::Failover,
        Self::Restore,
        Self::KillConsumer,
        Self::CutConsumer,
        Self::HalfOpenConsumer,
        Self::Snapshot,
    ];

    const OF_CLUSTER: [Self; 6] = [
        Self::OfCluster(ClusterFault::KillOwner),
        Self::OfCluster(ClusterFault::FreezeOwner),
        Self::OfCluster(ClusterFault::Release),
        Self::OfCluster(ClusterFault::HalfOpenStore),
        Self::OfCluster(ClusterFault::ReadOnlyStore),
        Self::OfCluster(ClusterFault::RewindStore),
    ];

    /// A long run has these more often.
    const EXTRA: [Self; 7] = [
        Self::KillCanal,
        Self::KillCanal,
        Self::Reload,
        Self::CutSource,
        Self::Failover,
        Self::Failover,
        Self::Snapshot,
    ];
}

/// The servers and the faults of one run.
#[derive(Debug)]
pub struct Plan {
    pub(super) seed: u64,
    pub(super) flavor: Flavor,
    pub(super) gtid: bool,
    pub(super) full_metadata: bool,
    pub(super) faults: Vec<Fault>,
}

impl Plan {
    /// `count` different faults on `flavor`. If `CANAL_TEST_FAULT_SEED` is set, it is a long run of that seed
    /// instead, with every fault, on any of the servers.
    pub fn short_unless_asked(seed: u64, flavor: Flavor, count: usize) -> Self {
        let Ok(asked) = std::env::var("CANAL_TEST_FAULT_SEED") else {
            let mut plan = Self::new(seed, &[flavor], Fault::EVERY.to_vec());
            plan.faults.truncate(count);
            return plan;
        };
        let seed = asked.trim().parse().expect("CANAL_TEST_FAULT_SEED must be a whole number");
        Self::new(seed, &Flavor::all(), [&Fault::EVERY[..], &Fault::EXTRA].concat())
    }

    /// Adds a second server, a database in which the two meet, and the faults of those.
    #[must_use]
    pub fn in_cluster(mut self) -> Self {
        self.faults.extend(Fault::OF_CLUSTER);
        Rng::with_seed(self.seed).shuffle(&mut self.faults);
        self
    }

    pub(super) fn has_cluster(&self) -> bool {
        self.faults.iter().any(|fault| matches!(fault, Fault::OfCluster(_)))
    }

    fn new(seed: u64, flavors: &[Flavor], mut faults: Vec<Fault>) -> Self {
        let mut random = Rng::with_seed(seed);
        // One draw whatever the list is, so that a replay on one server gets the same faults.
        let flavor = flavors[usize::from(random.u16(..)) % flavors.len()];
        let gtid = random.bool();
        let full_metadata = random.u8(..3) == 0 && flavor != Flavor::MySql57;
        random.shuffle(&mut faults);
        Self { seed, flavor, gtid, full_metadata, faults }
    }
}
