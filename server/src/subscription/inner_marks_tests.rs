//! A window that keeps inner marks, beside one that has a boundary for each transaction.

use canal_connector::sink::Tally;
use canal_meta::Cursor;
use canal_model::{Mark, SnapshotOrder, SnapshotRequest};

use super::tests::{checkpoint, transaction};
use super::window::Window;
use super::{Addition, Boundary, Cut, InnerMarks};
use crate::budget::Budget;

/// A parcel of `len` messages whose transactions end at `ends`, without inner marks and with them.
fn both_forms(source: usize, len: usize, ends: &[usize], first_offset: u64) -> [Addition; 2] {
    const EARLIER: usize = 17;
    let at = |end: usize| checkpoint(first_offset + end as u64);
    let boundary = |&end: &usize| Boundary::exact(source, end as u64, end as u64, Some(at(end)));
    let mark = |&end: &usize| Mark { after: EARLIER + end, after_filler: false, checkpoint: at(end) };
    [0, ends.len().saturating_sub(1)].map(|inner| Addition {
        inner_marks: InnerMarks { earlier_changes: EARLIER, marks: ends[..inner].iter().map(mark).collect() },
        boundaries: ends[inner..].iter().map(boundary).collect(),
        ..transaction(source, &"x".repeat(len), 0)
    })
}

fn standing(window: &Window) -> impl PartialEq + std::fmt::Debug {
    let place = |cursor: &Cursor| cursor.anchor().map(|it| (it.offset, it.snapshot.is_some()));
    let resumes = [0, 1].map(|source| place(&window.resume_point(source).0));
    (Vec::from_iter(window.cursors().iter().map(place)), resumes, window.cursors_at, window.end())
}

#[test]
fn inner_marks_move_the_cursors_and_place_the_cuts_as_boundaries_do() {
    let (mut rng, budget) = (fastrand::Rng::with_seed(3), Budget::default());
    let messages = |count: u64| Tally { messages: count, bytes: 10 * count, rows: 0 };
    for _ in 0..300 {
        let new = |()| Window::new(usize::MAX, vec![Cursor::Exact(checkpoint(0)); 2], budget.share());
        let mut windows = [(); 2].map(new);
        for step in 1..60 {
            let (source, (confirmed, taken)) = (rng.usize(..2), windows[0].progress());
            let outcomes = match rng.u8(..16) {
                0..5 => {
                    let len = rng.usize(1..12);
                    let ends = Vec::from_iter((1..=len).filter(|_| rng.bool()));
                    let [plain, with_marks] = both_forms(source, len, &ends, 100 * step);
                    [windows[0].push(plain), windows[1].push(with_marks)]
                }
                5 => windows.each_mut().map(|it| it.push(transaction(source, ".", 100 * step))),
                6..10 => {
                    let count = rng.u64(..=windows[0].end() - taken);
                    windows.each_mut().map(|it| it.take(messages(count)) > 0)
                }
                10..14 => {
                    let count = rng.u64(..=taken - confirmed);
                    windows.each_mut().map(|it| it.confirm(messages(count)))
                }
                14 => {
                    let cut = [Cut::AfterNextParcel, Cut::AfterTransaction, Cut::AtOnce][rng.usize(..3)];
                    windows.each_mut().map(|it| it.cut(cut))
                }
                _ => {
                    let start = SnapshotOrder::Start(SnapshotRequest::default());
                    let order = if rng.bool() { start } else { SnapshotOrder::Cancel };
                    windows.iter_mut().for_each(|it| it.apply(source, &order));
                    [true; 2]
                }
            };
            assert_eq!((outcomes[0], standing(&windows[0])), (outcomes[1], standing(&windows[1])));
        }
        for window in &mut windows {
            window.take(window.untaken_tally());
            window.confirm(window.unconfirmed());
            assert_eq!(window.size(), 0);
        }
        assert_eq!(standing(&windows[0]), standing(&windows[1]));
    }
}
