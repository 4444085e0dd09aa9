//! Internal to canal: everything that talks to the database.

mod filter;
mod settings;

pub use filter::{ColumnFilter, FilterError, FilterSettings, TableFilter};
pub use settings::{Address, Node, Secret, SourceSettings, SslMode, Start, TlsSettings, TlsVersion, ValueSettings, Zone};
