//! Filters of tables, columns and kinds of change.

use canal_harness::{Database, Flavor};
use canal_protocol::entry::EntryType;
use canal_server::{ColumnFilter, FilterSettings};

use crate::readers::{Absent, FENCE, only, row_lines, statement_lines};

const SCRIPT: &str = "CREATE DATABASE d; USE d;
    CREATE TABLE a (id INT PRIMARY KEY, secret TEXT, n INT); CREATE TABLE b (id INT);
    BEGIN; INSERT INTO a VALUES (1, 's', 2); INSERT INTO b VALUES (7); COMMIT;
    UPDATE a SET secret = 't', n = 3; DELETE FROM a; ALTER TABLE b ADD n INT;
    SET binlog_format = STATEMENT; INSERT INTO b VALUES (8, 8); SET binlog_format = ROW;
    INSERT INTO b VALUES (9, 9)";
const INSERT_A: &str = "INSERT a id=1 secret=s n=2";
const UPDATE_A: &str = "UPDATE a id=1 secret=s n=2 -> id=1 secret=t n=3";
const DELETE_A: &str = "DELETE a id=1 secret=t n=3";
const INSERT_B: &str = "INSERT b id=7";
const LAST: &str = "INSERT b id=9 n=9";

type Adjust = fn(&mut FilterSettings);

#[tokio::test]
async fn each_filter_drops_what_it_names_and_nothing_else() {
    let all_rows = &[INSERT_A, INSERT_B, UPDATE_A, DELETE_A, LAST][..];
    let all_statements = &["QUERY d.", "CREATE d.a", "CREATE d.b", "ALTER d.b", "INSERT d.b"][..];
    let cases: [(Adjust, &[&str], &[&str]); 10] = [
        (|_| {}, all_rows, all_statements),
        (|it| it.tables = only(r"D\.A"), &[INSERT_A, UPDATE_A, DELETE_A], &["CREATE d.a"]),
        (
            |it| it.exclude_tables = r".*\.a".parse().unwrap(),
            &[INSERT_B, LAST],
            &["QUERY d.", "CREATE d.b", "ALTER d.b", "INSERT d.b"],
        ),
        (
            |it| it.columns = ColumnFilter::new("d.a:N"),
            &["INSERT a n=2", INSERT_B, "UPDATE a n=2 -> n=3", "DELETE a n=3", LAST],
            all_statements,
        ),
        (
            |it| it.exclude_columns = ColumnFilter::new("d.a:secret,d.b:n"),
            &[
                "INSERT a id=1 n=2",
                INSERT_B,
                "UPDATE a id=1 n=2 -> id=1 n=3",
                "DELETE a id=1 n=3",
                "INSERT b id=9",
            ],
            all_statements,
        ),
        (|it| it.skip_inserts = true, &[UPDATE_A, DELETE_A], all_statements),
        (|it| it.skip_updates = true, &[INSERT_A, INSERT_B, DELETE_A, LAST], all_statements),
        (|it| it.skip_deletes = true, &[INSERT_A, INSERT_B, UPDATE_A, LAST], all_statements),
        (|it| it.skip_dml_statements = true, all_rows, &all_statements[..4]),
        (|it| it.skip_transaction_entries = true, all_rows, all_statements),
    ];
    let database = Database::start(Flavor::any(), &["--loose-binlog-annotate-row-events=OFF"]).await;
    let mut instances = Vec::new();
    for (adjust, ..) in cases {
        instances.push(Absent::of(&database, |settings| adjust(&mut settings.filter)).await);
    }
    let without_ddl = Absent::of(&database, |settings| settings.filter.skip_ddl = true).await;
    let without_dcl = Absent::of(&database, |settings| settings.filter.skip_dcl = true).await;
    database.session().await.run(&format!("{SCRIPT}; {FENCE}")).await;

    let mut begins = Vec::new();
    for (number, (instance, (_, rows, statements))) in instances.iter().zip(cases).enumerate() {
        let entries = instance.catch_up().await;
        assert_eq!(row_lines(&entries), rows, "case {number}");
        assert_eq!(statement_lines(&entries), statements, "case {number}");
        begins.push(entries.iter().filter(|entry| entry.entry_type() == EntryType::Transactionbegin).count());
    }
    // One marker in five seconds passes the last filter.
    assert!(begins[0] == 5 && begins[9] < 5, "{begins:?}");

    // These two drop the fence as well.
    for (instance, statements) in [(without_ddl, &[][..]), (without_dcl, &all_statements[1..])] {
        let (entries, outcome) =
            instance.run_until(|entry| row_lines(std::slice::from_ref(entry)) == [LAST]).await;
        assert_eq!(outcome, Ok(()));
        assert_eq!(row_lines(&entries), all_rows);
        assert_eq!(statement_lines(&entries), statements);
    }
}
