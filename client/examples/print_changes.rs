//! Prints each change that a Canal server delivers.
//!
//! ```text
//! cargo run -p canal-client --example print_changes -- 127.0.0.1:11111 example 'shop\..*'
//! ```
//!
//! A fourth argument is a number of rows after which to stop. `CANAL_USER` and `CANAL_PASSWORD` give the
//! login, if the server wants one.

use std::env;
use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use canal_client::Client;
use canal_client::entry::{Column, Entry, RowData};

const USAGE: &str = "usage: print_changes ADDRESS DESTINATION [FILTER [ROWS]]";

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = run().await else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

async fn run() -> Result<(), Box<dyn Error>> {
    let mut args = env::args().skip(1);
    let (address, destination) = args.next().zip(args.next()).ok_or(USAGE)?;
    let filter = args.next().unwrap_or_default();
    let limit = args.next().map_or(Ok(usize::MAX), |rows| rows.parse()).map_err(|_| USAGE)?;

    let mut client = Client::builder(address, destination)
        .login(env::var("CANAL_USER").unwrap_or_default(), env::var("CANAL_PASSWORD").unwrap_or_default())
        .connect()
        .await?;
    client.subscribe(&filter).await?;

    let mut rows = 0;
    while rows < limit {
        let Some(batch) = client.get(1000, Some(Duration::from_secs(10))).await? else { continue };
        for entry in batch.entries() {
            rows += print(&entry?)?;
        }
        // Only now: if this program dies before here, the batch comes again.
        client.ack(batch.id()).await?;
    }
    Ok(())
}

/// Prints a statement, or a line for each row. Returns the number of rows.
fn print(entry: &Entry) -> Result<usize, Box<dyn Error>> {
    let (Some(header), Some(change)) = (&entry.header, entry.row_change()?) else { return Ok(0) };
    let mut out = io::stdout().lock();
    if !change.sql.is_empty() {
        writeln!(out, "{}", change.sql)?;
    }
    let operation = change.event_type().as_str_name();
    for row in &change.row_datas {
        writeln!(out, "{operation} {}.{}  {}", header.schema_name, header.table_name, describe(row))?;
    }
    Ok(change.row_datas.len())
}

/// `id="1" price="5.00" -> "4.50"`
fn describe(row: &RowData) -> String {
    let value = |column: &Column| column.text().map_or("NULL".into(), |text| format!("{text:?}"));
    let columns = if row.after_columns.is_empty() { &row.before_columns } else { &row.after_columns };
    let cells = columns.iter().map(|column| {
        match row.before_columns.iter().find(|before| column.updated && before.index == column.index) {
            Some(before) => format!("{}={} -> {}", column.name, value(before), value(column)),
            None => format!("{}={}", column.name, value(column)),
        }
    });
    cells.collect::<Vec<_>>().join(" ")
}
