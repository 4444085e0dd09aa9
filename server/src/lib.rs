//! Canal instances, their subscriptions and listeners, as a library.

mod settings;

pub use canal_source::{
    Address, ColumnFilter, FilterError, FilterSettings, Node, Secret, SourceSettings, SslMode, Start, TableFilter,
    TlsSettings, TlsVersion, ValueSettings, Zone,
};
pub use settings::{BatchMode, ClientPortSettings, DeliverySettings, InstanceSettings, Login, Storage, StorageSettings};
