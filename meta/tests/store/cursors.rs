//! `meta.dat`.

use canal_meta::{CopyRules, Cursor, Error, State, Store};
use canal_model::{Address, ForeignCursor, SnapshotProgress};
use canal_protocol::Position;

use crate::{Folder, column, exact, fixture};

/// What a folder of its own holds once `state` is saved in it.
fn saved(state: &State) -> Vec<u8> {
    let folder = Folder::empty();
    folder.open().unwrap().0.save(state).unwrap();
    folder.read("meta.dat")
}

#[test]
fn format_1_opens_and_is_what_gets_written() {
    let (_, state) = Folder::of("format-1").open().unwrap();
    let (behind, ahead) = (&state.subscriptions[&-7], &state.subscriptions[&1001]);
    assert_eq!((&*behind.filter, &*column(&exact(&behind.cursors[0]).context.schema)), (r"d\.t", "b"));
    assert!(matches!(behind.cursors[1], Cursor::Unset));
    let first = exact(&ahead.cursors[0]);
    assert_eq!(first.position(), Position::new("mysql-bin.000002", 5_000_000_000));
    assert_eq!((first.timestamp, first.context.file_created, first.context.server.id), (3100, 2500, 1));
    assert_eq!(first.gtids.as_ref().unwrap().executed(), "3e11fa47-71ca-11e1-9e33-c80aa9429562:1-9");
    assert_eq!(first.context.prepared["x'61',x'',1"].start, Position::new("mysql-bin.000002", 400));
    assert_eq!(column(&first.context.schema), "c");
    assert_eq!(column(&exact(&ahead.cursors[1]).context.schema), "other");
    assert_eq!(exact(&Cursor::oldest(state.cursors_of(0))).offset, 1200);
    assert_eq!(saved(&state), fixture("format-1/meta.dat"));

    let (_, state) = Folder::of("format-1-unsubscribed").open().unwrap();
    assert_eq!((exact(&state.origin[0]).offset, state.subscriptions.len()), (531, 0));
    assert_eq!(saved(&state), fixture("format-1-unsubscribed/meta.dat"));
}

#[test]
fn the_progress_of_a_snapshot_opens_and_is_what_gets_written() {
    let (_, state) = Folder::of("format-1-snapshot").open().unwrap();
    let checkpoint = exact(&state.subscriptions[&-7].cursors[0]);
    assert_eq!((checkpoint.offset, checkpoint.snapshot.is_some()), (1200, true));
    assert_eq!(String::from_utf8(saved(&state)), String::from_utf8(fixture("format-1-snapshot/meta.dat")));
}

#[test]
fn a_stores_rules_and_first_snapshot_open_and_are_what_gets_written() {
    let (_, state) = Folder::of("format-1-store").open().unwrap();
    let sink = &state.subscriptions[&-7];
    let tables = [r"d\..*", r"d\.log"].map(String::from);
    assert_eq!(sink.copy_rules, Some(CopyRules { tables, digest: "0123456789abcdef01234567".into() }));
    assert_eq!(exact(&sink.cursors[0]).snapshot, Some(SnapshotProgress::initial()));
    assert_eq!(String::from_utf8(saved(&state)), String::from_utf8(fixture("format-1-store/meta.dat")));
}

#[test]
fn canals_files_open_and_are_written_back_with_only_a_version_added() {
    for (name, gtids) in [("canal", ""), ("canal-gtid", "456f3956-0084-11f2-b2e5-02fc00000001:1-5")] {
        let folder = Folder::of(name);
        let text =
            String::from_utf8(folder.read("meta.dat")).unwrap().replace(r#"n":"gtid""#, r#"n":"example""#);
        folder.write("meta.dat", &text);
        let (_, state) = folder.open().unwrap();
        let wanted = ForeignCursor {
            address: Some(Address::new("localhost", 37097)),
            position: Some(Position::new("mysql-bin.000001", 1317)),
            timestamp: 1_798_217_876_000,
            server_id: Some(1),
            gtids: gtids.to_owned(),
        };
        assert_eq!(state.subscriptions[&1001].cursors[0].foreign(), Some(wanted));
        let with_version = text.strip_suffix('}').unwrap().to_owned() + r#","formatVersion":1}"#;
        assert_eq!(String::from_utf8(saved(&state)).unwrap(), with_version);
    }
    assert!(
        Folder::of("canal-gtid").open().unwrap().1.subscriptions.is_empty(),
        "it is another destination's"
    );
}

#[test]
fn a_file_typed_by_hand_is_read_leniently() {
    let folder = Folder::empty();
    let text = r#"{ "destination": "example", "clientDatas": [
        { "clientIdentity": { "clientId": "1", "destination": "example" } },
        { "clientIdentity": { "clientId": 2, "destination": "example", "filter": null }, "note": "moved",
          "cursor": { "postion": { "journalName": " bin.000003 ", "position": " 120", "timestamp": "",
                                   "serverId": 4000000000, "gtid": null } } } ] }"#;
    folder.write("meta.dat", format!("\u{feff}{text}\r\n"));
    let (_, state) = folder.open().unwrap();
    assert!(matches!(state.subscriptions[&1].cursors[..], [Cursor::Unset]));
    let cursor = state.subscriptions[&2].cursors[0].foreign().unwrap();
    assert_eq!(
        (cursor.position, cursor.server_id),
        (Some(Position::new("bin.000003", 120)), Some(4_000_000_000))
    );
}

