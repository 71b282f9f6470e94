//! What the server relies on a store for. Each test runs on both.

#[expect(dead_code, reason = "the API's tests use the rest")]
#[path = "../../../tests/support/postgres.rs"]
mod database;
#[path = "../../../tests/support/ports.rs"]
mod ports;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use billet_store::*;

const KEEP: Retention = Retention { entries: 3, entry_bytes: 1000, decisions: 4, audit: 2 };

/// Opens the same store each time, ready to write.
type Open<'a> = &'a dyn Fn() -> Box<dyn Store>;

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
        ..Batch::default()
    }
}

fn found(store: &dyn Store, filter: DecisionFilter) -> Vec<Revision> {
    store.decisions(&filter, 100).unwrap().iter().map(|decision| decision.id.0).collect()
}

fn what_was_appended_is_there_after_reopening(open: Open) {
    let store = open();
    store.append(&batch(1..=2)).unwrap();
    store.save_telemetry("old").and_then(|()| store.save_telemetry("new")).unwrap();
    drop(store);
    let store = open();
    assert_eq!(store.entries(0).unwrap(), [entry(1), entry(2)]);
    assert_eq!((store.entries(2).unwrap(), store.entries(u64::MAX).unwrap()), (vec![], vec![]));
    assert_eq!(store.telemetry().unwrap().as_deref(), Some("new"));
}

fn a_batch_out_of_order_leaves_nothing_behind(open: Open) {
    let store = open();
    let gapped = Batch { entries: vec![entry(1), entry(3)], ..batch(1..=2) };
    assert!(matches!(store.append(&gapped), Err(Error::OutOfOrder { head: 1, offered: 3 })));
    assert_eq!(
        (store.entries(0).unwrap(), found(&*store, DecisionFilter::default())),
        (vec![], vec![])
    );
}

