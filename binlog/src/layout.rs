//! A table's rows, compiled: for each column, how to find its bytes and how to write them.

use canal_charset::Charset;
use canal_schema::{Column, Dialect, Kind, Table};
use jiff::tz::TimeZone;

use crate::table_map::Stored;
use crate::value::{Render, decimal};
use crate::{Cursor, Mask, Mismatch, Result, TableMap};

/// Choices about how values are written.
#[derive(Clone, Debug)]
pub struct TextOptions {
    pub time_zone: TimeZone,
    pub enum_labels: bool,
    /// Before 8.0.4, MySQL prints a whole double in a JSON document as `1`, not `1.0`.
    pub bare_json_doubles: bool,
}

#[derive(Debug)]
pub struct Layout {
    pub(crate) columns: Vec<ColumnReader>,
    /// Those of the columns once more, close together for stepping through a row.
    pub(crate) extents: Vec<Extent>,
    pub(crate) json_columns: usize,
    /// The columns that have a mask.
    pub(crate) masked: Vec<usize>,
    has_labels: bool,
}

#[derive(Debug)]
pub(crate) struct ColumnReader {
    extent: Extent,
    /// `None` for a column that is stepped over.
    pub(crate) render: Option<Render>,
    /// The column's number among the JSON columns, with its name.
    pub(crate) json: Option<Box<(usize, String)>>,
    pub(crate) mask: Option<Box<dyn Mask>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Extent {
    Fixed(u8),
    /// Behind a length of this many bytes.
    Prefixed(u8),
}

impl ColumnReader {
    /// 0 if the values differ in length.
    pub(crate) fn fixed_len(&self) -> u8 {
        if let Extent::Fixed(len) = self.extent { len } else { 0 }
    }

    #[inline(always)]
    pub(crate) fn take<'a>(&self, data: &mut Cursor<'a>) -> Result<&'a [u8]> {
        match self.extent {
            Extent::Fixed(len) => data.take(len.into()),
            Extent::Prefixed(1) => data.prefixed(1),
            Extent::Prefixed(2) => data.prefixed(2),
            Extent::Prefixed(width) => data.prefixed(width.into()),
        }
    }
}

impl Layout {
    /// Compiles the rows of `map`, if `table` agrees with it. Only `wanted` columns become cells.
    pub fn new(
        map: &TableMap,
        table: &Table,
        options: &TextOptions,
        wanted: impl Fn(&Column) -> bool,
    ) -> std::result::Result<Self, Mismatch> {
        map.check(table)?;
        let mut layout = Self {
            columns: Vec::with_capacity(map.columns.len()),
            extents: Vec::with_capacity(map.columns.len()),
            json_columns: 0,
            masked: Vec::new(),
            has_labels: options.enum_labels,
        };
        for (mapped, column) in map.columns.iter().zip(&table.columns) {
            let (extent, mut render) = compile(mapped.stored, column, options);
            if column.is_unsure && matches!(mapped.stored, Stored::Int { .. }) {
                render = Render::Natural;
            }
            if (map.doubts_charsets || column.is_unsure)
                && mapped.charset().is_none()
                && column.charset.is_some()
            {
                render = match render {
                    Render::Text(_) => Render::Ascii { compressed: false },
                    Render::CompressedText(_) => Render::Ascii { compressed: true },
                    other => other,
                };
            }
            let is_json = matches!(mapped.stored, Stored::Json { .. });
            let json = is_json.then(|| Box::new((layout.json_columns, column.name.clone())));
            layout.json_columns += usize::from(is_json);
            let render = (!column.internal && wanted(column)).then_some(render);
            layout.extents.push(extent);
            layout.columns.push(ColumnReader { extent, render, json, mask: None });
        }
        Ok(layout)
    }

    /// One that only steps over the rows of `map`. `None` if even that needs the table's definition, as it does
    /// for MariaDB's old temporal types.
    pub fn for_counting(map: &TableMap, dialect: Dialect) -> Option<Self> {
        let options = TextOptions { time_zone: TimeZone::UTC, enum_labels: false, bare_json_doubles: false };
        let any = Column::new("", Kind::Int, false, None, dialect);
        let reader = |stored| match stored {
            Stored::OldTime | Stored::OldDateTime | Stored::OldTimestamp if dialect.mariadb => None,
            _ => {
                let (extent, _) = compile(stored, &any, &options);
                Some(ColumnReader { extent, render: None, json: None, mask: None })
            }
        };
        let columns: Vec<_> = map.columns.iter().map(|it| reader(it.stored)).collect::<Option<_>>()?;
        Some(Self {
            extents: columns.iter().map(|it| it.extent).collect(),
            columns,
            json_columns: map.columns.iter().filter(|it| matches!(it.stored, Stored::Json { .. })).count(),
            masked: Vec::new(),
            has_labels: false,
        })
    }

