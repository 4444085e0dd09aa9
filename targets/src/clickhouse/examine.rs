//! What `canal check` says of a table, beyond whether it can be kept at all.

use canal_connector::DateStandIn;
use canal_model::finding::{Concern, Finding, some_of};
use canal_model::target::Sharing;
use foldhash::HashSet;

use super::http::any_id;
use super::server::Server;
use super::sql::{qualified, quoted};
use super::table::{Column, Table, columns_for};
use super::types::{Base, Type};
use crate::field::is_date;
use crate::followed::Followed;
use crate::{Failure, Result};

/// The messages so far. One that holds for many tables is given once.
#[derive(Default)]
pub(super) struct Examiner(HashSet<String>);

impl Examiner {
    pub(super) async fn examine(&mut self, server: &Server, followed: &Followed) -> Result<Vec<Finding>> {
        let (job, shape) = (&server.job, &followed.shape);
        let name = &shape.placement.target;
        let table = server.describe_as(&any_id(), name).await?;
        let mut findings = Vec::from_iter(privileges(server, followed, table.as_ref()).await?);
        let mut warn = |message: String, remedy: &str| {
            findings.push(Finding::warning(Concern::Tables(Some(job.sink.clone())), message).remedy(remedy));
        };
        if job.target.invalid_dates == DateStandIn::Stop
            && shape.table.columns.iter().any(|it| is_date(&it.kind))
        {
            let (first, last) = (server.calendar.years.start(), server.calendar.years.end());
            warn(
                format!(
                    "a zero or invalid date, or one outside the years {first} to {last}, would stop the sink"
                ),
                "if there are any, set invalid_dates to \"null\"",
            );
        }
        if shape.placement.sharing == Sharing::Always && shape.source_place().is_none() {
            warn(
                format!(
                    "in {name}, two shards' rows of one key replace each other, and a TRUNCATE or DROP stops the sink"
                ),
                "give the route a source_column",
            );
        }
        if let Some(table) = table.filter(|it| !it.is_own()) {
            let narrow =
                Vec::from_iter(columns_for(shape, &job.target).iter().filter_map(|it| narrower(&table, it)));
            if !narrow.is_empty() {
                warn(
                    format!("the target's {name} may not hold every value of {}", some_of(narrow.iter())),
                    "widen those columns, or a value that does not fit stops the sink",
                );
            }
            if table.clause("PARTITION BY").is_some() {
                warn(
                    format!(
                        "the target's {name} is partitioned, so a row's versions can lie in several partitions"
                    ),
                    "leave do_not_merge_across_partitions_select_final off, and run no OPTIMIZE with CLEANUP",
                );
            }
        }
        findings.retain(|it| self.0.insert(it.message.clone()));
        Ok(findings)
    }
}

/// Such as `price (Int64 into Int32)`.
fn narrower(table: &Table, wanted: &Column) -> Option<String> {
    let actual = table.column(&wanted.name)?;
    let (room, values) = (Type::parse(&actual.column_type)?, Type::parse(&wanted.column_type)?);
    let holds = (room.base == Base::String || room.base.holds(&values.base))
        && room.is_nullable >= values.is_nullable;
    (!holds).then(|| format!("{} ({} into {})", actual.name, wanted.column_type, actual.column_type))
}

async fn privileges(server: &Server, followed: &Followed, table: Option<&Table>) -> Result<Option<Finding>> {
    let name = &followed.shape.placement.target;
    let all = format!("{}.*", quoted(&name.database));
    let (rights, granted_on) = match table {
        Some(table) if !table.is_own() => ("ALTER UPDATE, ALTER DELETE", qualified(name)),
        _ => ("ALTER, CREATE TABLE, DROP TABLE", all.clone()),
    };
    let more = match table.is_some() || server.has_database(&name.database).await? {
        true => String::new(),
        false => format!(", CREATE DATABASE ON {all}"),
    };
    let grant = |subject: &str| format!("GRANT SELECT, INSERT, TRUNCATE, {rights} ON {subject}{more}");
    match server.http.select_one::<(u8,)>(&any_id(), format!("CHECK {}", grant(&qualified(name)))).await {
        Ok((0,)) => {
            let finding = Finding::error(
                Concern::User,
                format!("the target's account lacks privileges on {granted_on}"),
            );
            let sql = format!("{} TO {}", grant(&granted_on), quoted(server.http.user()));
            Ok(Some(finding.remedy("grant them at the target").sql([sql])))
        }
        Err(Failure::Refused(_)) => Ok(Some(Finding::warning(
            Concern::User,
            "this ClickHouse has no CHECK GRANT, so no privilege is tried",
        ))),
        other => other.map(|_| None),
    }
}
