//! A destination's cursors and the parts of its history, written only under a nonce that its row still has.

use canal_model::sql::quote_text;
use canal_model::{Error, ErrorKind, Result};

use crate::ClusterDatabase;
use crate::link::number;
use crate::pool::Pool;

/// An owner's fencing token.
pub struct Token {
    pub(crate) pool: Pool,
    pub(crate) nonce: String,
    /// This server has seen that a cursor was saved, whatever the row says now.
    pub has_run: bool,
}

/// A call fails with [`ErrorKind::Interrupted`] if somebody else has taken the row.
pub struct Record {
    pool: Pool,
    /// As an SQL literal.
    name: String,
    nonce: String,
    /// Without a token, the nonce is replaced before the first write.
    is_held: bool,
    /// Counts attempts too, so that one which arrives late cannot undo a later one.
    writes: u64,
    /// The address of a server whose lease on it has not expired.
    pub owner: Option<String>,
    pub has_run: bool,
    /// These two are empty until they are written.
    pub cursors: String,
    pub history: String,
}

fn taken() -> Error {
    Error::new(ErrorKind::Interrupted, "somebody else has taken it")
}

const OWNER: &str = "SELECT s.address FROM canal_cluster_servers s \
                     WHERE s.session = canal_cluster_destinations.session AND s.expires >= UTC_TIMESTAMP(3)";

impl Record {
    /// Changes nothing, and creates no table.
    pub async fn read(database: &ClusterDatabase, destination: &str, token: Option<&Token>) -> Result<Self> {
        let pool = token.map_or_else(|| Pool::new(database, None), |token| token.pool.clone());
        let name = quote_text(destination);
        let sql = format!(
            "SELECT nonce, writes, ({OWNER}), has_run, cursors, history FROM canal_cluster_destinations WHERE name = {name}"
        );
        let [nonce, writes, owner, has_run, cursors, history] =
            pool.rows(&sql).await?.pop().unwrap_or_default();
        if token.is_some_and(|token| token.nonce != nonce) {
            return Err(taken());
        }
        let writes = if writes.is_empty() { 0 } else { number(&writes)? };
        let (owner, has_run) = (Some(owner).filter(|owner| !owner.is_empty()), has_run == "1");
        Ok(Self { pool, name, nonce, is_held: token.is_some(), writes, owner, has_run, cursors, history })
    }

    /// With `has_run`, they hold a cursor.
    pub async fn set_cursors(&mut self, text: String, has_run: bool) -> Result<()> {
        self.update(&format!("cursors = {}, has_run = has_run OR {has_run}", quote_text(&text))).await?;
        self.cursors = text;
        self.has_run |= has_run;
        Ok(())
    }

    pub async fn set_history(&mut self, text: String) -> Result<()> {
        self.update(&format!("history = {}", quote_text(&text))).await?;
        self.history = text;
        Ok(())
    }

    pub async fn part(&self, part: &str) -> Result<Option<Vec<u8>>> {
        let (name, part) = (&self.name, quote_text(part));
        let sql = format!(
            "SELECT HEX(bytes) FROM canal_cluster_history WHERE destination = {name} AND part = {part}"
        );
        self.pool
            .rows(&sql)
            .await?
            .pop()
            .map(|[digits]| hex::decode(digits).map_err(Error::transient))
            .transpose()
    }

    pub async fn parts(&self) -> Result<Vec<String>> {
        let sql = format!("SELECT part FROM canal_cluster_history WHERE destination = {}", self.name);
        Ok(self.pool.rows(&sql).await?.into_iter().map(|[part]| part).collect())
    }

    pub async fn add_part(&mut self, part: &str, bytes: &[u8]) -> Result<()> {
        let (is_ours, part, bytes) = (self.hold().await?, quote_text(part), hex::encode(bytes));
        self.write(&format!(
            "REPLACE INTO canal_cluster_history (destination, part, bytes) \
             SELECT name, {part}, x'{bytes}' FROM canal_cluster_destinations WHERE {is_ours}"
        ))
        .await
    }

    pub async fn remove_part(&mut self, part: &str) -> Result<()> {
        let (is_ours, part) = (self.hold().await?, quote_text(part));
        self.write(&format!(
            "DELETE FROM canal_cluster_history WHERE destination = {} AND part = {part} \
             AND EXISTS (SELECT 1 FROM canal_cluster_destinations WHERE {is_ours})",
            self.name
        ))
        .await
    }

    async fn update(&mut self, assignments: &str) -> Result<()> {
        let is_ours = self.hold().await?;
        self.writes += 1;
        let writes = self.writes;
        self.write(&format!(
            "UPDATE canal_cluster_destinations SET writes = {writes}, {assignments} WHERE {is_ours} AND writes < {writes}"
        ))
        .await
    }

    /// Gives the condition that the row is still ours. A repair takes it first, if it is as it was read.
    async fn hold(&mut self) -> Result<String> {
        if !self.is_held {
            let (name, old, new, writes) =
                (&self.name, quote_text(&self.nonce), crate::nonce()?, self.writes);
            self.pool.prepare().await?;
            self.pool
                .run(&format!("INSERT IGNORE INTO canal_cluster_destinations SET name = {name}"))
                .await?;
            let take = format!(
                "UPDATE canal_cluster_destinations SET nonce = '{new}' \
                 WHERE name = {name} AND nonce = {old} AND writes = {writes} AND NOT EXISTS ({OWNER})"
            );
            self.pool.run(&take).await?;
            self.nonce = new;
            self.is_held = true;
        }
        Ok(format!("name = {} AND nonce = '{}'", self.name, self.nonce))
    }

    async fn write(&self, sql: &str) -> Result<()> {
        if self.pool.run(sql).await? > 0 {
            return Ok(());
        }
        // It also changes nothing if it is a second try, and the first had succeeded.
        let sql = format!("SELECT nonce, writes FROM canal_cluster_destinations WHERE name = {}", self.name);
        match self.pool.rows(&sql).await?.pop() {
            Some([nonce, writes]) if nonce == self.nonce && number::<u64>(&writes)? <= self.writes => Ok(()),
            _ => Err(taken()),
        }
    }
}
