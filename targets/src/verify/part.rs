//! What is compared with what. No I/O.

use std::mem::discriminant;
use std::sync::Arc;

use canal_charset::Charset;
use canal_model::RowRules;
use canal_model::target::Ancestors;
use canal_schema::{Column, Kind, Table};

use crate::field::{Field, is_exact_number};
use crate::followed::Followed;
use crate::mapping::Mapping;
use crate::{Failure, Result};

/// One table of the source.
pub(super) struct Shard {
    pub(super) mapping: Mapping,
    pub(super) stored: Arc<Table>,
    pub(super) ancestors: Ancestors,
    pub(super) has_transactions: bool,
}

impl Shard {
    pub(super) fn member(&self) -> usize {
        self.mapping.followed.member
    }

    /// The source's name for the column at `place`.
    pub(super) fn source_column(&self, place: usize) -> &str {
        let column = self.mapping.followed.shape.places.iter().position(|it| *it == Some(place));
        column.map_or("", |column| &self.stored.columns[column].name)
    }

    /// Whether the text of its SELECT has the digests of its cells, so that it need not be converted.
    pub(super) fn is_selected_as_cells(&self, rules: &RowRules) -> bool {
        let Followed { shape, charsets, .. } = &*self.mapping.followed;
        let is_verbatim = |(column, own): (&Column, &Option<Charset>)| match column.kind {
            Kind::Enum { .. } | Kind::Set { .. } | Kind::Json | Kind::Geometry | Kind::Vector { .. } => false,
            _ => own.is_some() || column.charset.is_none_or(|it| it.name().starts_with("utf8")),
        };
        let has_all_columns = shape.places.iter().all(Option::is_some) && shape.source_place().is_none();
        has_all_columns
            && shape.masked.is_empty()
            && !rules.tests_rows_of(&shape.placement.source)
            && self.stored.columns.iter().zip(charsets).all(is_verbatim)
    }

    /// The place of the integer that its key begins with, if both servers can find a range of that.
    fn leading_integer(&self) -> Option<usize> {
        use Kind::*;
        let shape = &self.mapping.followed.shape;
        let place = *shape.key.iter().find(|place| Some(**place) != shape.source_place())?;
        let Field { source, actual, .. } = &self.mapping.fields[place];
        let is_integer = matches!(source.kind, TinyInt | SmallInt | MediumInt | Int | BigInt);
        let is_found =
            is_exact_number(&actual.kind) && actual.column_type != "boolean" && self.mapping.can_upsert;
        Some(place).filter(|_| is_integer && is_found && !actual.nullable && !shape.masked.contains(&place))
    }
}

/// What a column counts for.
#[derive(Clone, Copy)]
pub(super) struct Role {
    /// Its place in the first shard.
    pub(super) number: usize,
    /// It tells a row from others, as all do in a table with no key.
    pub(super) identifies: bool,
}

/// Rows of the target's table, with the source's tables that they must be the rows of.
pub(super) struct Part {
    /// The target's rows are read as rows of the first.
    pub(super) shards: Vec<Arc<Shard>>,
    /// For each shard and each of its columns; `None` for one that not all have alike.
    pub(super) roles: Vec<Vec<Option<Role>>>,
    /// Which of the target's rows belong to it, as SQL.
    pub(super) test: String,
    /// It is the rows that name no table of the source as theirs, so there should be none.
    pub(super) is_remainder: bool,
    /// For each shard, the place of the integer by which it is read in ranges.
    pub(super) ranged: Option<Vec<usize>>,
}

/// Whether a value of the target has the same digest by either field.
fn is_alike(a: &Field, b: &Field) -> bool {
    let is_text = |field: &Field| {
        matches!(field.source.kind, Kind::Char { .. } | Kind::VarChar { .. } | Kind::Text { .. })
    };
    let kinds = [&a.source.kind, &b.source.kind];
    let is_of_one_class = discriminant(kinds[0]) == discriminant(kinds[1])
        || kinds.into_iter().all(is_exact_number)
        || is_text(a) && is_text(b);
    a.quoted == b.quoted && a.charset == b.charset && a.is_key == b.is_key && is_of_one_class
}

