use std::sync::Arc;

use canal_source::{Context, Schema};

use super::*;

fn checkpoint(offset: u64) -> Checkpoint {
    let schema = Arc::new(Schema { id: serde_json::from_str("\"0\"").unwrap(), catalog: Default::default() });
    let context = Context {
        server: Default::default(),
        file: "bin.1".into(),
        file_created: 0,
        schema,
        prepared: Default::default(),
    };
    Checkpoint {
        context: Arc::new(context),
        offset,
        last_event_len: 0,
        snapshot: None,
        timestamp: 0,
        origin_server_id: 1,
        gtids: None,
    }
}

/// One entry of ten bytes for each letter, and a checkpoint after them. `D` is DDL; `.` is a sign of life.
fn chunk(letters: &str, offset: u64) -> Chunk {
    let extent =
        |(index, letter)| Extent { end: index, len: 10, rows: 1, time: offset as u32, is_ddl: letter == 'D' };
    let essential = letters.trim_end_matches('.').len();
    Chunk {
        bytes: Bytes::copy_from_slice(letters.as_bytes()),
        unused: 0,
        tally: Tally { entries: letters.len() as u64, bytes: letters.len() as u64 * 10, rows: 0 },
        entries: (1..).zip(letters.chars()).map(extent).collect(),
        essential,
        marks: vec![(essential, checkpoint(offset))],
    }
}

fn window(change: impl FnOnce(&mut DeliverySettings)) -> Window {
    let mut window = Window { cursors: vec![Cursor::Exact(checkpoint(0)); 2], ..Window::default() };
    change(&mut window.settings);
    window
}

fn take(window: &mut Window, size: u32) -> String {
    window.take(size).map_or(String::new(), |batch| String::from_utf8(batch.parts.concat()).unwrap())
}

fn offsets(window: &Window) -> Vec<u64> {
    window.cursors.iter().map(|cursor| cursor.anchor().unwrap().offset).collect()
}

#[test]
fn a_budget_of_bytes_includes_the_entry_that_crosses_it() {
    let mut window = window(|settings| settings.batch_mode = BatchMode::Bytes(1));
    window.push(0, chunk("ab", 1));
    window.push(0, chunk("cdefg", 2));
    assert_eq!([20, 19, 1, 99, 99].map(|size| take(&mut window, size)), ["abc", "de", "f", "g", ""]);
}

#[test]
fn isolated_ddl_travels_alone() {
    let mut window = window(|settings| settings.isolate_ddl = true);
    window.push(0, chunk("abDD", 1));
    window.push(0, chunk("cD", 2));
    assert_eq!([9; 5].map(|size| take(&mut window, size)), ["ab", "D", "D", "c", "D"]);
}

#[test]
fn signs_of_life_neither_hold_a_cursor_nor_fill_the_window() {
    let mut window = window(|settings| settings.window_bytes = 300);
    window.push(0, chunk("a", 1));
    window.push(0, chunk("..", 2));
    assert_eq!((offsets(&window), take(&mut window, 0)), (vec![0, 0], "a".into()));
    window.ack();
    assert_eq!(offsets(&window), [2, 0]);
    for offset in 3..100 {
        assert!(window.make_room() && window.push(1, chunk("..", offset)));
    }
    assert_eq!(offsets(&window), [2, 99]);
}

#[test]
fn a_get_waits_for_a_full_batch_only_while_one_can_come() {
    let mut window = window(|settings| {
        (settings.wait_for_full_batch, settings.batch_mode) = (true, BatchMode::Entries);
    });
    window.push(0, chunk("ab", 1));
    assert!(window.satisfies(2) && !window.satisfies(3));
    window.settings.window_bytes = 1;
    assert!(window.satisfies(3));
}

#[test]
fn only_the_oldest_batch_is_next_and_a_reset_forgives_earlier_ones() {
    let mut window = window(|settings| settings.batch_mode = BatchMode::Entries);
    window.push(0, chunk("abc", 1));
    assert_eq!([1, 1].map(|size| take(&mut window, size)), ["a", "b"]);
    assert_eq!(
        [1, 2, 3].map(|id| window.is_next(id)),
        [Ok(true), Err(WrongBatch::Oldest(1)), Err(WrongBatch::Unknown)]
    );
    window.reset(Vec::new());
    assert_eq!([2, 3].map(|id| window.is_next(id)), [Ok(false), Err(WrongBatch::Unknown)]);
}

#[test]
fn cursors_follow_exactly_what_is_acknowledged() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let mut window = window(|settings| settings.batch_mode = BatchMode::Entries);
        let (mut pushed, mut ends) = (String::new(), [vec![0], vec![0]]);
        let (mut acked, mut outstanding) = (String::new(), VecDeque::new());
        for _ in 0..200 {
            match rng.u8(..8) {
                0..3 => {
                    let (source, letters) =
                        (rng.usize(..2), (0..rng.u8(..4)).map(|_| rng.lowercase()).collect::<String>());
                    pushed += &letters;
                    ends[source].push(pushed.len() as u64);
                    window.push(source, chunk(&letters, pushed.len() as u64));
                }
                3..5 => {
                    outstanding.extend(Some(take(&mut window, rng.u32(1..6))).filter(|text| !text.is_empty()))
                }
                5..7 => {
                    acked += &outstanding.pop_front().unwrap_or_default();
                    window.ack();
                }
                _ => {
                    outstanding.clear();
                    window.rollback();
                }
            }
            let passed =
                |ends: &Vec<u64>| ends.iter().copied().rfind(|end| *end <= acked.len() as u64).unwrap();
            assert_eq!(offsets(&window), ends.each_ref().map(passed));
        }
        assert_eq!(
            acked + &outstanding.into_iter().collect::<String>() + &take(&mut window, u32::MAX),
            pushed
        );
        assert_eq!(window.unread_bytes, 0);
    }
}
