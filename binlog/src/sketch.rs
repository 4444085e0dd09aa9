//! What a table map settles of a table that later DDL has changed.

use canal_charset::Charset;
use canal_schema::{Column, Dialect, Kind, Sketch, Table};

use crate::TableMap;
use crate::definition::{derive, difference};
use crate::table_map::{MappedColumn, Stored};

/// The id of a collation whose characters are single bytes.
const LATIN1: u64 = 8;

impl TableMap {
    /// The one table that fits both the sketch and this map, or why there is none. A column stays
    /// [unsure](Column::is_unsure) if the map lacks its sign or its charset.
    pub fn complete(&self, sketch: &Sketch, dialect: Dialect) -> Result<Table, String> {
        let known: Vec<_> = sketch.table.columns.iter().filter(|column| !column.internal).collect();
        let mut fitting: Vec<_> = match &*sketch.loose {
            [] => vec![known],
            [loose] => (0..=known.len()).map(|at| [&known[..at], &[loose], &known[at..]].concat()).collect(),
            _ => return Err("later DDL dropped or moved several of its columns".into()),
        };
        let fits = |(mapped, column): (_, &&Column)| column.is_unsure || difference(mapped, column).is_none();
        fitting.retain(|it| it.len() == self.columns.len() && self.columns.iter().zip(it).all(fits));
        let columns = match (&*fitting, sketch.loose.first()) {
            ([only], _) => only,
            ([_, ..], Some(loose)) => {
                return Err(format!(
                    "later DDL dropped or moved `{}`, which fits in several places",
                    loose.name
                ));
            }
            _ => return Err("its rows do not fit what later DDL tells of it".into()),
        };
        let settle = |(mapped, column): (_, &&Column)| match column.is_unsure {
            true => settle(mapped, column, dialect).ok_or_else(|| {
                format!("later DDL changed `{}`, and the binlog omits its former type", column.name)
            }),
            false => Ok(Column::clone(column)),
        };
        let columns = self.columns.iter().zip(columns).map(settle).collect::<Result<_, _>>()?;
        Ok(Table { columns, ..sketch.table.clone() })
    }
}

/// The column that is stored as `mapped`, and that became `later`.
fn settle(mapped: &MappedColumn, later: &Column, dialect: Dialect) -> Option<Column> {
    let is_text =
        matches!(mapped.stored, Stored::Fixed { .. } | Stored::Varying { .. } | Stored::Blob { .. });
    let lacks_charset = is_text && mapped.collation.is_none();
    let is_unsure = lacks_charset || matches!(mapped.stored, Stored::Int { .. }) && mapped.unsigned.is_none();
    let derived = match later.kind {
        // The log leaves out both a CHAR's spaces and a BINARY's zeros.
        Kind::Binary { .. }
        | Kind::VarBinary { .. }
        | Kind::Blob { .. }
        | Kind::Uuid
        | Kind::Inet4
        | Kind::Inet6
            if lacks_charset && matches!(mapped.stored, Stored::Fixed { .. }) =>
        {
            return None;
        }
        Kind::Char { .. } | Kind::VarChar { .. } | Kind::Text { .. }
            if later.charset.is_some_and(Charset::keeps_ascii) && difference(mapped, later).is_none() =>
        {
            later.clone()
        }
        _ => {
            let collation = mapped.collation.or(lacks_charset.then_some(LATIN1));
            derive(&MappedColumn { name: Some(later.name.clone()), collation, ..mapped.clone() }, dialect)?
        }
    };
    Some(Column { is_unsure, primary_key: later.primary_key, generated: later.generated, ..derived })
}