fn compaction_keeps_recent_entries_and_all_that_the_snapshot_lacks(open: Open) {
    let store = open();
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

fn a_blob_goes_only_when_neither_the_snapshot_nor_a_later_commit_uses_it(open: Open) {
    let store = open();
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

fn the_newest_decisions_are_kept_and_found_by_each_field(open: Open) {
    let store = open();
    store.append(&batch(1..=5)).and_then(|()| store.append(&batch(6..=6))).unwrap();
    let any = DecisionFilter::default;
    for (filter, expected) in [
        (any(), vec![6, 5, 4, 3]),
        (DecisionFilter { id: DecisionId::parse("4-0"), ..any() }, vec![4]),
        (DecisionFilter { before: Some(DecisionId(5, 0)), ..any() }, vec![4, 3]),
        (DecisionFilter { workload: Some("w1".into()), ..any() }, vec![5, 3]),
        (DecisionFilter { node: Some("n0".into()), after_revision: Some(3), ..any() }, vec![6]),
        (DecisionFilter { policy: Some("default".into()), version: Some(2), ..any() }, vec![5, 4]),
        (DecisionFilter { node: Some("n0\0' OR ''='".into()), ..any() }, vec![]),
        (DecisionFilter { after_revision: Some(u64::MAX), ..any() }, vec![]),
        (DecisionFilter { since_ms: Some(40), until_ms: Some(50), ..any() }, vec![5, 4]),
    ] {
        assert_eq!(found(&*store, filter.clone()), expected, "{filter:?}");
    }
}

fn replacing_starts_a_new_history_at_a_later_revision(open: Open) {
    let store = open();
    store.append(&batch(1..=3)).unwrap();
    assert!(store.replace(&entry(3), &Batch::default()).is_err());
    drop(store);
    let store = open();
    store.replace(&entry(9), &batch(7..=7)).unwrap();
    store.append(&batch(10..=10)).unwrap();
    assert!(matches!(store.entries(3), Err(Error::Compacted { oldest: 9 })));
    assert_eq!(
        (store.entries(9).unwrap(), found(&*store, DecisionFilter::default())),
        (vec![entry(10)], vec![10, 7])
    );
}

fn the_audit_trail_is_kept_by_kind_and_only_grows_in_a_restore(open: Open) {
    let row = |at_ms, kind: &str| AuditRow {
        id: AuditId { at_ms, revision: 1, place: 0 },
        actor: format!("token-{}", at_ms % 2),
        kind: kind.to_owned(),
        ..AuditRow::default()
    };
    let store = open();
    let times = |filter: AuditFilter| -> Vec<i64> {
        store.audit(&filter, 100).unwrap().iter().map(|(id, _)| id.at_ms).collect()
    };
    let audit = vec![row(1, "policy"), row(2, "node"), row(3, "node"), row(5, "node")];
    store.append(&Batch { audit, ..batch(1..=1) }).unwrap();
    let restored = vec![row(3, "node"), row(4, "node")];
    store.replace(&entry(5), &Batch { audit: restored, ..Batch::default() }).unwrap();
    let any = AuditFilter::default;
    for (filter, expected) in [
        (any(), vec![5, 4, 3, 2, 1]),
        (AuditFilter { before: Some(row(3, "").id), ..any() }, vec![2, 1]),
        (AuditFilter { actor: Some("token-0".into()), ..any() }, vec![4, 2]),
        (AuditFilter { since_ms: Some(2), until_ms: Some(3), ..any() }, vec![3, 2]),
    ] {
        assert_eq!(times(filter.clone()), expected, "{filter:?}");
    }
    store.append(&batch(6..=6)).unwrap();
    store.compact(&entry(6), &BTreeSet::new()).unwrap();
    assert_eq!(times(any()), [5, 4, 1]);
}

fn a_long_log_comes_in_pages_that_are_bounded_and_whole(open: Open) {
    let store = open();
    let large = |revision| Entry { revision, body: "é".repeat(300_000) };
    let entries: Vec<_> = (1..=300).map(entry).chain((301..=305).map(large)).collect();
    store.append(&Batch { entries: entries.clone(), ..Batch::default() }).unwrap();
    store.append(&Batch::default()).unwrap();
    let pages = [0, 256, 302, 304].map(|after| store.entries(after).unwrap());
    assert_eq!(pages.each_ref().map(Vec::len), [256, 46, 2, 1]);
    assert!(pages.concat() == entries);
}

fn open_postgres(database: &database::Postgres) -> Result<Postgres, Error> {
    let member =
        postgres::Member { url: "here".into(), lease: std::time::Duration::from_secs(300) };
    Postgres::open(&postgres::Address::parse(&database.url(), None).unwrap(), KEEP, member)
}

/// Takes the lease, however long it had left.
fn usurp(store: &Postgres) {
    let mut position = store.follow(&postgres::Position::default()).unwrap().position;
    assert!(store.claim(&mut position).unwrap());
}

macro_rules! on_both {
    ($($test:ident,)*) => {
        mod on_sqlite {
            use super::*;
            $(#[test]
            fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(&|| Box::new(Sqlite::open(folder.path(), KEEP).unwrap()));
            })*
        }

        mod on_postgres {
            use super::*;
            $(#[test]
            #[ignore = "needs PostgreSQL"]
            fn $test() {
                let database = database::Postgres::start();
                super::$test(&|| Box::new(open_postgres(&database).inspect(usurp).unwrap()));
            })*
        }
    };
}

on_both! {
    what_was_appended_is_there_after_reopening,
    a_batch_out_of_order_leaves_nothing_behind,
    compaction_keeps_recent_entries_and_all_that_the_snapshot_lacks,
    a_blob_goes_only_when_neither_the_snapshot_nor_a_later_commit_uses_it,
    the_newest_decisions_are_kept_and_found_by_each_field,
    the_audit_trail_is_kept_by_kind_and_only_grows_in_a_restore,
    replacing_starts_a_new_history_at_a_later_revision,
    a_long_log_comes_in_pages_that_are_bounded_and_whole,
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_the_last_to_claim_writes_and_only_one_that_has_caught_up_claims() {
    let database = database::Postgres::start();
    let [old, new] = [0, 1].map(|_| open_postgres(&database).unwrap());
    assert!(matches!(old.append(&batch(1..=1)), Err(Error::Fenced)));
    usurp(&old);
    let mut behind = new.follow(&postgres::Position::default()).unwrap().position;
    old.append(&batch(1..=1)).unwrap();
    assert!(!new.claim(&mut behind).unwrap());

    let writes: [&dyn Fn() -> Result<(), Error>; 4] = [
        &|| old.append(&Batch::default()),
        &|| old.append(&batch(2..=2)),
        &|| old.compact(&entry(1), &BTreeSet::new()),
        &|| old.replace(&entry(9), &Batch::default()),
    ];
    for write in writes {
        [&old, &new].into_iter().for_each(usurp);
        assert!(old.term().is_some() && matches!(write(), Err(Error::Fenced)));
    }
    assert_eq!((new.entries(0).unwrap(), new.snapshot().unwrap()), (vec![entry(1)], None));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_is_too_new_or_damaged_is_refused() {
    let database = database::Postgres::start();
    let store = open_postgres(&database).inspect(usurp).unwrap();
    store.append(&batch(1..=3)).unwrap();
    database.sql("DELETE FROM billet_entries WHERE revision = 2");
    assert!(matches!(store.entries(0), Err(Error::Damaged(_))));
    database.sql("UPDATE billet_log SET format = 99");
    assert!(matches!(open_postgres(&database), Err(Error::NewerFormat(99))));
    database.sql("DELETE FROM billet_log");
    assert!(matches!(open_postgres(&database), Err(Error::Damaged(_))));
    database.sql("DROP TABLE billet_log");
    assert!(open_postgres(&database).is_err());
}

fn store() -> (tempfile::TempDir, Sqlite) {
    let folder = tempfile::tempdir().unwrap();
    let store = Sqlite::open(folder.path(), KEEP).unwrap();
    (folder, store)
}

#[cfg(target_os = "linux")]
#[test]
fn a_restart_waits_for_the_old_process_to_let_go() {
    let (folder, old) = store();
    let lock = folder.path().canonicalize().unwrap().join("lock");
    let handles_on_lock = || {
        let open = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        open.filter(|entry| std::fs::read_link(entry.path()).is_ok_and(|file| file == lock)).count()
    };
    std::thread::scope(|scope| {
        let new = scope.spawn(|| Sqlite::open(folder.path(), KEEP).map(drop));
        // It is seen at the lock twice over, which one that gave up at once would not be.
        let mut sightings = 0;
        while sightings < 2 {
            assert!(!new.is_finished(), "it did not wait");
            sightings += usize::from(handles_on_lock() == 2);
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        drop(old);
        new.join().unwrap().unwrap();
    });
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
    tamper("PRAGMA user_version = 99");
    assert!(matches!(open(), Err(Error::NewerFormat(99))));
    for content in ["", "this is not a database, whatever its name says"] {
        std::fs::write(&file, content).unwrap();
        assert!(matches!(open(), Err(Error::Damaged(_))), "{content:?}");
    }
}
