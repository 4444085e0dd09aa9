//! The busiest tables, and the largest and the longest transactions.

use std::cmp::Reverse;
use std::io::Write;

use anstyle::Style;
use canal_model::finding::counted;
use canal_model::search::Opening;

use super::tally::Tally;
use crate::text::Pen;

const TABLES: usize = 20;
const TRANSACTIONS: usize = 10;

/// The lines with the highest scores, the highest first.
#[derive(Default)]
struct Top(Vec<(u64, Vec<u8>)>);

impl Top {
    #[inline]
    fn offer(&mut self, score: u64, write: &mut impl FnMut(&mut Vec<u8>)) {
        if score > self.0.get(TRANSACTIONS - 1).map_or(0, |(least, _)| *least) {
            let mut line = Vec::new();
            write(&mut line);
            self.0.insert(self.0.partition_point(|(other, _)| *other >= score), (score, line));
            self.0.truncate(TRANSACTIONS);
        }
    }
}

#[derive(Default)]
pub(super) struct Summary {
    /// That of the transactions' lines.
    pub(super) heading: Vec<u8>,
    transactions: u64,
    /// The seconds of the first commit and of the last.
    span: Option<[u64; 2]>,
    largest: Top,
    longest: Top,
}

impl Summary {
    #[inline]
    pub(super) fn add(&mut self, opening: &Opening, tally: &Tally, mut write: impl FnMut(&mut Vec<u8>)) {
        let second = opening.time / 1_000_000;
        self.transactions += 1;
        self.span.get_or_insert([second; 2])[1] = second;
        self.largest.offer(tally.rows, &mut write);
        self.longest.offer(second.saturating_sub(tally.began.into()), &mut write);
    }

    pub(super) fn finish(self, tally: &Tally, pen: &mut Pen) -> Vec<u8> {
        let (mut out, mut tables) = (Vec::new(), Vec::from_iter(&tally.tables));
        let Some(span) = self.span else { return out };
        let [first, last] = span.map(|second| String::from_utf8_lossy(pen.time(second)).into_owned());
        let (rows, transactions) = (tables.iter().flat_map(|it| it.rows).sum::<u64>(), self.transactions);
        _ = writeln!(
            out,
            "{} in {}, from {first} to {last}",
            counted(rows, "row"),
            counted(transactions, "transaction")
        );

        tables.sort_by_key(|table| Reverse(table.rows.iter().sum::<u64>()));
        out.extend_from_slice(b"\nBusiest tables\n");
        pen.paint(Style::new().bold(), &mut out, |_, out| {
            _ = write!(out, "{:>10} {:>10} {:>10} {:>13}  TABLE", "INSERTED", "UPDATED", "DELETED", "BYTES");
        });
        out.push(b'\n');
        for table in tables.iter().take(TABLES) {
            let [inserted, updated, deleted] = table.rows;
            _ = writeln!(out, "{inserted:10} {updated:10} {deleted:10} {:13}  {}", table.bytes, table.shown);
        }
        if tables.len() > TABLES {
            _ = writeln!(out, "and {} more", tables.len() - TABLES);
        }

        out.extend_from_slice(b"\nLargest transactions\n");
        out.extend_from_slice(&self.heading);
        out.extend(self.largest.0.into_iter().flat_map(|(_, line)| line));

        out.extend_from_slice(b"\nLongest transactions\n");
        match self.longest.0.is_empty() {
            true => out.extend_from_slice(b"Each ended in the second in which it began.\n"),
            false => out.extend(b"SECONDS  ".iter().chain(&self.heading)),
        }
        for (seconds, line) in self.longest.0 {
            _ = write!(out, "{seconds:7}  ");
            out.extend(line);
        }
        out
    }
}
