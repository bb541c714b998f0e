//! Triggers record every change, or say that they cannot vouch for it.

use std::path::{Path, PathBuf};

use datumsync_connector::TableChanges::{Incomplete, Recorded};
use datumsync_connector::{Capture, Change, Kind, Position, Result, Subscription, Table, TableChanges};
use datumsync_geopackage::SqliteSource;

use crate::kit::*;

struct Pipeline {
    path: PathBuf,
    subscription: Subscription,
    position: Option<Position>,
}

impl Pipeline {
    fn start(path: &Path, name: &str, table: Table) -> Pipeline {
        let subscription = Subscription { subscriber: name.to_owned(), tables: vec![table] };
        let mut pipeline = Pipeline { path: path.to_owned(), subscription, position: None };
        pipeline.deploy();
        pipeline.sync().unwrap();
        pipeline
    }

    fn source(&self) -> SqliteSource {
        SqliteSource::open(&self.path).unwrap()
    }

    fn deploy(&self) {
        self.source().deploy(&self.subscription).unwrap();
    }

    /// Reads a window without acknowledging it.
    fn read(&mut self) -> Result<(TableChanges, String)> {
        let mut source = snapshot(&self.path);
        let window = source.open_window(&self.subscription, self.position.as_ref(), &[self.position.is_some()])?;
        let (table, mut changes) = (&self.subscription.tables[0], Vec::new());
        source.read_changes(table, &[], &mut |change| {
            match change {
                Change::Delete(keys) => {
                    changes.extend(keys.iter().map(|key| format!("Delete {}", key.describe(table))))
                }
                Change::Upsert(batch) => {
                    let ops = batch.ops.iter().flatten();
                    changes.extend(ops.zip(rows_of(&batch)).map(|(op, row)| format!("{op:?} {row}")));
                }
            }
            Ok(())
        })?;
        self.position = Some(window.position);
        Ok((window.tables[0], changes.join("; ")))
    }

    fn sync(&mut self) -> Result<(TableChanges, String)> {
        let read = self.read()?;
        assert!(self.source().acknowledge(&self.subscription.subscriber, self.position.as_ref().unwrap())?);
        Ok(read)
    }

    fn assert_needs_recopy(&mut self) {
        assert_eq!(self.read().unwrap_err().kind(), Kind::NeedsRecopy);
        self.position = None;
        self.sync().unwrap();
    }
}

const TABLE: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');";

fn started(folder: &Folder, script: &str) -> (PathBuf, Pipeline) {
    let path = folder.database("a.db", script);
    (path.clone(), Pipeline::start(&path, "it's mine", described(&path, "t")))
}

