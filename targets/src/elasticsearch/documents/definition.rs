//! One kind of document: its settings, held against its SELECT. No I/O.

use std::collections::BTreeMap;

use canal_connector::{DocumentFault, DocumentSettings};
use canal_schema::Catalog;
use fancy_regex::Regex;

use super::select::Select;
use crate::elasticsearch::index::name_fault;

/// Each number is the place of a select item.
pub(super) struct Definition {
    pub(super) index: String,
    pub(super) select: Select,
    pub(super) id: usize,
    pub(super) routing: Option<usize>,
    /// The items that are in the body.
    pub(super) members: Vec<usize>,
    pub(super) arrays: BTreeMap<usize, Regex>,
    pub(super) objects: Vec<usize>,
    pub(super) join: Option<Join>,
}

pub(super) struct Join {
    pub(super) field: String,
    pub(super) name: String,
    pub(super) parent: Option<usize>,
}

fn separator(text: &str) -> Result<Regex, String> {
    let regex = Regex::new(text).map_err(|error| format!("`{text}` is not a regular expression: {error}"))?;
    match regex.is_match("") {
        Ok(false) => Ok(regex),
        _ => Err(format!(
            "the separator `{text}` matches between all characters; put `\\` before a sign such as `|`"
        )),
    }
}

impl Definition {
    /// `catalog` is as for [`Select::new`].
    pub(super) fn new(settings: &DocumentSettings, catalog: Option<&Catalog>) -> Result<Self, DocumentFault> {
        let fault = |key, message| DocumentFault { key, message };
        let index = settings.index.trim().to_owned();
        if let Some(cause) = name_fault(&index) {
            return Err(fault("index", format!("{cause}; correct `{index}`")));
        }
        let database = settings.database.as_deref().map(str::trim).filter(|it| !it.is_empty());
        let select = Select::new(&settings.sql, database, catalog).map_err(|cause| fault("sql", cause))?;
        for (place, item) in select.items.iter().enumerate() {
            if item.name.is_empty() || select.item(&item.name) != Some(place) {
                return Err(fault(
                    "sql",
                    format!("the item `{:.80}` needs a name of its own; give it one with AS", item.sql),
                ));
            }
        }
        let item = |key, name: &String| {
            select.item(name).ok_or_else(|| {
                let names = canal_model::finding::listed(select.items.iter().map(|it| &it.name), 30);
                fault(key, format!("`{name}` is no item of the SELECT, which has {names}"))
            })
        };
        let items =
            |key, names: &[String]| names.iter().map(|name| item(key, name)).collect::<Result<Vec<_>, _>>();
        let (id, excluded) = (item("id", &settings.id)?, items("exclude", &settings.exclude)?);
        if select.items[id].inputs.is_empty() {
            return Err(fault(
                "id",
                format!("`{}` uses no column, so all documents would be one", settings.id),
            ));
        }
        let mut arrays = BTreeMap::new();
        for (name, text) in &settings.arrays {
            arrays.insert(item("arrays", name)?, separator(text).map_err(|cause| fault("arrays", cause))?);
        }
        let mut join = None;
        if let Some(given) = &settings.join {
            let (field, name) = (given.field.trim().to_owned(), given.name.trim().to_owned());
            let is_taken = select.item(&field).is_some_and(|it| !excluded.contains(&it));
            if field.is_empty() || name.is_empty() || is_taken {
                return Err(fault(
                    "join",
                    "a join needs a name, and a field that is no item of the body".to_owned(),
                ));
            }
            join = Some(Join {
                field,
                name,
                parent: given.parent.as_ref().map(|it| item("join", it)).transpose()?,
            });
        }
        let routing = settings.routing.as_ref().map(|it| item("routing", it)).transpose()?;
        let is_member =
            |it: &usize| !excluded.contains(it) && !["_id", "_routing"].contains(&&*select.items[*it].name);
        Ok(Self {
            index,
            id,
            routing: routing.or(join.as_ref().and_then(|it| it.parent)),
            members: (0..select.items.len()).filter(is_member).collect(),
            arrays,
            objects: items("objects", &settings.objects)?,
            join,
            select,
        })
    }

    /// The id, and then the routing if there is one.
    pub(super) fn address(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        [self.id].into_iter().chain(self.routing)
    }

