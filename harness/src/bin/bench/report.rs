//! Figures, their targets, and Markdown tables of them.

use std::time::Duration;

pub(crate) struct Figure {
    pub(crate) name: String,
    measured: Quantity,
    target: Option<(Bound, f64)>,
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
}

impl Quantity {
    pub(crate) fn count(value: f64) -> Self {
        Self { value, decimals: 0, unit: "" }
    }

    pub(crate) fn ratio(value: f64) -> Self {
        Self { value, decimals: 2, unit: "" }
    }

    pub(crate) fn percent(share: f64) -> Self {
        Self { value: share * 100.0, decimals: 3, unit: "%" }
    }

    pub(crate) fn mebibytes(value: f64) -> Self {
        Self { value, decimals: 1, unit: " MiB" }
    }

    pub(crate) fn seconds(time: Duration) -> Self {
        Self { value: time.as_secs_f64(), decimals: 2, unit: " s" }
    }

    pub(crate) fn milliseconds(time: Duration) -> Self {
        Self { value: time.as_secs_f64() * 1e3, decimals: 2, unit: " ms" }
    }

    pub(crate) fn microseconds(time: Duration) -> Self {
        Self { value: time.as_secs_f64() * 1e6, decimals: 1, unit: " µs" }
    }
}

/// A target is in the unit of its figure.
impl Figure {
    pub(crate) fn new(name: impl Into<String>, measured: Quantity) -> Self {
        Self { name: name.into(), measured, target: None }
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

    pub(crate) fn is_missed(&self) -> bool {
        let value = self.measured.value;
        !self.target.is_none_or(|(bound, target)| match bound {
            Bound::AtLeast => value >= target,
            Bound::AtMost => value <= target,
            Bound::Under => value < target,
        })
    }

    fn cells(&self) -> [String; 4] {
        let Quantity { value, decimals, unit } = self.measured;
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
}

pub(crate) fn print_figures(figures: &[Figure]) {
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

/// The smallest of `values` that `percent` of them do not exceed.
pub(crate) fn percentile<T: Copy + PartialOrd>(percent: usize, values: impl IntoIterator<Item = T>) -> T {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(|a, b| a.partial_cmp(b).expect("a measurement is a number"));
    values[(values.len() * percent).div_ceil(100) - 1]
}

pub(crate) fn median<T: Copy + PartialOrd>(values: impl IntoIterator<Item = T>) -> T {
    percentile(50, values)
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

    #[test]
    fn percentiles_go_by_rank() {
        assert_eq!((median([7]), median([9, 1, 5])), (7, 5));
        assert_eq!([50, 99, 100].map(|percent| percentile(percent, (1..=200).rev())), [100, 198, 200]);
    }
}