#[test]
fn an_edit_of_canals_keys_beats_our_checkpoint() {
    let folder = Folder::of("format-1");
    folder.edit("meta.dat", r#""position":1169"#, r#""position":600"#);
    let (_, state) = folder.open().unwrap();
    let Cursor::Foreign { cursor, before: Some(before), .. } = &state.subscriptions[&-7].cursors[0] else {
        panic!()
    };
    assert_eq!((cursor.position.as_ref().unwrap().offset, before.offset), (600, 1200));
    assert_eq!(saved(&state), folder.read("meta.dat"));
}

#[test]
fn a_file_that_is_cut_short_or_from_a_later_release_is_refused_and_kept() {
    let (folder, sound) = (Folder::of("format-1"), fixture("format-1/meta.dat"));
    for len in 0..sound.len() {
        folder.write("meta.dat", &sound[..len]);
        assert!(matches!(folder.open(), Err(Error::Damaged { .. })), "at {len}");
        assert_eq!(folder.read("meta.dat"), sound[..len]);
    }
    folder.write("meta.dat", sound);
    folder.edit("meta.dat", r#""formatVersion":1"#, r#""formatVersion":2"#);
    assert!(folder.refusal().contains("a later release wrote it"));
    // Also when that format has changed the keys.
    folder.write("meta.dat", r#"{"clientDatas":7,"formatVersion":2}"#);
    assert!(folder.refusal().contains("a later release wrote it"));
}

#[test]
fn altered_bytes_never_give_an_exact_cursor_at_another_place() {
    let (folder, sound) = (Folder::of("format-1"), fixture("format-1/meta.dat"));
    for (at, byte) in (0..sound.len()).flat_map(|at| [(at, b'9'), (at, b'-')]) {
        let mut bytes = sound.clone();
        bytes[at] = byte;
        folder.write("meta.dat", bytes);
        let Ok((_, state)) = folder.open() else { continue };
        for cursor in state.cursors_of(0).filter(|cursor| matches!(cursor, Cursor::Exact(_))) {
            assert!([1200, 5_000_000_000].contains(&exact(cursor).offset));
        }
    }
}

#[test]
fn one_store_at_a_time_has_the_folder() {
    let folder = Folder::of("format-1");
    let first: (Store, _) = folder.open().unwrap();
    assert!(folder.refusal().contains("in use by another process"));
    drop(first);
    folder.open().unwrap();
}

#[test]
fn a_failed_save_leaves_the_old_file_and_the_next_one_succeeds() {
    let folder = Folder::of("format-1");
    let (mut store, mut state) = folder.open().unwrap();
    state.subscriptions.remove(&-7);
    std::fs::create_dir(folder.path("meta.dat.tmp")).unwrap();
    assert!(store.save(&state).unwrap_err().to_string().contains("what was saved before is intact"));
    assert_eq!(folder.read("meta.dat"), fixture("format-1/meta.dat"));
    std::fs::remove_dir(folder.path("meta.dat.tmp")).unwrap();
    // What a crash in the middle of a save leaves.
    folder.write("meta.dat.tmp", [b'x'; 9999]);
    store.save(&state).unwrap();
    assert_eq!(folder.read("meta.dat"), saved(&state));
}

#[test]
fn fingerprints_open_and_are_what_gets_written() {
    let (_, state) = Folder::of("format-1-fingerprints").open().unwrap();
    let by_position = exact(&state.subscriptions[&-7].cursors[0]);
    assert_eq!((by_position.xid, by_position.replicated_time), (77, 2050));
    assert_eq!(by_position.context.statements.unwrap().latest, 2000);
    let fingerprint = exact(&state.subscriptions[&1001].cursors[0]).fingerprint().unwrap();
    assert_eq!((fingerprint.commit_time, fingerprint.change_time), (3_100_000_123, 3099));
    assert_eq!(
        String::from_utf8(saved(&state)),
        String::from_utf8(fixture("format-1-fingerprints/meta.dat"))
    );
}

#[test]
fn a_cursor_that_names_the_start_of_its_ddl_is_still_exact() {
    let folder = Folder::of("format-1-fingerprints");
    folder.edit("meta.dat", r#""position":5000000000"#, r#""position":4999999880"#);
    assert_eq!(exact(&folder.open().unwrap().1.subscriptions[&1001].cursors[0]).offset, 5_000_000_000);
}