    /// The columns of the main table that those are computed from.
    pub(super) fn address_columns(&self) -> Vec<&str> {
        let inputs = self.address().flat_map(|item| self.select.items[item].inputs.iter().flatten());
        let mut names: Vec<_> = inputs.filter(|it| it.table == 0).map(|it| &*it.name).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn define(sql: &str) -> Result<Definition, DocumentFault> {
        let (index, id, database) = ("i".to_owned(), "id".to_owned(), Some("d".to_owned()));
        Definition::new(
            &DocumentSettings { index, id, sql: sql.to_owned(), database, ..Default::default() },
            None,
        )
    }

    #[test]
    fn each_table_is_linked_as_far_as_that_is_safe() {
        let cases = [
            ("a LEFT JOIN b ON b.a = a.id AND b.on = 1 LEFT JOIN c ON (b.c = c.id)", "b.a=a.id c.id=b.c"),
            ("a, c, b WHERE c.id = b.c AND a.x = b.x AND a.y = b.y", "c.id=b.c b.x,y=a.x,y"),
            ("a JOIN b USING (k)", "b.k=a.k"),
            ("a LEFT JOIN b ON b.a = a.id OR b.x = 1", "b?"),
            ("a CROSS JOIN b LEFT JOIN c ON b.a = a.id AND c.id = a.c", "b? c.id=a.c"),
            ("a LEFT JOIN (SELECT s k, SUM(n) n FROM b GROUP BY 1) x ON x.k = a.id", "b.s=a.id!"),
            ("a LEFT JOIN (SELECT s, SUM(n) n FROM b GROUP BY t) x ON x.s = a.id", "b?"),
            ("a LEFT JOIN (SELECT s FROM b ORDER BY n LIMIT 5) x ON x.s = a.id", "b?"),
            (
                "a JOIN (SELECT s, MAX(id) m FROM b GROUP BY s) x ON x.s = a.id JOIN c ON c.id = x.m",
                "b.s=a.id! c.id=b.id",
            ),
            ("a WHERE EXISTS (SELECT * FROM b WHERE b.a = a.id)", "b.a=a.id"),
            ("a CROSS JOIN b WHERE NOT EXISTS (SELECT 1 FROM c WHERE b.a = a.id)", "b? c?"),
        ];
        for (from, expected) in cases {
            let Select { tables, links, .. } = define(&format!("SELECT a.id FROM {from}")).unwrap().select;
            let shown = tables.iter().zip(links).skip(1).map(|(table, link)| match link {
                Some(it) => {
                    let (own, theirs, sign) =
                        (it.own.join(","), it.theirs.join(","), if it.narrows { "!" } else { "" });
                    format!("{}.{own}={}.{theirs}{sign}", table.alias, tables[it.parent].alias)
                }
                None => format!("{}?", table.alias),
            });
            assert_eq!(shown.collect::<Vec<_>>().join(" "), expected, "{from}");
        }
    }

    #[test]
    fn the_sql_stays_as_it_was_typed() {
        let sql = "\u{feff}select `i``d` id, concat(n, 'it''s \\\\', \"\\\"\") # 名字\r\n from `t``x` where a or b -- c\r\n order by n;";
        let select = define(sql).unwrap().select;
        assert_eq!(
            select.sql(&["1".to_owned()], |table| format!("<{table}>")),
            "SELECT `i``d` AS id, concat(n, 'it''s \\\\', \"\\\"\"), 1, NULL FROM `d`.`t``x` WHERE (a OR b) \
             AND <0> AND TRUE"
        );
        assert_eq!([&select.items[1].name, &select.tables[0].name.table], ["n", "t`x"]);
        assert!(select.tables[0].columns.contains("i`d"));
    }

    #[test]
    fn mysqls_expressions_are_taken() {
        let all = r#"GROUP_CONCAT(DISTINCT a.n, '-', a.t ORDER BY a.n DESC SEPARATOR ';') ¦ CONVERT(a.t USING utf8)
            CONVERT(a.n, DECIMAL(10,2)) ¦ CONVERT(a.n, CHAR) ¦ CONVERT(a.n, SIGNED)
            CAST(a.n AS CHAR(10) CHARACTER SET utf8) ¦ CAST(a.n AS CHAR CHARSET utf8)
            CAST(a.n AS UNSIGNED INTEGER) ¦ CAST(a.t AS JSON) ¦ a.n MOD 2 ¦ MOD(a.n, 2) ¦ a.n DIV 2
            a.n XOR 1 ¦ a.n || 0 ¦ a.t->>'$.x' ¦ a.t->'$.x' ¦ DATE_ADD(a.d, INTERVAL 8 HOUR)
            a.d + INTERVAL a.n DAY
            TIMESTAMPDIFF(DAY, a.d, a.d) ¦ IF(a.key IS NULL, a.order, a.desc)
            a.t REGEXP 'x' ¦ a.t NOT RLIKE 'x' ¦ a.n = b'1' ¦ a.n = 0b1
            _utf8'x' = a.t ¦ TRIM(LEADING '0' FROM a.t) ¦ INSERT(REPLACE(a.t, 'a', 'b'), 1, 1, 'x')
            ISNULL(a.t) ¦ a.n <=> 1 ¦ a.t COLLATE utf8mb4_bin ¦ JSON_OBJECT('a', a.n)
            UNIX_TIMESTAMP(a.d) * 1000 ¦ CASE a.n WHEN 1 THEN "是" ELSE '否' END ¦ a.n ^ 1 << 2 ¦ TIME(a.d)
            TIMESTAMP(a.d) ¦ DATE '2024-01-02' < a.d ¦ SUBSTR(a.t, 1, 2) ¦ POSITION('a' IN a.t)
            JSON_VALUE(a.t, '$.a' RETURNING CHAR) ¦ FLOOR(a.n / 2) ¦ a.1st"#;
        let bare = |sql: &str| sql.to_uppercase().replace("MOD ", "%").replace(' ', "");
        let fault = |expr: &str| {
            let sql = format!("SELECT a.id, {expr} AS 'x' FROM user a FORCE INDEX (PRIMARY) GROUP BY a.id");
            match define(&sql).map(|it| it.select.items[1].sql.clone()) {
                Ok(written) => (bare(&written) != bare(expr)).then(|| format!("{expr}: {written}")),
                Err(fault) => Some(format!("{expr}: {}", fault.message)),
            }
        };
        let faults = Vec::from_iter(all.split(['¦', '\n']).filter_map(fault));
        assert!(faults.is_empty(), "{faults:#?}");
    }

    #[test]
    fn what_cannot_be_kept_current_is_refused() {
        let cases = [
            ("SELECT id FROM a; SELECT 1".to_owned(), "one SELECT"),
            ("SELECT id FROM a LIMIT 1".into(), "LIMIT"),
            ("SELECT id FROM a UNION SELECT id FROM b".into(), "UNION"),
            ("SELECT a.* FROM a".into(), "`*`"),
            ("SELECT id FROM (SELECT id FROM a) x".into(), "begin with the main table"),
            ("SELECT a.id FROM a RIGHT JOIN b ON b.a = a.id".into(), "RIGHT"),
            ("SELECT id FROM a WHERE t > NOW()".into(), "NOW()"),
            ("SELECT id, (SELECT CURRENT_DATE) d FROM a".into(), "CURRENT_DATE"),
            ("SELECT id, @x y FROM a".into(), "@x"),
            ("SELECT id, d.f(id) y FROM a".into(), "stored function"),
            ("SELECT id, COUNT(*) n FROM a".into(), "aggregate"),
            ("SELECT id, RANK() OVER (ORDER BY n) r FROM a".into(), "window"),
            ("SELECT id, x + y FROM a".into(), "a name of its own"),
            ("SELECT a.id, b.id FROM a JOIN b".into(), "a name of its own"),
            ("SELECT id, x.y FROM a".into(), "x.y is no column"),
            ("SELECT 1 id FROM a".into(), "uses no column"),
            ("SELECT n FROM a".into(), "`id` is no item"),
            (format!("SELECT id{} id FROM a", "+1".repeat(5_000)), "100 levels"),
            (format!("SELECT {}id{} FROM a", "(".repeat(5_000), ")".repeat(5_000)), "not understood"),
        ];
        for (sql, expected) in cases {
            let message = define(&sql).err().map(|it| it.message).unwrap_or_default();
            assert!(message.contains(expected), "{sql:.80}: {message}");
        }
    }

    #[test]
    fn any_text_gives_a_definition_or_a_fault() {
        let words: Vec<_> =
            "a b.c ( ) , = LEFT JOIN ON USING(k) WHERE GROUP BY 1 (SELECT FROM x ' `".split(' ').collect();
        let (mut rng, mut accepted) = (fastrand::Rng::with_seed(6), 0);
        for _ in 0..5_000 {
            let rest: Vec<_> = (0..rng.usize(..7)).map(|_| words[rng.usize(..words.len())]).collect();
            accepted += usize::from(define(&format!("SELECT id FROM b {}", rest.join(" "))).is_ok());
        }
        assert!((100..4_000).contains(&accepted), "{accepted}");
    }
}
