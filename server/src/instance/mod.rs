//! One destination: its settings, its subscriptions and the tasks that serve them.

mod auditor;
mod audits;
mod check;
mod consumers;
mod first_start;
mod gauge;
mod lifecycle;
pub(crate) mod live_view;
pub(crate) mod moves;
mod probe;
pub(crate) mod repair;
mod report;
pub(crate) mod snapshots;
mod state;
mod subscribe;
pub(crate) mod targets;
mod verify;

pub use self::check::check;
pub(crate) use self::check::check_change;
pub(crate) use self::state::Instance;