impl Part {
    /// Those of one table of the target. `shards` is not empty.
    pub(super) fn all(shards: Vec<Arc<Shard>>) -> Result<Vec<Self>> {
        let label_column = |shard: &Shard| {
            let place = shard.mapping.followed.shape.source_place()?;
            Some(shard.mapping.fields[place].quoted.clone())
        };
        let column = label_column(&shards[0]);
        let Some(column) = column.as_ref().filter(|_| shards.iter().all(|it| label_column(it) == column))
        else {
            return Ok(vec![Self::new(shards, "TRUE".to_owned())?]);
        };
        let labels: Vec<_> =
            shards.iter().map(|it| it.mapping.dialect.text(&it.mapping.followed.label)).collect();
        let others = format!("({column} IS NULL OR {column} NOT IN ({}))", labels.join(", "));
        let remainder =
            Self { is_remainder: true, ranged: None, ..Self::new(vec![shards[0].clone()], others)? };
        let own = shards.iter().map(|shard| Self::new(vec![shard.clone()], shard.mapping.own_rows()));
        own.chain([Ok(remainder)]).collect()
    }

    fn new(shards: Vec<Arc<Shard>>, test: String) -> Result<Self> {
        let (model, identity) = (&shards[0].mapping, shards[0].mapping.identity());
        let is_common =
            |field| shards.iter().all(|it| it.mapping.fields.iter().any(|other| is_alike(field, other)));
        let common: Vec<_> = model.fields.iter().enumerate().filter(|(_, field)| is_common(field)).collect();
        let role = |field: &Field| {
            let (number, _) = *common.iter().find(|(_, it)| it.quoted == field.quoted)?;
            Some(Role { number, identifies: identity.contains(&number) })
        };
        let roles: Vec<Vec<_>> =
            shards.iter().map(|it| it.mapping.fields.iter().map(role).collect()).collect();
        let has_other_key = |(shard, roles): &(&Arc<Shard>, &Vec<Option<Role>>)| {
            shard.mapping.identity().into_iter().any(|place| roles[place].is_none())
        };
        if let Some((shard, _)) = shards.iter().zip(&roles).find(has_other_key) {
            return Err(Failure::Definite(format!(
                "the rows of {} are told apart by other columns than those of the tables that it is merged with; give \
                 the route a source_column",
                shard.mapping.followed.label
            )));
        }
        let ranged = shards.iter().map(|shard| shard.leading_integer()).collect::<Option<Vec<_>>>();
        let is_one_column = |places: &Vec<usize>| {
            roles
                .iter()
                .zip(places)
                .all(|(roles, place)| roles[*place].is_some_and(|it| it.number == places[0]))
        };
        Ok(Self { ranged: ranged.filter(is_one_column), shards, roles, test, is_remainder: false })
    }

    pub(super) fn model(&self) -> &Mapping {
        &self.shards[0].mapping
    }

    pub(super) fn has_key(&self) -> bool {
        !self.model().key().is_empty()
    }

    /// Whether its rows at the target name its one shard as their source.
    pub(super) fn is_labelled(&self) -> bool {
        self.shards.len() == 1 && !self.is_remainder && self.model().followed.shape.source_place().is_some()
    }

    /// The shards to read from one member of the group, with their numbers.
    pub(super) fn shards_of(&self, member: usize) -> impl Iterator<Item = (usize, &Shard)> {
        let shards = self.shards.iter().map(|shard| &**shard).enumerate();
        shards.filter(move |(_, shard)| !self.is_remainder && shard.member() == member)
    }

    /// The columns that are not compared.
    pub(super) fn uncommon_columns(&self) -> impl Iterator<Item = &str> {
        let fields = self.shards.iter().flat_map(|shard| &shard.mapping.fields);
        fields
            .zip(self.roles.iter().flatten())
            .filter(|(_, role)| role.is_none())
            .map(|(it, _)| &*it.actual.name)
    }
}
