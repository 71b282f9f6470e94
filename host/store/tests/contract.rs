//! What the server relies on a store for.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use billet_store::*;
use tempfile::TempDir;

const KEEP: Retention = Retention { entries: 3, entry_bytes: 1000, decisions: 4 };

fn store() -> (TempDir, Sqlite) {
    let folder = tempfile::tempdir().unwrap();
    let store = Sqlite::open(folder.path(), KEEP).unwrap();
    (folder, store)
}

fn entry(revision: Revision) -> Entry {
    Entry { revision, body: format!("body {revision}") }
}

fn decision(revision: Revision) -> Decision {
    let (workload, node) = (format!("w{}", revision % 2), format!("n{}", revision % 3));
    let (policy, version) = ("default".to_owned(), Some(revision as u32 / 2));
    Decision {
        id: DecisionId(revision, 0),
        at_ms: revision as i64 * 10,
        workload,
        node,
        policy,
        version,
        body: String::new(),
    }
}

fn batch(revisions: RangeInclusive<Revision>) -> Batch {
    Batch {
        entries: revisions.clone().map(entry).collect(),
        decisions: revisions.map(decision).collect(),
        blobs: Vec::new(),
    }
}

fn found(store: &dyn Store, filter: DecisionFilter) -> Vec<Revision> {
    store.decisions(&filter, 100).unwrap().iter().map(|it| it.id.0).collect()
}

#[test]
fn what_was_appended_is_there_after_reopening() {
    let (folder, store) = store();
    store.append(&batch(1..=2)).unwrap();
    store.save_telemetry("old").and_then(|()| store.save_telemetry("new")).unwrap();
    drop(store);
    let store = Sqlite::open(folder.path(), KEEP).unwrap();
    assert_eq!(store.entries(0).unwrap(), [entry(1), entry(2)]);
    assert_eq!((store.entries(2).unwrap(), store.entries(u64::MAX).unwrap()), (vec![], vec![]));
    assert_eq!(store.telemetry().unwrap().as_deref(), Some("new"));
}

#[test]
fn a_batch_out_of_order_leaves_nothing_behind() {
    let (_folder, store) = store();
    let gapped = Batch { entries: vec![entry(1), entry(3)], ..batch(1..=2) };
    assert!(matches!(store.append(&gapped), Err(Error::OutOfOrder { head: 1, offered: 3 })));
    assert_eq!(
        (store.entries(0).unwrap(), found(&store, DecisionFilter::default())),
        (vec![], vec![])
    );
}

#[test]
fn compaction_keeps_recent_entries_and_all_that_the_snapshot_lacks() {
    let (_folder, store) = store();
    store.append(&batch(1..=10)).unwrap();
    store.compact(&entry(5), &BTreeSet::new()).unwrap();
    assert!(matches!(store.entries(4), Err(Error::Compacted { oldest: 5 })));
    store.compact(&entry(10), &BTreeSet::new()).unwrap();
    store.compact(&entry(6), &BTreeSet::new()).unwrap();
    assert_eq!(store.snapshot().unwrap(), Some(entry(10)));
    assert_eq!(store.entries(7).unwrap(), [entry(8), entry(9), entry(10)]);
    assert!(store.entries(6).is_err());

    let large = Entry { revision: 11, body: "x".repeat(2000) };
    store.append(&Batch { entries: vec![large, entry(12)], ..Batch::default() }).unwrap();
    store.compact(&entry(12), &BTreeSet::new()).unwrap();
    assert!(matches!(store.entries(10), Err(Error::Compacted { oldest: 11 })));
}

#[test]
fn a_blob_goes_only_when_neither_the_snapshot_nor_a_later_commit_uses_it() {
    let (_folder, store) = store();
    let blobs = |names: &[&str]| {
        names.iter().map(|&name| (name.to_owned(), name.as_bytes().into())).collect()
    };
    store.append(&Batch { blobs: blobs(&["used", "unused", "reused"]), ..batch(1..=1) }).unwrap();
    store.append(&Batch { blobs: blobs(&["reused"]), ..batch(2..=2) }).unwrap();
    store.compact(&entry(1), &["used".to_owned()].into()).unwrap();
    assert_eq!(
        ["used", "unused", "reused"].map(|name| store.blob(name).unwrap().is_some()),
        [true, false, true]
    );
}

#[test]
fn the_newest_decisions_are_kept_and_found_by_each_field() {
    let (_folder, store) = store();
    store.append(&batch(1..=6)).unwrap();
    let any = DecisionFilter::default;
    for (filter, expected) in [
        (any(), vec![6, 5, 4, 3]),
        (DecisionFilter { id: DecisionId::parse("4-0"), ..any() }, vec![4]),
        (DecisionFilter { before: Some(DecisionId(5, 0)), ..any() }, vec![4, 3]),
        (DecisionFilter { workload: Some("w1".into()), ..any() }, vec![5, 3]),
        (DecisionFilter { node: Some("n0".into()), after_revision: Some(3), ..any() }, vec![6]),
        (DecisionFilter { policy: Some("default".into()), version: Some(2), ..any() }, vec![5, 4]),
        (DecisionFilter { since_ms: Some(40), until_ms: Some(50), ..any() }, vec![5, 4]),
    ] {
        assert_eq!(found(&store, filter.clone()), expected, "{filter:?}");
    }
}

#[test]
fn replacing_starts_a_new_history_at_a_later_revision() {
    let (_folder, store) = store();
    store.append(&batch(1..=3)).unwrap();
    assert!(store.replace(&entry(3), &Batch::default()).is_err());
    store.replace(&entry(9), &batch(7..=7)).unwrap();
    store.append(&batch(10..=10)).unwrap();
    assert!(matches!(store.entries(3), Err(Error::Compacted { oldest: 9 })));
    assert_eq!(
        (store.entries(9).unwrap(), found(&store, DecisionFilter::default())),
        (vec![entry(10)], vec![10, 7])
    );
}

#[test]
fn a_restart_waits_for_the_old_process_to_let_go() {
    let (folder, old) = store();
    let new = std::thread::spawn(move || Sqlite::open(folder.path(), KEEP).map(drop));
    std::thread::sleep(std::time::Duration::from_millis(100));
    drop(old);
    new.join().unwrap().unwrap();
}

#[test]
fn a_store_in_use_too_new_or_damaged_is_refused() {
    let (folder, store) = store();
    let (open, file) = (|| Sqlite::open(folder.path(), KEEP), folder.path().join("billet.db"));
    assert!(matches!(open(), Err(Error::InUse)));
    store.append(&batch(1..=3)).unwrap();
    drop(store);

    let tamper = |sql: &str| rusqlite::Connection::open(&file).unwrap().execute_batch(sql).unwrap();
    tamper("DELETE FROM entries WHERE revision = 3");
    assert!(matches!(open().unwrap().entries(0), Err(Error::Damaged(_))));
    tamper("PRAGMA user_version = 2");
    assert!(matches!(open(), Err(Error::NewerFormat(2))));
    for content in ["", "this is not a database, whatever its name says"] {
        std::fs::write(&file, content).unwrap();
        assert!(matches!(open(), Err(Error::Damaged(_))), "{content:?}");
    }
}
