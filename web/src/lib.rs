//! Internal to canal: who may use its HTTP routes and ports.
//!
//! [`guarded`] puts routes behind a [`Login`]. The server's API and the manager both use it.

mod guard;
mod lifetime;
mod login;
mod refusal;
mod sessions;
mod throttle;

pub use guard::{OverTls, guarded};
pub use lifetime::lifetime;
pub use login::Login;
pub use refusal::Refusal;
pub use throttle::{FAILED_LOGIN_DELAY, Throttle};
