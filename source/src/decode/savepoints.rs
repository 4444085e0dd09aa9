//! Rollbacks. A server logs `ROLLBACK` or `ROLLBACK TO`, and the rows before it, when it cannot cut its log
//! cache: after a change to a temporary table, or to one without transactions.

use std::collections::BTreeMap;

/// Steps count a transaction's SAVEPOINT and ROLLBACK TO statements from 1. Step 0 is its start.
type Step = u64;

/// For each step that is rolled back to, the last step that does so.
#[derive(Clone, Debug, Default)]
pub(crate) struct Undone(BTreeMap<Step, Step>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Savepoints {
    step: Step,
    /// Each savepoint's step, and the number of changes before it.
    open: BTreeMap<String, (Step, usize)>,
    is_end_in_doubt: bool,
    undone: Undone,
    /// `undone` covers the whole transaction.
    is_scanned: bool,
    /// Changes are void until this step.
    void_until: Step,
}

impl Savepoints {
    /// For the next transaction. Nearly all have no savepoints.
    #[inline]
    pub(crate) fn clear(&mut self) {
        if self.step > 0 || self.is_scanned || !self.undone.0.is_empty() {
            *self = Self::default();
        }
        self.is_end_in_doubt = false;
    }

    pub(crate) fn set(&mut self, name: String, changes: usize) {
        self.step += 1;
        if self.is_scanned {
            self.void_until = self.void_until.max(self.undone.0.get(&self.step).copied().unwrap_or(0));
        }
        self.open.insert(name, (self.step, changes));
    }

    /// Whether `name` was set. The server also takes a name that differs in its accents.
    pub(crate) fn knows(&self, name: &str) -> bool {
        self.open.contains_key(name)
    }

    /// How many of the transaction's changes stay; `None` if the others were never made.
    pub(crate) fn roll_back(&mut self, name: &str) -> Option<usize> {
        self.step += 1;
        if self.is_scanned {
            return None;
        }
        let (step, changes) = *self.open.get(name)?;
        self.undone.0.insert(step, self.step);
        Some(changes)
    }

    pub(crate) fn roll_back_all(&mut self) {
        self.undone.0.insert(0, Step::MAX);
    }

    /// The log may end this transaction with a ROLLBACK.
    pub(crate) fn doubt_end(&mut self) {
        self.is_end_in_doubt = true;
    }

    /// Whether the changes so far could still be rolled back.
    #[inline]
    pub(crate) fn is_undecided(&self) -> bool {
        !self.is_scanned && (self.is_end_in_doubt || !self.open.is_empty())
    }

    /// Whether the present changes are known to be rolled back later.
    #[inline]
    pub(crate) fn is_void(&self) -> bool {
        self.step < self.void_until
    }

    pub(crate) fn into_undone(self) -> Undone {
        self.undone
    }

    /// Takes what a look ahead has found. Returns how many of the changes so far stay, if not all.
    pub(crate) fn apply_rollbacks(&mut self, undone: Undone) -> Option<usize> {
        let mut kept = None;
        for (step, changes) in self.open.values().copied().chain([(0, 0)]) {
            if let Some(until) = undone.0.get(&step).filter(|until| **until > self.step) {
                self.void_until = self.void_until.max(*until);
                kept = Some(kept.map_or(changes, |kept: usize| kept.min(changes)));
            }
        }
        (self.undone, self.is_scanned) = (undone, true);
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy)]
    enum Op {
        Change,
        Set(u8),
        RollBack(u8),
    }

    /// The surviving changes, with a look ahead before op `at`.
    fn run(ops: &[Op], mut scan: Option<(usize, Undone)>) -> (Vec<usize>, Undone) {
        let (mut savepoints, mut changes) = (Savepoints::default(), Vec::new());
        for (index, op) in ops.iter().enumerate() {
            if let Some((_, undone)) = scan.take_if(|(at, _)| *at == index) {
                changes.truncate(savepoints.apply_rollbacks(undone).unwrap_or(usize::MAX));
            }
            match op {
                Op::Change if savepoints.is_void() => {}
                Op::Change => changes.push(index),
                Op::Set(name) => savepoints.set(name.to_string(), changes.len()),
                Op::RollBack(name) => {
                    changes.truncate(savepoints.roll_back(&name.to_string()).unwrap_or(usize::MAX))
                }
            }
        }
        (changes, savepoints.into_undone())
    }

    #[test]
    fn looking_ahead_at_any_moment_keeps_the_same_changes() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..3000 {
            let (mut ops, mut stack) = (Vec::new(), Vec::new());
            for _ in 0..20 {
                ops.push(match rng.u8(..4) {
                    0 => {
                        let name = rng.u8(..4);
                        stack.retain(|known| *known != name);
                        stack.push(name);
                        Op::Set(name)
                    }
                    1 if !stack.is_empty() => {
                        stack.truncate(rng.usize(1..=stack.len()));
                        Op::RollBack(stack[stack.len() - 1])
                    }
                    _ => Op::Change,
                });
            }
            let (expected, undone) = run(&ops, None);
            assert_eq!(run(&ops, Some((rng.usize(..ops.len()), undone))).0, expected);
        }
    }
}
