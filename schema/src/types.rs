//! Turns a declared type into a column, now that its charset is known.

use canal_charset::Charset;

use crate::column::{COMPRESSED, Column, Kind, Spelling};
use crate::session::Dialect;
use crate::syntax::{Base, ColumnSpec, Label, Result};

impl ColumnSpec {
    /// `inherited` is the table's charset, or why it is not known. `forced` is that of a CONVERT TO in the
    /// same statement, which beats even a column's own.
    pub(crate) fn resolve(
        &self,
        replaced: Option<&Column>,
        inherited: &Result<Charset>,
        forced: Option<Charset>,
        dialect: Dialect,
    ) -> Result<Column> {
        let charset = || match (self.data_type.charset, forced) {
            (Some(Charset::BINARY), _) => Ok(Charset::BINARY),
            (_, Some(charset)) | (Some(charset), None) => Ok(charset),
            (None, None) => inherited
                .clone()
                .map_err(|why| format!("column `{}` inherits its charset, but {why}", self.name)),
        };
        let base = match (&self.data_type.base, replaced) {
            // Beside a CONVERT TO, MySQL 8 ignores the declared size and keeps the old column's room.
            (Base::Text { length_bytes: ..4 }, Some(old))
                if forced.is_some() && dialect.mysql_since(80000) =>
            {
                &Base::TextFor(old.room())
            }
            (declared, _) => declared,
        };
        let (kind, charset) = match base {
            Base::Fixed(kind) => (kind.clone(), None),
            text => charset().map(|charset| (text.kind(charset, dialect), Some(charset)))?,
        };
        let mut spelling = self.data_type.spelling.clone();
        if !kind.is_number() {
            (spelling.unsigned, spelling.zerofill) = (false, false);
        }
        Ok(Column {
            column_type: kind.spell(&spelling, dialect),
            nullable: self.nullable,
            system_time: self.system_time,
            ..Column::new(&self.name, kind, spelling.unsigned, charset, dialect)
        })
    }
}

impl Column {
    /// The characters for which the server makes room when it converts this column to a TEXT.
    fn room(&self) -> u32 {
        let length = match self.kind {
            Kind::Char { length }
            | Kind::VarChar { length }
            | Kind::Binary { length }
            | Kind::VarBinary { length } => length,
            Kind::Text { length_bytes } | Kind::Blob { length_bytes } => capacity(length_bytes),
            Kind::Json | Kind::Geometry => u32::MAX,
            _ => 0,
        };
        length / self.bytes_per_character()
    }

    pub(crate) fn bytes_per_character(&self) -> u32 {
        self.charset.map_or(1, Charset::max_len)
    }

    /// CONVERT TO CHARACTER SET, under which a column keeps its room in characters.
    pub(crate) fn convert(&mut self, to: Charset, dialect: Dialect) {
        if self.charset.is_none_or(|from| from == Charset::BINARY) {
            return;
        }
        let base = match self.kind {
            Kind::Char { length } => Base::Char(length),
            Kind::VarChar { length } => Base::VarChar(length),
            Kind::Text { .. } => Base::TextFor(self.room()),
            _ => {
                self.charset = Some(to);
                return;
            }
        };
        self.kind = base.kind(to, dialect);
        self.charset = self.kind.has_charset().then_some(to);
        let spelling = Spelling { compressed: self.column_type.ends_with(COMPRESSED), ..Spelling::default() };
        self.column_type = self.kind.spell(&spelling, dialect);
    }
}

impl Base {
    fn kind(&self, charset: Charset, dialect: Dialect) -> Kind {
        let binary = charset == Charset::BINARY;
        let bytes = |characters: u32| characters.saturating_mul(charset.max_len());
        let large =
            |length_bytes| if binary { Kind::Blob { length_bytes } } else { Kind::Text { length_bytes } };
        let large_for = |length| large((1..4).find(|&size| bytes(length) <= capacity(size)).unwrap_or(4));
        let labels = |labels: &[Label]| labels.iter().map(|label| label.stored(charset)).collect();
        let longest_varchar = if dialect.mariadb { 65532 } else { 65535 };
        match *self {
            Base::Fixed(ref kind) => kind.clone(),
            Base::Char(length) if binary => Kind::Binary { length },
            Base::Char(length) => Kind::Char { length },
            // Outside strict mode, a VARCHAR that is too long becomes a TEXT.
            Base::VarChar(length) if bytes(length) > longest_varchar => large_for(length),
            Base::VarChar(length) if binary => Kind::VarBinary { length },
            Base::VarChar(length) => Kind::VarChar { length },
            Base::Text { length_bytes } => large(length_bytes),
            Base::TextFor(length) => large_for(length),
            Base::Enum(ref declared) => Kind::Enum { labels: labels(declared) },
            Base::Set(ref declared) => Kind::Set { labels: labels(declared) },
        }
    }
}

/// The bytes that a TEXT or BLOB holds.
fn capacity(length_bytes: u8) -> u32 {
    u32::MAX >> (8 * (4 - length_bytes.clamp(1, 4)))
}
