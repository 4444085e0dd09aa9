//! Whether a cluster could meet in a database. It changes nothing.

use std::time::Duration;

use canal_model::Result;
use canal_model::finding::{Concern, Finding};
use canal_model::sql::{quote_name, quote_text};

use crate::ClusterDatabase;
use crate::link::{Link, read_only};

const WRONG_LOGIN: u16 = 1045;
const ACCESS_DENIED: [u16; 3] = [1044, 1142, 1143];

/// `timeout` is how long the server may be silent.
pub async fn examine(database: &ClusterDatabase, timeout: Duration) -> Finding {
    let outcome = async {
        let mut link = Link::open(database, timeout).await?;
        let found = judge(&mut link, database).await;
        link.close().await;
        found
    };
    outcome.await.unwrap_or_else(|error| {
        let concern = if error.is_refusal(&[WRONG_LOGIN]) { Concern::Password } else { Concern::Address };
        Finding::error(concern, error.context(database))
    })
}

async fn judge(link: &mut Link, database: &ClusterDatabase) -> Result<Finding> {
    if link.is_read_only {
        return Err(read_only());
    }
    let name = quote_name(&database.name);
    let table = format!("{name}.canal_cluster_format");
    let probes = [
        ("INSERT", format!("INSERT INTO {table} VALUES (1)")),
        ("UPDATE", format!("UPDATE {table} SET version = 1")),
        ("DELETE", format!("DELETE FROM {table}")),
        ("CREATE", format!("CREATE TABLE {table} (version INT)")),
    ];
    let (mut missing, has_tables) = (Vec::new(), link.has_tables);
    for (privilege, sql) in probes.into_iter().filter(|(privilege, _)| !has_tables || *privilege != "CREATE")
    {
        // The server tests privileges before it looks for the table.
        let prepared = link.run(&format!("SET @probe = {}", quote_text(&sql))).await;
        let prepared = prepared.and(link.run("PREPARE probe FROM @probe").await);
        missing.extend(prepared.is_err_and(|error| error.is_refusal(&ACCESS_DENIED)).then_some(privilege));
    }
    if missing.is_empty() {
        let tables = if has_tables { "has its tables" } else { "will get its tables at the first start" };
        return Ok(Finding::fine(format_args!("{database} answers, and {tables}")));
    }
    let ([account], missing) = (link.row("SELECT CURRENT_USER()").await?, missing.join(", "));
    let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    let grant = format!("GRANT {missing} ON {name}.* TO {}@{}", quote_name(user), quote_name(host));
    Ok(Finding::error(Concern::Address, format_args!("the account lacks {missing} on {database}"))
        .remedy("grant that")
        .sql([grant]))
}
