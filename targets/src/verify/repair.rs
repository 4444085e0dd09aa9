//! Gives rows of the target the values that the source had at the target's position.
//!
//! The caller holds the sink's checkpoint meanwhile, so every later change comes after the repair.

use std::collections::BTreeMap;

use super::finding::Finding;
use super::part::Part;
use crate::Result;
use crate::cells::Row;
use crate::connection::Connection;
use crate::read_back::check_values;
use crate::statements::Sql;

/// After these, the target is taken to refuse all the rest.
const MAX_REFUSALS: usize = 100;

/// One shard's rows.
#[derive(Default)]
struct Mending<'a> {
    deleted: Vec<Row<'a>>,
    inserted: Vec<Row<'a>>,
    upserted: Vec<Row<'a>>,
}

/// Returns a sentence for each row that the target has refused. Each of `findings` has a sample.
pub(super) async fn mend(target: &mut Connection, part: &Part, findings: &[&Finding]) -> Result<Vec<String>> {
    let (mut open, mut refusals) = (vec![findings], Vec::new());
    if part.model().has_foreign_keys {
        target.suspend_foreign_keys().await?;
    }
    while let Some(some) = open.pop().filter(|_| refusals.len() < MAX_REFUSALS) {
        target.begin_attempt().await?;
        let outcome = write(target, part, some).await;
        let Some(cause) = target.end_attempt(outcome).await? else { continue };
        if let [only] = some {
            let key = only.sample().map_or("", |sample| &sample.key);
            refusals.push(format!("the target refuses the repair of the row with {key}: {cause}"));
        } else {
            let (first, second) = some.split_at(some.len() / 2);
            open.extend([second, first]);
        }
    }
    Ok(refusals)
}

async fn execute(target: &mut Connection, sql: Sql) -> Result {
    target.execute(&sql.text, sql.invalid_labels).await.map(drop)
}

/// All deletes come first, since a wrong row can have the unique value of a right one.
async fn write(target: &mut Connection, part: &Part, findings: &[&Finding]) -> Result {
    let mut shards = BTreeMap::<usize, Mending<'_>>::new();
    for finding in findings {
        let Some(sample) = finding.sample() else { continue };
        let (mapping, row) = (&part.shards[sample.shard].mapping, Row(&sample.row));
        let (wanted, present) = (finding.source.sum.rows, finding.target.sum.rows);
        let mending = shards.entry(sample.shard).or_default();
        if !part.has_key() && present > wanted {
            execute(target, mapping.delete_equal(row, finding.rows())?).await?;
        } else if !part.has_key() {
            mending.inserted.extend(std::iter::repeat_n(row, (wanted - present).min(1 << 20) as usize));
        } else if (wanted, present) == (1, 1) && mapping.has_other_columns && mapping.can_upsert {
            mending.upserted.push(row);
        } else {
            mending.deleted.extend((present > 0).then_some(row));
            mending.inserted.extend((wanted > 0).then_some(row));
        }
    }
    for (shard, mending) in &shards {
        target.delete(&part.shards[*shard].mapping, &mending.deleted).await?;
    }
    for (shard, mending) in &shards {
        let mapping = &part.shards[*shard].mapping;
        for (all, is_upsert) in [(&*mending.upserted, true), (&*mending.inserted, false)] {
            let mut rows = all;
            while !rows.is_empty() {
                execute(target, mapping.insert(&mut rows, is_upsert)?).await?;
            }
            check_values(target, mapping, &mapping.writable(), all).await?;
        }
    }
    Ok(())
}
