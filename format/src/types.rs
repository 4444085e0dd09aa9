//! Canal's names for kinds of change, and JDBC's numbers for kinds of column.

use canal_binlog::{Operation, State};
use canal_model::Body;
use canal_protocol::entry::EventType;
use canal_schema::{Kind, StatementKind};

/// `None` for a transaction's begin and end.
#[inline]
pub fn event_type(body: &Body) -> Option<EventType> {
    Some(match body {
        Body::Begin { .. } | Body::End { .. } => return None,
        Body::Rows(_, rows) => match rows.operation {
            Operation::Insert => EventType::Insert,
            Operation::Update => EventType::Update,
            Operation::Delete => EventType::Delete,
        },
        Body::Statement(statement) => match statement.kind {
            Some(StatementKind::CreateTable) => EventType::Create,
            Some(StatementKind::DropTable) => EventType::Erase,
            Some(StatementKind::Truncate) => EventType::Truncate,
            Some(StatementKind::Rename) => EventType::Rename,
            Some(StatementKind::CreateIndex) => EventType::Cindex,
            Some(StatementKind::DropIndex) => EventType::Dindex,
            Some(StatementKind::AlterTable) => EventType::Alter,
            Some(StatementKind::Insert) => EventType::Insert,
            Some(StatementKind::Update) => EventType::Update,
            Some(StatementKind::Delete) => EventType::Delete,
            Some(StatementKind::Database | StatementKind::NotUnderstood | StatementKind::Silent) | None => {
                EventType::Query
            }
        },
    })
}

/// Whether the change is what DDL isolation sends alone.
#[inline]
pub fn is_table_ddl(body: &Body) -> bool {
    use EventType::{Alter, Cindex, Create, Dindex, Erase, Rename, Truncate};
    matches!(event_type(body), Some(Create | Alter | Erase | Rename | Truncate | Cindex | Dindex))
}

/// The `isDdl` of a statement; `None` where Canal leaves it out.
pub(crate) fn is_ddl(kind: Option<StatementKind>) -> Option<bool> {
    kind.map(|kind| !matches!(kind, StatementKind::Insert | StatementKind::Update | StatementKind::Delete))
}

/// The `java.sql.Types` number that Canal gives a value. It depends on the value too.
pub(crate) fn sql_type(kind: &Kind, state: State) -> i32 {
    const BIT: i32 = -7;
    const TINYINT: i32 = -6;
    const BIGINT: i32 = -5;
    const CHAR: i32 = 1;
    const DECIMAL: i32 = 3;
    const INTEGER: i32 = 4;
    const SMALLINT: i32 = 5;
    const REAL: i32 = 7;
    const DOUBLE: i32 = 8;
    const VARCHAR: i32 = 12;
    const DATE: i32 = 91;
    const TIME: i32 = 92;
    const TIMESTAMP: i32 = 93;
    const OTHER: i32 = 1111;
    const BLOB: i32 = 2004;
    const CLOB: i32 = 2005;
    match (kind, state) {
        (Kind::TinyInt, State::LargeUnsigned) => SMALLINT,
        (Kind::SmallInt, State::LargeUnsigned) => INTEGER,
        (Kind::Int, State::LargeUnsigned) => BIGINT,
        (Kind::BigInt, State::LargeUnsigned) => DECIMAL,
        (Kind::Set { .. }, State::Null) => BLOB,
        (Kind::Json, State::Null) => OTHER,
        (Kind::TinyInt, _) => TINYINT,
        (Kind::SmallInt, _) => SMALLINT,
        (Kind::MediumInt | Kind::Int | Kind::Enum { .. }, _) => INTEGER,
        (Kind::BigInt, _) => BIGINT,
        (Kind::Decimal { .. }, _) => DECIMAL,
        (Kind::Float, _) => REAL,
        (Kind::Double, _) => DOUBLE,
        (Kind::Bit { .. } | Kind::Set { .. }, _) => BIT,
        (Kind::Date, _) => DATE,
        (Kind::Time { .. }, _) => TIME,
        (Kind::DateTime { .. } | Kind::Timestamp { .. }, _) => TIMESTAMP,
        (Kind::Char { .. }, _) => CHAR,
        (Kind::VarChar { .. } | Kind::Year | Kind::Json | Kind::Uuid | Kind::Inet4 | Kind::Inet6, _) => {
            VARCHAR
        }
        (Kind::Text { .. }, _) => CLOB,
        (
            Kind::Binary { .. }
            | Kind::VarBinary { .. }
            | Kind::Blob { .. }
            | Kind::Geometry
            | Kind::Vector { .. },
            _,
        ) => BLOB,
    }
}

/// As `sql_type`, but a label is text, and consumers convert values by this number.
#[inline]
pub(crate) fn column_sql_type(plan: &canal_model::TablePlan, column: usize, state: State) -> i32 {
    match &plan.table.columns[column].kind {
        Kind::Enum { .. } | Kind::Set { .. } if plan.layout.has_labels() => {
            sql_type(&Kind::VarChar { length: 0 }, state)
        }
        kind => sql_type(kind, state),
    }
}
