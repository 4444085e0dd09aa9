//! From a binlog to the printer: up to its present end, or as it grows.

use anyhow::{Result, ensure};
use canal_model::search::Bound;
use canal_source::{MergedStream, Replay};

use crate::{Picker, Printer, Progress};

/// Prints what is selected of `replay`.
pub async fn print_replay(
    replay: &mut Replay,
    picker: &mut Picker,
    printer: &mut Printer,
    progress: Progress<'_>,
) -> Result<()> {
    let printing = async {
        while !picker.is_done()
            && let Some(batch) = replay.next().await?
        {
            printer.print(picker.pick(batch)?).await?;
            let (done, size) = replay.progress();
            progress(done, size);
        }
        Ok(())
    };
    let outcome = printing.await;
    // What comes before a change that cannot be read is still printed.
    printer.flush().await.and(outcome)
}

/// Prints what is selected of `stream`, until the binlog reaches `until` or, if it `ends_with_snapshot`, all rows
/// are copied.
pub async fn follow(
    mut stream: MergedStream,
    picker: &mut Picker,
    printer: &mut Printer,
    until: Option<Bound>,
    ends_with_snapshot: bool,
) -> Result<()> {
    let (snapshot, watch) = (stream.snapshot_watch(), stream.position_watch());
    // A database at rest logs nothing that would show that the time has come.
    let mut deadline = std::pin::pin!(async {
        let Some(Bound::Time(micros)) = until else { return std::future::pending().await };
        let now = jiff::Timestamp::now().as_microsecond().cast_unsigned();
        tokio::time::sleep(std::time::Duration::from_micros(micros.saturating_sub(now))).await;
        watch.catch_up().await
    });
    while !picker.is_done() {
        let merged = tokio::select! {
            biased;
            merged = stream.next() => merged?,
            caught_up = &mut deadline => return Ok(caught_up?),
        };
        let reached = merged.batch.marks.last().map(|mark| mark.checkpoint.position());
        printer.print(picker.pick(merged.batch)?).await?;
        printer.flush().await?;
        ensure!(!snapshot.figures().has_failed, "the snapshot is incomplete");
        let is_reached =
            matches!((&until, reached), (Some(Bound::At(end)), Some(reached)) if reached >= *end);
        if is_reached || ends_with_snapshot && merged.finished.is_some() {
            break;
        }
    }
    Ok(())
}