    /// Whether ENUM and SET are written as labels.
    pub fn has_labels(&self) -> bool {
        self.has_labels
    }
}

fn compile(stored: Stored, column: &Column, options: &TextOptions) -> (Extent, Render) {
    use Extent::{Fixed, Prefixed};
    let length_of = |max_bytes: u32| Prefixed(if max_bytes > 255 { 2 } else { 1 });
    let text = |compressed: bool| {
        // MariaDB's `utf8` may have meant utf8mb4, which reads all that utf8mb3 can hold.
        let charset = match column.charset {
            Some(Charset::UTF8MB3) => Charset::UTF8MB4,
            other => other.unwrap_or(Charset::BINARY),
        };
        if compressed { Render::CompressedText(charset) } else { Render::Text(charset) }
    };
    let json = Render::Json { bare_doubles: options.bare_json_doubles };
    let zone = || options.time_zone.clone();
    let digits = match column.kind {
        Kind::Time { precision } | Kind::DateTime { precision } | Kind::Timestamp { precision } => {
            precision.min(6)
        }
        _ => 0,
    };
    match stored {
        Stored::Int { bytes } => {
            (Fixed(bytes), if column.unsigned { Render::Unsigned } else { Render::Signed })
        }
        Stored::Float => (Fixed(4), Render::Float),
        Stored::Double => (Fixed(8), Render::Double),
        Stored::Decimal { precision, scale } => {
            (Fixed(decimal::stored_len(precision, scale)), Render::Decimal { precision, scale })
        }
        Stored::Bit { bits } => (Fixed(bits.div_ceil(8)), Render::Bit),
        Stored::Year => (Fixed(1), Render::Year),
        Stored::Date => (Fixed(3), Render::Date),
        Stored::Time { precision } => (Fixed(3 + precision.div_ceil(2)), Render::Time(precision)),
        Stored::DateTime { precision } => (Fixed(5 + precision.div_ceil(2)), Render::DateTime(precision)),
        Stored::Timestamp { precision } => {
            (Fixed(4 + precision.div_ceil(2)), Render::Timestamp(precision, zone()))
        }
        Stored::OldTime => (Fixed([3, 4, 4, 5, 5, 5, 6][usize::from(digits)]), Render::OldTime(digits)),
        Stored::OldDateTime => {
            (Fixed([8, 6, 6, 7, 7, 7, 8][usize::from(digits)]), Render::OldDateTime(digits))
        }
        Stored::OldTimestamp => (Fixed(4 + digits.div_ceil(2)), Render::OldTimestamp(digits, zone())),
        Stored::Fixed { max_bytes } => {
            let render = match column.kind {
                Kind::Binary { .. } => Render::Binary { length: max_bytes as usize },
                Kind::Uuid => Render::Uuid,
                Kind::Inet4 => Render::Inet4,
                Kind::Inet6 => Render::Inet6,
                _ => text(false),
            };
            (length_of(max_bytes), render)
        }
        Stored::Varying { max_bytes, compressed } => (length_of(max_bytes), text(compressed)),
        Stored::Blob { length_bytes, compressed } => (Prefixed(length_bytes), text(compressed)),
        Stored::Enum { bytes } | Stored::Set { bytes } => {
            let render = match &column.kind {
                Kind::Enum { labels } if options.enum_labels => Render::EnumLabel(labels.as_slice().into()),
                Kind::Set { labels } if options.enum_labels => Render::SetLabels(labels.as_slice().into()),
                _ => Render::Ordinal,
            };
            (Fixed(bytes), render)
        }
        Stored::Json { length_bytes } => (Prefixed(length_bytes), json),
        Stored::Array => (Prefixed(4), json),
        Stored::Geometry { length_bytes } | Stored::Vector { length_bytes } => {
            (Prefixed(length_bytes), Render::Text(Charset::BINARY))
        }
    }
}

#[cfg(test)]
impl Layout {
    /// One that only steps over columns of these extents.
    pub(crate) fn of_extents(extents: Vec<Extent>) -> Self {
        let reader = |&extent| ColumnReader { extent, render: None, json: None, mask: None };
        let columns = extents.iter().map(reader).collect();
        Self { columns, extents, json_columns: 0, masked: Vec::new(), has_labels: false }
    }
}
