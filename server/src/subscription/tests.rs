use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use canal_connector::sink::{Extent, Parcel, Tally};
use canal_meta::Cursor;
use canal_model::{Checkpoint, Context, Schema, SnapshotOrder, SnapshotRequest};
use futures::FutureExt;

use super::*;
use crate::budget::Budget;
use crate::status::SnapshotState;
use crate::{BatchMode, DeliverySettings};

pub(crate) fn checkpoint(offset: u64) -> Checkpoint {
    let schema = Arc::new(Schema { id: serde_json::from_str("\"0\"").unwrap(), catalog: Default::default() });
    Checkpoint::new(Context::new(Default::default(), "bin.1".into(), 0, schema), offset)
}

/// One entry of ten bytes for each letter, and a checkpoint after them. `D` is DDL; `.` is a sign of life.
pub(crate) fn transaction(source: usize, letters: &str, offset: u64) -> Addition {
    let extent = |(end, letter)| Extent { end, len: 10, rows: 1, time: offset as u32, is_ddl: letter == 'D' };
    let (at, needs) = (letters.len() as u64, letters.trim_end_matches('.').len() as u64);
    let parcel = Parcel {
        payload: Box::new(Bytes::copy_from_slice(letters.as_bytes())),
        changes: letters.len(),
        tally: Tally { messages: at, bytes: at * 10, rows: at },
        size: letters.len(),
        dead_letters: 0,
        extents: (1..).zip(letters.chars()).map(extent).collect(),
    };
    let (checkpoint, continuation) = (Some(checkpoint(offset)), Some(Continuation::default()));
    let boundaries = vec![Boundary { source, at, needs, checkpoint, continuation, finished: None }];
    Addition {
        source,
        parcel: Some(parcel),
        time: 0,
        essential: needs,
        inner_marks: InnerMarks::default(),
        boundaries,
    }
}

/// A subscription to two sources, and its client.
pub(crate) struct Client {
    pub(crate) subscription: Arc<Subscription>,
    reader: Arc<Reader>,
    outstanding: VecDeque<i64>,
}

impl Client {
    pub(crate) fn new(change: impl FnOnce(&mut DeliverySettings)) -> Self {
        let saved = canal_meta::Subscription {
            filter: String::new(),
            other_history: None,
            copy_rules: None,
            cursors: vec![Cursor::Exact(checkpoint(0)); 2],
        };
        let subscription = Subscription::new(1, saved, &Budget::default(), Arc::default());
        let mut settings = DeliverySettings { batch_mode: BatchMode::Entries, ..Default::default() };
        change(&mut settings);
        subscription.set_delivery(&settings);
        Self { subscription, reader: Reader::next(), outstanding: VecDeque::new() }
    }

    pub(crate) fn push(&self, source: usize, letters: &str, offset: u64) {
        assert!(matches!(self.subscription.push(transaction(source, letters, offset)), Pushed::Whole));
    }

    /// `None` if the get would wait.
    fn get(&mut self, size: u32, wait: Wait) -> Option<String> {
        let batch = self.subscription.get(&self.reader, size, wait, None).now_or_never()?.unwrap();
        self.outstanding.extend(batch.as_ref().map(Batch::id));
        Some(batch.map_or(String::new(), |batch| String::from_utf8(batch.parts.concat()).unwrap()))
    }

    fn take(&mut self, size: u32) -> String {
        self.get(size, Wait::No).unwrap()
    }

    fn ack(&mut self) {
        self.outstanding.pop_front().into_iter().for_each(|id| self.subscription.ack(id).unwrap());
    }

    fn roll_back(&mut self) {
        self.outstanding.clear();
        self.subscription.rollback(None).unwrap();
    }

    pub(crate) fn offsets(&self) -> Vec<u64> {
        self.subscription.saved().cursors.iter().map(|cursor| cursor.anchor().unwrap().offset).collect()
    }

    fn resumes_at(&self) -> Vec<u64> {
        self.subscription.resume_points().iter().map(|(cursor, _)| cursor.anchor().unwrap().offset).collect()
    }
}

