//! Assembles the row rules of an instance, and those that a sink adds.

use canal_server::{RowRules, Secret};

use super::Result;
use super::table::{self, Setting};
use super::view::View;

pub(super) fn of_instance(view: &View) -> Result<RowRules> {
    assemble(view, [table::WATCH, table::WHERE, table::MASK, table::SPLIT_KEYS])
}

pub(super) fn of_sink(view: &View) -> Result<RowRules> {
    assemble(view, [table::SINK_WATCH, table::SINK_WHERE, table::SINK_MASK, table::SINK_SPLIT_KEYS])
}

fn assemble(view: &View, [watches, conditions, masks, split]: [&'static Setting; 4]) -> Result<RowRules> {
    let mut rules = RowRules::default();
    rules.watches = view.get(watches)?;
    rules.conditions = view.get(conditions)?;
    rules.masks = view.get(masks)?;
    rules.split_key_changes = view.get(split)?;
    rules.secret = match view.one_of(&[table::MASK_SECRET, table::MASK_SECRET_FILE])? {
        Some(value) => view.secret_of(&value)?,
        None => Secret::default(),
    };
    match rules.check() {
        Ok(()) => Ok(rules),
        Err(error) => {
            Err(view.value(masks)?.place.error(format!("{error}, in {}", view.spelled(table::MASK_SECRET))))
        }
    }
}
