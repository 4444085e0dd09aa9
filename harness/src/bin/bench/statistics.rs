//! Percentiles, and whether two builds differ by more than noise.

use std::time::Duration;

/// Fewer rounds cannot reach [`SIGNIFICANT`].
const MIN_ROUNDS: usize = 4;
/// In standard deviations of the rank sum. Chance gets this far about once in a hundred times.
const SIGNIFICANT: f64 = 2.3;
/// A smaller share of the baseline counts as noise, however steady it is.
const SMALLEST_CHANGE: f64 = 0.03;

/// One figure, from each round of two builds.
pub(crate) struct Comparison {
    pub(crate) ours: Vec<f64>,
    pub(crate) baseline: Vec<f64>,
    pub(crate) is_more_better: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Change {
    Better,
    Worse,
    Noise,
    /// There are too few rounds to tell.
    Unknown,
}

impl Comparison {
    /// By the Mann-Whitney test, which goes by ranks, so that one disturbed round weighs little.
    pub(crate) fn change(&self) -> Change {
        if self.ours.len().min(self.baseline.len()) < MIN_ROUNDS {
            return Change::Unknown;
        }
        let pairs =
            self.ours.iter().flat_map(|ours| self.baseline.iter().map(move |theirs| ours.total_cmp(theirs)));
        let lead = pairs.map(|order| f64::from(order as i8)).sum::<f64>() / 2.0;
        let (m, n) = (self.ours.len() as f64, self.baseline.len() as f64);
        let deviation = (m * n * (m + n + 1.0) / 12.0).sqrt();
        let [ours, baseline] = [&self.ours, &self.baseline].map(|rounds| median(rounds.iter().copied()));
        if lead.abs() < SIGNIFICANT * deviation || (ours - baseline).abs() <= SMALLEST_CHANGE * baseline.abs()
        {
            Change::Noise
        } else if (lead > 0.0) == self.is_more_better {
            Change::Better
        } else {
            Change::Worse
        }
    }
}

/// Half the distance from the least to the greatest, as a share of the median.
pub(crate) fn spread(values: &[f64]) -> f64 {
    let [least, greatest] = [f64::min, f64::max].map(|pick| values.iter().copied().fold(f64::NAN, pick));
    if least == greatest { 0.0 } else { (greatest - least) / 2.0 / median(values.iter().copied()).abs() }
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

/// The median of each round's own ratio. The machine's speed drifts, and does so least within a round.
pub(crate) fn median_ratio(rounds: impl IntoIterator<Item = (Duration, Duration)>) -> f64 {
    median(rounds.into_iter().map(|(a, b)| a.div_duration_f64(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_must_be_steady_and_large_enough() {
        let change = |ours: &[f64], is_more_better| {
            let baseline = vec![100.0, 101.0, 99.0, 100.5, 99.5];
            Comparison { ours: ours.to_vec(), baseline, is_more_better }.change()
        };
        let lower = [90.0, 91.0, 89.0, 92.0, 99.2];
        assert_eq!([change(&lower, true), change(&lower, false)], [Change::Worse, Change::Better]);
        assert_eq!(change(&[110.0; 5], false), Change::Worse);
        assert_eq!(change(&[80.0, 120.0, 85.0, 110.0, 90.0], true), Change::Noise);
        assert_eq!(change(&[98.0; 5], true), Change::Noise);
        assert_eq!(change(&lower[..3], true), Change::Unknown);
        assert_eq!([spread(&[90.0, 100.0, 110.0]), spread(&[0.0, 0.0])], [0.1, 0.0]);
    }

    #[test]
    fn percentiles_go_by_rank() {
        assert_eq!((median([7]), median([9, 1, 5])), (7, 5));
        let rounds = [(2, 1), (8, 4), (9, 3)].map(|(a, b)| (Duration::from_secs(a), Duration::from_secs(b)));
        assert_eq!(median_ratio(rounds), 2.0);
        assert_eq!([50, 99, 100].map(|percent| percentile(percent, (1..=200).rev())), [100, 198, 200]);
    }
}
