//! Runs a measurement with this build and with the baseline, in turns.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use canal_harness::{canal_program, set_canal_program};

use crate::Options;
use crate::report::Figure;

/// Each canal that `work` starts is `program`.
pub(crate) async fn with_program<T>(program: &Path, work: impl Future<Output = T>) -> T {
    /// Puts the usual program back, also after a panic.
    struct Usual(PathBuf);

    impl Drop for Usual {
        fn drop(&mut self) {
            set_canal_program(Some(self.0.clone()));
        }
    }

    let _usual = Usual(canal_program());
    set_canal_program(Some(program.to_owned()));
    work.await
}

/// Without a baseline, this runs `measure` once. With one, it runs it for both builds in each round.
pub(crate) async fn in_turns(
    options: &Options,
    mut measure: impl AsyncFnMut() -> Result<Vec<Figure>>,
) -> Result<Vec<Figure>> {
    let Some(program) = &options.baseline else { return measure().await };
    let (mut ours, mut baseline) = (Vec::new(), Vec::new());
    for round in 0..options.rounds() {
        // Each goes first in every other round, so that a drift of the machine favours neither.
        for is_ours in [round % 2 == 0, round % 2 == 1] {
            if is_ours {
                ours.push(measure().await?);
            } else {
                baseline.push(with_program(program, measure()).await.context("with the baseline")?);
            }
        }
    }
    ensure!(
        ours.iter().chain(&baseline).all(|round| round.len() == ours[0].len()),
        "the rounds differ in their figures"
    );
    let values =
        |rounds: &[Vec<Figure>], index: usize| rounds.iter().map(|round| round[index].value()).collect();
    let pairs: Vec<_> =
        (0..ours[0].len()).map(|index| (values(&ours, index), values(&baseline, index))).collect();
    let figures = ours.swap_remove(0).into_iter().zip(pairs);
    Ok(figures.map(|(figure, (ours, baseline))| figure.compared(ours, baseline)).collect())
}