#[test]
fn a_window_is_the_net_change_with_deletes_first() {
    let folder = Folder::new();
    let (path, mut pipeline) = started(&folder, TABLE);
    run(&path, "UPDATE OR IGNORE t SET id = 9 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT OR FAIL INTO t VALUES (2, 'again'), (4, 'brief');
        DELETE FROM t WHERE id = 4; UPDATE OR REPLACE t SET v = 'x' WHERE id = 3; UPDATE t SET v = 'y' WHERE id = 3");
    let expected = "Delete id 1; Delete id 4; Update 2|'again'; Update 3|'y'; Insert 9|'a'";
    assert_eq!(pipeline.sync().unwrap(), (Recorded, expected.to_owned()));
    let (position, bytes) = (pipeline.position.clone(), std::fs::read(&path).unwrap());
    pipeline.deploy();
    assert_eq!(pipeline.sync().unwrap(), (TableChanges::None, String::new()));
    assert!(pipeline.position == position && std::fs::read(&path).unwrap() == bytes);
}

#[test]
fn gdal_edits_as_before_and_the_last_undeploy_leaves_nothing() {
    let folder = Folder::new();
    let path = folder.town("a.gpkg", "");
    let everything = || (validated(&path), query(&path, "SELECT sql FROM sqlite_master"));
    let before = everything();
    let mut table = described(&path, "parcels");
    project(&mut table, &["fid", "code"], 1);
    let mut pipeline = Pipeline::start(&path, "p", table);
    assert_eq!(validated(&path), before.0);
    let edit = "ds = ogr.Open(path, 1)\nprint(add(ds[0], 'POLYGON((2 2,3 2,2 3,2 2))', code='new'))\nds = None";
    assert_eq!(gdal(&path, edit), "6\n");
    assert_eq!(pipeline.sync().unwrap(), (Recorded, "Insert 6|'new'".to_owned()));
    gdal(&path, "ds = ogr.Open(path, 1)\nds[0].DeleteFeature(6)\nds = None");
    assert!(pipeline.source().undeploy("p").unwrap() && !pipeline.source().undeploy("p").unwrap());
    assert_eq!(everything(), before);
}

#[test]
fn subscribers_use_their_own_keys_and_a_change_stays_until_all_have_it() {
    let folder = Folder::new();
    let (path, mut fast) = started(&folder, TABLE);
    let mut slow = Pipeline::start(&path, "slow", Table { key: vec![1], ..described(&path, "t") });
    let mut wide = Pipeline::start(&path, "wide", Table { key: vec![1, 0], ..described(&path, "t") });
    run(&path, "UPDATE t SET v = 'b' WHERE id = 1");
    assert_eq!(fast.sync().unwrap().1, "Update 1|'b'");
    assert_eq!(wide.sync().unwrap().1, "Delete v \"a\", id 1; Insert 1|'b'");
    let status = snapshot(&path).status().unwrap();
    assert_eq!(status.subscribers.iter().map(|each| each.pending_changes.unwrap()).collect::<Vec<_>>(), [0, 1, 0]);
    assert!((status.subscribers[1].oldest_pending.unwrap() - jiff::Timestamp::now()).as_secs().abs() < 3600);
    assert_eq!(slow.sync().unwrap().1, "Delete v \"a\"; Insert 1|'b'; Insert 2|'b'");
    assert_eq!(snapshot(&path).status().unwrap().retained_changes, Some(0));

    slow.source().undeploy("slow").unwrap();
    run(&path, "DELETE FROM t WHERE id = 3");
    assert_eq!(fast.sync().unwrap().1, "Delete id 3");
    assert!(slow.read().unwrap_err().cure().unwrap().contains("deploy"));
    slow.deploy();
    slow.assert_needs_recopy();
}

#[test]
fn a_restored_source_or_target_is_replayed_or_refused() {
    let folder = Folder::new();
    let (path, mut pipeline) = started(&folder, TABLE);
    let (backup, old_position) = (std::fs::read(&path).unwrap(), pipeline.position.clone());
    run(&path, "UPDATE t SET v = 1 WHERE id = 1");
    let first = pipeline.read().unwrap();
    pipeline.position.clone_from(&old_position);
    assert_eq!(pipeline.sync().unwrap(), first);
    pipeline.position = old_position;
    pipeline.assert_needs_recopy();
    std::fs::write(&path, backup).unwrap();
    run(&path, "UPDATE t SET v = 2");
    pipeline.assert_needs_recopy();
}

#[test]
fn damaged_capture_stops_the_run_and_mending_it_demands_a_recopy_of_everyone() {
    for damage in [
        format!("DROP TABLE t; {TABLE}"),
        format!("ALTER TABLE t RENAME TO old; {TABLE}"),
        "DROP TRIGGER gpkg_datumsync_1_update".to_owned(),
        "DELETE FROM gpkg_datumsync_changes".to_owned(),
        "DROP TABLE gpkg_datumsync_feeds".to_owned(),
    ] {
        let folder = Folder::new();
        let (path, mut one) = started(&folder, TABLE);
        let mut other = Pipeline::start(&path, "other", described(&path, "t"));
        run(&path, &damage);
        assert!(one.read().unwrap_err().cure().unwrap().contains("deploy"));
        run(&path, &one.source().deploy_script(&one.subscription).unwrap());
        one.assert_needs_recopy();
        other.deploy();
        other.assert_needs_recopy();
        run(&path, &damage.replace("old", "older"));
        assert!(one.source().undeploy("other").unwrap());
        one.source().undeploy("it's mine").unwrap();
        assert_eq!(query(&path, "SELECT name FROM sqlite_master WHERE name LIKE '%datumsync%'"), "");
    }
}

#[test]
fn an_eviction_without_a_trigger_makes_the_window_incomplete() {
    let folder = Folder::new();
    let (path, mut pipeline) = started(&folder, &TABLE.replace(", v)", ", v UNIQUE)"));
    run(&path, "INSERT INTO t VALUES (4, 'd'); DELETE FROM t WHERE id = 3");
    assert_eq!(pipeline.sync().unwrap().0, Recorded);
    for eviction in ["REPLACE INTO t VALUES (5, 'a')", "UPDATE OR REPLACE t SET v = 'b' WHERE id = 4"] {
        run(&path, eviction);
        assert_eq!(pipeline.sync().unwrap().0, Incomplete);
    }
    run(&path, "UPDATE t SET v = v || '!'");
    assert_eq!(pipeline.sync().unwrap().0, Recorded);
}

#[test]
fn a_target_that_is_a_source_passes_on_changes_and_replacements() {
    let folder = Folder::new();
    let (origin, middle) = (folder.database("origin.db", TABLE), folder.file("a.db"));
    copy(&origin, &middle, |_| ());
    let mut downstream = Pipeline::start(&middle, "p", described(&middle, "t"));
    let no_rows: [[datumsync_connector::Value; 2]; 0] = [];
    write(
        &middle,
        &described(&origin, "t"),
        datumsync_connector::WriteMode::Apply,
        &no_rows,
        &[datumsync_connector::Value::Int(1)],
    )
    .unwrap();
    assert_eq!(downstream.sync().unwrap(), (Recorded, "Delete id 1".to_owned()));
    copy(&origin, &middle, |_| ());
    assert_eq!(downstream.sync().unwrap().0, Incomplete);
}

#[test]
fn a_busy_source_puts_off_the_acknowledgement() {
    let folder = Folder::new();
    let (path, mut pipeline) = started(&folder, TABLE);
    run(&path, "DELETE FROM t");
    pipeline.read().unwrap();
    let acknowledge = || pipeline.source().acknowledge("it's mine", pipeline.position.as_ref().unwrap()).unwrap();
    let reader = snapshot(&path);
    assert!(!acknowledge());
    drop(reader);
    assert!(acknowledge());
}

#[test]
fn a_newer_format_is_refused() {
    let folder = Folder::new();
    let (path, mut pipeline) = started(&folder, TABLE);
    run(&path, "UPDATE gpkg_datumsync_capture SET format = 2");
    assert_eq!(pipeline.read().unwrap_err().cure(), Some("upgrade datumsync"));
    assert!(pipeline.source().undeploy("it's mine").is_err());
}
