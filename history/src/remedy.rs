//! The decoder's errors name remedies for an instance, which has a cursor and a schema history to repair.

/// The commands that only an instance has, and what stands for them here.
const STAND_INS: [(&str, &str); 3] = [
    (
        "`canal schema reset`",
        "Give the CREATE TABLE that the table had then with --schema, or leave it out with --exclude-tables",
    ),
    ("`canal position set`", "--since and --until choose another part of the binlog"),
    ("take a snapshot", "Have every session use binlog_format=ROW"),
];

/// `message` with its remedy replaced, if that is one for an instance.
pub fn with_own_remedy(message: &str) -> Option<String> {
    let (at, remedy) =
        STAND_INS.iter().find_map(|(command, remedy)| Some((message.find(command)?, remedy)))?;
    let cause_end = [". ", "; "].iter().filter_map(|stop| message[..at].rfind(stop)).max()?;
    Some(format!("{}. {remedy}", &message[..cause_end]))
}

#[test]
fn only_the_remedy_is_replaced() {
    let damaged = canal_model::Error::damaged(&canal_protocol::Position::new("bin.000001", 4), "it is short");
    let own = with_own_remedy(&damaged.to_string()).unwrap();
    assert!(
        own.contains("it is short. Check the file")
            && own.ends_with("`. --since and --until choose another part of the binlog")
    );
    assert_eq!(with_own_remedy("Access denied. Check the password"), None);
}
