//! Which code serves each kind of store.

/// Awaits `function::<C>(…)` with the [`Contents`](crate::store::Contents) that a target's settings ask for. It
/// gives an error if this build lacks them.
macro_rules! with_contents {
    ($target:expr, $function:ident($($argument:expr),*)) => {
        match $target.kind {
            #[cfg(feature = "clickhouse")]
            canal_connector::TargetKind::ClickHouse => {
                Ok($function::<crate::store::Tables<crate::clickhouse::ClickHouse>>($($argument),*).await)
            }
            #[cfg(feature = "elasticsearch")]
            canal_connector::TargetKind::Elasticsearch if $target.elasticsearch.documents.is_empty() => {
                Ok($function::<crate::store::Tables<crate::elasticsearch::Elasticsearch>>($($argument),*).await)
            }
            #[cfg(feature = "elasticsearch")]
            canal_connector::TargetKind::Elasticsearch => {
                Ok(Box::pin($function::<crate::elasticsearch::documents::Documents>($($argument),*)).await)
            }
            #[cfg(feature = "redis")]
            canal_connector::TargetKind::Redis => {
                Ok($function::<crate::store::Tables<crate::redis::Redis>>($($argument),*).await)
            }
            other => Err(crate::Failure::left_out(other)),
        }
    };
}

pub(crate) use with_contents;