#[test]
fn a_budget_of_bytes_includes_the_entry_that_crosses_it() {
    let mut client = Client::new(|settings| settings.batch_mode = BatchMode::Bytes(1));
    client.push(0, "ab", 1);
    client.push(0, "cdefg", 2);
    assert_eq!([20, 19, 1, 99, 99].map(|size| client.take(size)), ["abc", "de", "f", "g", ""]);
}

#[test]
fn isolated_ddl_travels_alone() {
    let mut client = Client::new(|settings| settings.isolate_ddl = true);
    client.push(0, "abDD", 1);
    client.push(0, "cD", 2);
    assert_eq!([9; 5].map(|size| client.take(size)), ["ab", "D", "D", "c", "D"]);
}

#[test]
fn signs_of_life_neither_hold_a_cursor_nor_fill_the_window() {
    let mut client = Client::new(|settings| settings.window_bytes = 300);
    client.push(0, "a", 1);
    client.push(0, "..", 2);
    assert_eq!((client.offsets(), client.take(1)), (vec![0, 0], "a".into()));
    client.ack();
    assert_eq!(client.offsets(), [2, 0]);
    (3..100).for_each(|offset| client.push(1, "..", offset));
    assert_eq!(client.offsets(), [2, 99]);
}

#[test]
fn a_get_waits_for_a_full_batch_only_while_one_can_come() {
    let mut client = Client::new(|settings| settings.wait_for_full_batch = true);
    client.push(0, "abc", 1);
    assert_eq!([4, 2, 2].map(|size| client.get(size, Wait::Forever)), [None, Some("ab".into()), None]);
    client.subscription.set_intake(Intake::Blocked);
    assert_eq!(client.get(2, Wait::Forever).unwrap(), "c");
}

#[test]
fn only_the_oldest_batch_is_next_and_a_reset_forgives_earlier_ones() {
    let mut client = Client::new(|_| {});
    client.push(0, "abc", 1);
    assert_eq!([1, 1].map(|size| client.take(size)), ["a", "b"]);
    let refusal = |id| client.subscription.ack(id).unwrap_err().to_string();
    assert!(refusal(2).contains("not the firstly:1") && refusal(3).contains("is not exist"));
    client.subscription.reset(|_| {});
    assert!(client.subscription.ack(2).is_ok() && refusal(3).contains("is not exist"));
}

#[test]
fn each_cut_keeps_what_it_must_and_resumes_right_behind_that() {
    for (cut, rest, offset) in
        [(Cut::AfterNextParcel, "de", 2), (Cut::AfterTransaction, "de", 2), (Cut::AtOnce, "", 1)]
    {
        let mut client = Client::new(|_| {});
        ["ab", "cde", "fg"]
            .into_iter()
            .zip(1..)
            .for_each(|(letters, offset)| client.push(0, letters, offset));
        assert_eq!(client.take(3), "abc");
        assert!(client.subscription.cut(cut));
        assert_eq!((client.resumes_at()[0], &*client.take(9)), (offset, rest), "{cut:?}");
    }
    let mut client = Client::new(|_| {});
    let mut unfinished = transaction(0, "ab", 1);
    unfinished.boundaries.clear();
    assert!(matches!(client.subscription.push(unfinished), Pushed::Whole) && client.take(1) == "a");
    assert!(!client.subscription.cut(Cut::AfterTransaction) && client.take(9) == "b");

    // The cut is made once the transaction ends, before the client can take what follows that.
    let mut two = transaction(0, "cde", 2);
    two.boundaries.splice(..0, transaction(0, "c", 1).boundaries);
    assert!(matches!(client.subscription.push(two), Pushed::Cut));
    assert_eq!((client.resumes_at()[0], &*client.take(9)), (1, "c"));
}

#[tokio::test(start_paused = true)]
async fn a_parked_subscription_wakes_when_its_consumer_needs_more_and_is_not_stalled_then() {
    let mut client = Client::new(|_| {});
    client.push(0, "ab", 1);
    client.take(9);
    client.roll_back();
    tokio::time::advance(Duration::from_secs(40)).await;
    assert_eq!(client.subscription.stalled().await, Duration::from_secs(40));
    client.subscription.set_intake(Intake::Parked);
    client.take(1);
    assert!(client.subscription.moved_on().now_or_never().is_none());
    client.take(1);
    client.subscription.moved_on().await;
    client.subscription.set_intake(Intake::Open);
    client.roll_back();
    assert_eq!(client.subscription.stalled().await, Duration::ZERO);

    // A target may confirm its last parcel just before the subscription is parked.
    client.subscription.set_target(Some(&crate::SinkSettings::new("x", crate::Broker::Discard, "t")));
    let taken = client.subscription.take_next(None::<fn(&[Cursor]) -> bool>).await;
    let Taken::Parcel(parcel, _) = taken else { panic!("a broker gets no cursors") };
    client.subscription.confirm_parcel(parcel.tally, 0);
    client.subscription.set_intake(Intake::Parked);
    assert!(client.subscription.moved_on().now_or_never().is_some());
}

