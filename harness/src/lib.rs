//! Throwaway servers, integration tests and the benchmark.

pub mod charsets;
mod database;
mod flavor;
mod port;
mod proxy;
mod session;
mod wait;

pub use database::Database;
pub use flavor::{Flavor, python, test_home};
pub use port::free_port;
pub use proxy::Proxy;
pub use session::Session;
pub use wait::eventually;
