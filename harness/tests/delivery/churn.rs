//! Writes, DDL and rotations at once, on tables whose every value is its column's name.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use canal_harness::{Database, Session};
use canal_protocol::entry::Entry;
use tokio::task::JoinSet;

use crate::support::{position_of, rows};

const TABLES: usize = 3;
/// The row that follows all others.
pub(crate) const LAST: i64 = 1 << 30;

#[derive(Default)]
struct Shared {
    is_over: AtomicBool,
    last_id: AtomicI64,
}

pub(crate) struct Churn {
    shared: Arc<Shared>,
    tasks: JoinSet<()>,
    session: Session,
}

fn column(number: usize) -> String {
    format!("c{number} VARCHAR(9) DEFAULT 'c{number}'")
}

impl Churn {
    /// Each of its sessions rests for `pause` between two statements.
    pub(crate) async fn start(database: &Database, pause: Duration) -> Self {
        let (mut session, shared, mut tasks) = (database.session().await, Arc::default(), JoinSet::new());
        for table in 0..TABLES {
            session
                .run(&format!("CREATE TABLE d.t{table} (id INT PRIMARY KEY, {}, {})", column(0), column(1)))
                .await;
        }
        for seed in 0..2 {
            tasks.spawn(write(database.session().await, Arc::clone(&shared), seed, pause));
        }
        tasks.spawn(alter(database.session().await, Arc::clone(&shared), pause));
        Self { shared, tasks, session }
    }

    /// Every row with a higher id has not been written yet.
    pub(crate) fn last_id(&self) -> i64 {
        self.shared.last_id.load(Relaxed)
    }

    /// Ends with the row [`LAST`]. Returns the sorted ids of all rows, as the database has them.
    pub(crate) async fn finish(mut self) -> Vec<i64> {
        self.shared.is_over.store(true, Relaxed);
        self.tasks.join_all().await;
        self.session.run(&format!("INSERT INTO d.t0 (id) VALUES ({LAST})")).await;
        let selects: Vec<_> = (0..TABLES).map(|table| format!("SELECT id FROM d.t{table}")).collect();
        let ids = self.session.rows(&(selects.join(" UNION ALL ") + " ORDER BY id")).await;
        ids.concat().into_iter().map(|id| id.unwrap().parse().unwrap()).collect()
    }
}

async fn write(mut session: Session, shared: Arc<Shared>, seed: u64, pause: Duration) {
    let mut rng = fastrand::Rng::with_seed(seed);
    while !shared.is_over.load(Relaxed) {
        let rows: Vec<_> =
            (0..rng.u8(1..4)).map(|_| format!("({})", shared.last_id.fetch_add(1, Relaxed) + 1)).collect();
        let sql = format!("INSERT INTO d.t{} (id) VALUES {}", rng.usize(..TABLES), rows.join(","));
        session.run(&sql).await;
        tokio::time::sleep(pause).await;
    }
}

/// Most of these changes keep the types and the number of columns, so only the history can tell them apart.
async fn alter(mut session: Session, shared: Arc<Shared>, pause: Duration) {
    let (mut rng, mut tables) = (fastrand::Rng::with_seed(9), vec![vec![0, 1]; TABLES]);
    for new in (2..).take_while(|_| !shared.is_over.load(Relaxed)) {
        let (table, other) = (rng.usize(..TABLES), rng.usize(1..TABLES));
        let (columns, other) = (&mut tables[table], (table + other) % TABLES);
        let (index, alter) = (rng.usize(..columns.len()), format!("ALTER TABLE d.t{table}"));
        let sql = match rng.u8(..8) {
            0 => "FLUSH BINARY LOGS".to_owned(),
            1 => format!("{alter} MODIFY {} FIRST", column(columns[index])),
            2 if columns.len() > 2 => format!("{alter} DROP c{}", columns.swap_remove(index)),
            2 => {
                columns.push(new);
                format!("{alter} ADD {} AFTER id", column(new))
            }
            3 | 4 => {
                tables.swap(table, other);
                format!("RENAME TABLE d.t{table} TO d.spare, d.t{other} TO d.t{table}, d.spare TO d.t{other}")
            }
            _ => format!("{alter} CHANGE c{} {}", std::mem::replace(&mut columns[index], new), column(new)),
        };
        session.run(&sql).await;
        tokio::time::sleep(pause).await;
    }
}

/// Asserts that the entries are in binlog order, and that each value is under the name that it had.
pub(crate) fn assert_sound(entries: &[Entry]) {
    assert!(entries.iter().map(position_of).is_sorted_by(|a, b| a < b), "entries repeat or are out of order");
    for row in rows(entries) {
        let mut named = row.iter().filter(|column| column.name != "id");
        assert!(row.len() > 2 && named.all(|column| column.name == column.value), "mislabelled: {row:?}");
    }
}