#[test]
fn outdated_entries_can_be_acknowledged_but_are_not_sent_twice() {
    let mut client = Client::new(|_| {});
    ["a", "b", "c"].into_iter().zip(1..).for_each(|(letters, offset)| client.push(0, letters, offset));
    assert_eq!([1, 1].map(|size| client.take(size)), ["a", "b"]);
    client.subscription.cut_outdated(Cut::AtOnce);
    client.push(0, "C", 3);
    client.ack();
    client.roll_back();
    assert_eq!((client.take(9), client.subscription.due_cut()), (String::new(), Some(Cut::AtOnce)));
    client.subscription.cut_outdated(Cut::AtOnce);
    assert_eq!(client.resumes_at()[0], 1);
    client.push(0, "B", 2);
    assert_eq!(client.take(9), "B");
    client.roll_back();
    assert_eq!(client.take(9), "B");
}

#[test]
fn an_order_is_in_every_cursor_to_come_until_its_end_is_confirmed() {
    let mut client = Client::new(|_| {});
    client.push(0, "a", 1);
    client.subscription.apply(0, &SnapshotOrder::Start(SnapshotRequest::default()));
    let mut copy = transaction(0, "b", 1);
    copy.boundaries[0].finished = Some(Box::default());
    assert!(matches!(client.subscription.push(copy), Pushed::Whole));
    for state in [SnapshotState::Copying, SnapshotState::Copying, SnapshotState::Done] {
        assert_eq!(client.subscription.snapshots()[0].state, state);
        assert_eq!(
            client.subscription.checkpoint(0).unwrap().snapshot.is_some(),
            state != SnapshotState::Done
        );
        client.take(1);
        client.ack();
    }
}

/// Each source is a text, whose checkpoints count its letters, and whose transactions end with a capital.
#[test]
fn cursors_follow_exactly_what_is_acknowledged_through_any_cuts() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let texts = [b'a'..=b'm', b'n'..=b'z'].map(|letters| {
            let letter = |_| char::from(rng.u8(letters.clone()) - if rng.u8(..3) == 0 { 32 } else { 0 });
            (0..900).map(letter).collect::<String>()
        });
        let (mut client, mut acked, mut taken) = (Client::new(|_| {}), String::new(), VecDeque::new());
        for _ in 0..200 {
            match rng.u8(..10) {
                0..4 => {
                    let source = rng.usize(..2);
                    let start = client.resumes_at()[source] as usize;
                    let letters = texts[source][start..].split_inclusive(char::is_uppercase).next().unwrap();
                    client.push(source, letters, (start + letters.len()) as u64);
                }
                4..6 => taken.extend(Some(client.take(rng.u32(1..6))).filter(|text| !text.is_empty())),
                6..8 => {
                    acked += &taken.pop_front().unwrap_or_default();
                    client.ack();
                }
                8 => assert!(
                    client.subscription.cut([Cut::AfterNextParcel, Cut::AfterTransaction][rng.usize(..2)])
                ),
                _ => {
                    taken.clear();
                    client.roll_back();
                }
            }
            for (source, text) in texts.iter().enumerate() {
                let own: String =
                    acked.chars().filter(|it| (it.to_ascii_lowercase() > 'm') == (source == 1)).collect();
                assert!(text.starts_with(&own), "a letter is missing or repeated");
                assert_eq!(client.offsets()[source], own.trim_end_matches(char::is_lowercase).len() as u64);
            }
        }
        client.take(u32::MAX);
        (0..client.outstanding.len()).for_each(|_| client.ack());
        assert_eq!((client.offsets(), client.subscription.shrink()), (client.resumes_at(), 0));
    }
}
