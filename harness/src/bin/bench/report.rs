//! Figures, their targets, and Markdown tables of them.

use std::time::Duration;

use crate::statistics::{Change, Comparison, median, spread};

pub(crate) struct Figure {
    pub(crate) name: String,
    measured: Quantity,
    target: Option<(Bound, f64)>,
    /// With one, the figure is judged against the baseline, and not against its target.
    pub(crate) comparison: Option<Comparison>,
}

#[derive(Clone, Copy)]
enum Bound {
    AtLeast,
    AtMost,
    Under,
}

#[derive(Clone, Copy)]
pub(crate) struct Quantity {
    value: f64,
    decimals: usize,
    unit: &'static str,
    is_speed: bool,
}

impl Quantity {
    fn new(value: f64, decimals: usize, unit: &'static str) -> Self {
        Self { value, decimals, unit, is_speed: false }
    }

    pub(crate) fn rate(rows: u64, time: Duration) -> Self {
        Self { is_speed: true, ..Self::new(rows as f64 / time.as_secs_f64(), 0, " rows/s") }
    }

    /// One rate over another.
    pub(crate) fn share(value: f64) -> Self {
        Self { is_speed: true, ..Self::ratio(value) }
    }

    pub(crate) fn count(value: f64) -> Self {
        Self::new(value, 0, "")
    }

    pub(crate) fn ratio(value: f64) -> Self {
        Self::new(value, 2, "")
    }

    pub(crate) fn percent(share: f64) -> Self {
        Self::new(share * 100.0, 3, "%")
    }

    pub(crate) fn mebibytes(value: f64) -> Self {
        Self::new(value, 1, " MiB")
    }

    pub(crate) fn seconds(time: Duration) -> Self {
        Self::new(time.as_secs_f64(), 2, " s")
    }

    pub(crate) fn milliseconds(time: Duration) -> Self {
        Self::new(time.as_secs_f64() * 1e3, 2, " ms")
    }

    pub(crate) fn microseconds(time: Duration) -> Self {
        Self::new(time.as_secs_f64() * 1e6, 1, " µs")
    }
}

/// A target is in the unit of its figure.
impl Figure {
    pub(crate) fn new(name: impl Into<String>, measured: Quantity) -> Self {
        Self { name: name.into(), measured, target: None, comparison: None }
    }

    pub(crate) fn at_least(self, target: f64) -> Self {
        Self { target: Some((Bound::AtLeast, target)), ..self }
    }

    pub(crate) fn at_most(self, target: f64) -> Self {
        Self { target: Some((Bound::AtMost, target)), ..self }
    }

    pub(crate) fn under(self, target: f64) -> Self {
        Self { target: Some((Bound::Under, target)), ..self }
    }

    pub(crate) fn value(&self) -> f64 {
        self.measured.value
    }

    /// This figure, as the rounds of both builds have measured it.
    pub(crate) fn compared(self, ours: Vec<f64>, baseline: Vec<f64>) -> Self {
        let is_more_better = self.measured.is_speed || matches!(self.target, Some((Bound::AtLeast, _)));
        Self { comparison: Some(Comparison { ours, baseline, is_more_better }), ..self }
    }

    pub(crate) fn is_missed(&self) -> bool {
        if let Some(comparison) = &self.comparison {
            return comparison.change() == Change::Worse;
        }
        let value = self.measured.value;
        !self.target.is_none_or(|(bound, target)| match bound {
            Bound::AtLeast => value >= target,
            Bound::AtMost => value <= target,
            Bound::Under => value < target,
        })
    }

    fn cells(&self) -> [String; 4] {
        let Quantity { value, decimals, unit, .. } = self.measured;
        let (target, verdict) = self.target.map_or_else(Default::default, |(bound, target)| {
            let bound = match bound {
                Bound::AtLeast => "at least",
                Bound::AtMost => "at most",
                Bound::Under => "under",
            };
            (format!("{bound} {target}{unit}"), if self.is_missed() { "**MISSED**" } else { "met" })
        });
        [self.name.clone(), format!("{value:.decimals$}{unit}"), target, verdict.to_owned()]
    }

    fn compared_cells(&self) -> Option<[String; 5]> {
        let (comparison, Quantity { decimals, unit, .. }) = (self.comparison.as_ref()?, self.measured);
        let middle = |rounds: &[f64]| median(rounds.iter().copied());
        let cell =
            |rounds: &[f64]| format!("{:.decimals$}{unit} ±{:.0}%", middle(rounds), spread(rounds) * 100.0);
        let ratio = middle(&comparison.ours) / middle(&comparison.baseline);
        let verdict = match comparison.change() {
            Change::Better => "better",
            Change::Worse => "**WORSE**",
            Change::Noise => "within noise",
            Change::Unknown => "too few rounds",
        };
        Some([
            self.name.clone(),
            cell(&comparison.baseline),
            cell(&comparison.ours),
            if ratio.is_finite() { format!("{ratio:.2}") } else { String::new() },
            verdict.to_owned(),
        ])
    }
}

pub(crate) fn print_figures(figures: &[Figure]) {
    if let Some(rows) = figures.iter().map(Figure::compared_cells).collect() {
        return print_table(["Figure", "Baseline", "This build", "Ratio", "Result"], rows);
    }
    print_table(["Figure", "Measured", "Target", "Result"], figures.iter().map(Figure::cells).collect());
}

pub(crate) fn print_table<const N: usize>(heading: [&str; N], mut rows: Vec<[String; N]>) {
    rows.insert(0, heading.map(str::to_owned));
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max));
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    println!();
    for row in rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        println!("| {} |", cells.join(" | "));
    }
}

/// To the nearest thousand, as in `1,315,000`.
pub(crate) fn thousands(value: f64) -> String {
    match (value / 1000.0).round() as u64 {
        0 => "0".to_owned(),
        thousands @ ..1000 => format!("{thousands},000"),
        thousands => format!("{},{:03},000", thousands / 1000, thousands % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_missed_on_its_wrong_side_and_by_what_is_no_number() {
        let verdicts = |value| {
            let figure = || Figure::new("", Quantity::ratio(value));
            [figure(), figure().at_least(2.0), figure().at_most(2.0), figure().under(2.0)]
                .map(|figure| figure.is_missed())
        };
        assert_eq!(verdicts(1.999), [false, true, false, false]);
        assert_eq!(verdicts(2.0), [false, false, false, true]);
        assert_eq!(verdicts(2.001), [false, false, true, true]);
        assert_eq!(verdicts(f64::NAN), [false, true, true, true]);
    }
}
