//! The settings that only Elasticsearch, ClickHouse and Redis have.

use canal_server::{DateStandIn, RedisSettings, TargetKind, TargetSettings};

use super::brokers;
use crate::config::view::View;
use crate::config::{Result, table};

pub(super) fn complete(view: &View, target: &mut TargetSettings) -> Result<()> {
    if view.value(table::NODES)?.is_set() {
        if target.kind == TargetKind::ClickHouse {
            let message = "a copy in ClickHouse is on the one server of the URL; remove this";
            return Err(view.value(table::NODES)?.place.error(message));
        }
        target.other_nodes = brokers::servers(view, table::NODES, target.address.port)?;
    }
    if target.invalid_dates == DateStandIn::MinusInfinity {
        let message = "only PostgreSQL has -infinity; write stop or null";
        return Err(view.value(table::INVALID_DATES)?.place.error(message));
    }
    match target.kind {
        TargetKind::Elasticsearch => elasticsearch(view, target),
        TargetKind::Redis => redis(view, target),
        _ => Ok(()),
    }
}

fn elasticsearch(view: &View, target: &mut TargetSettings) -> Result<()> {
    let own = &mut target.elasticsearch;
    own.time_zone = view.get(table::TARGET_ZONE)?;
    own.documents = view.get::<Option<_>>(table::DOCUMENTS)?.unwrap_or_default();
    match view.one_of(&[table::API_KEY, table::API_KEY_FILE])? {
        Some(key) if !target.user.is_empty() => {
            return Err(key.place.error("the URL has a user too; keep one way to log in"));
        }
        Some(key) => own.api_key = view.secret_of(&key)?.expose().trim().into(),
        None if target.user.is_empty() && !target.password.expose().is_empty() => {
            let message = "a password needs its user; name that here, as in https://elastic@host:9200";
            return Err(view.value(table::TARGET_URL)?.place.error(message));
        }
        None => {}
    }
    Ok(())
}

fn redis(view: &View, target: &mut TargetSettings) -> Result<()> {
    target.redis = RedisSettings {
        mode: view.get(table::REDIS_MODE)?,
        key: view.get(table::REDIS_KEY)?,
        expire: view.get(table::REDIS_EXPIRE)?,
        is_cluster: view.get(table::REDIS_CLUSTER)?,
        max_length: view.get(table::REDIS_MAX_LENGTH)?,
    };
    let key = view.value(table::REDIS_KEY)?;
    target.redis.check_key().map_err(|message| key.place.error(message))?;
    if target.redis.is_cluster && target.database.as_ref().is_some_and(|number| number != "0") {
        let message = "a cluster has only the database 0; remove the number from the URL";
        return Err(view.value(table::REDIS_CLUSTER)?.place.error(message));
    }
    Ok(())
}
