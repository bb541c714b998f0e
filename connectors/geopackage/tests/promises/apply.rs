//! Changes by key keep the table, its index and its catalogue exact.

use std::collections::{BTreeMap, HashSet};

use datumsync_connector::Value::{Blob, Int, Null, Real};
use datumsync_connector::WriteMode::{Apply, Replace};
use datumsync_connector::{Column, ColumnType, Key, Table, Target, Value};

use crate::copy::shapes;
use crate::kit::*;

#[test]
fn random_windows_keep_index_extent_and_count_exact() {
    for version in ["1.2", "1.0"] {
        let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(5));
        let (path, table) = (folder.file("a.gpkg"), shapes(None));
        gdal(&path, &format!("ogr.GetDriverByName('GPKG').CreateDataSource(path, ['VERSION={version}'])"));
        let mut model: BTreeMap<i64, Option<Vec<u8>>> = BTreeMap::new();
        for window in 0..12 {
            let spread = 1e3 / f64::from(window + 1);
            let mut shape =
                || (random.u8(..9) > 0).then(|| triangle(4e5 + spread * random.f64(), spread * random.f64()));
            let shapes: Vec<_> = (0..200).map(|_| shape()).collect();
            let ids = random.choose_multiple(1..400, 260);
            let (upserts, deletes) = (&ids[..200], if window == 0 { &[] } else { &ids[200..] });
            let rows: Vec<_> =
                upserts.iter().zip(&shapes).map(|(&id, wkb)| [Int(id), wkb.as_deref().map_or(Null, Blob)]).collect();
            let keys: Vec<_> = deletes.iter().map(|&id| Int(id)).collect();
            let (faults, written) =
                write(&path, &table, if window == 0 { Replace } else { Apply }, &rows, &keys).unwrap();
            let updated =
                upserts.iter().zip(&shapes).filter(|(id, wkb)| model.insert(**id, (*wkb).clone()).is_some()).count();
            let deleted = deletes.iter().filter(|id| model.remove(id).is_some()).count();
            assert_eq!((faults, written.updated, written.deleted), (vec![], updated as u64, deleted as u64));
        }
        let rows: Vec<_> = model.iter().map(|(&id, wkb)| [Int(id), wkb.as_deref().map_or(Null, Blob)]).collect();
        let mut expected = rows_of(&batch(&table, &rows));
        expected.sort();
        assert_eq!(scanned(&mut snapshot(&path), &table), expected);
        validated(&path);
    }
}

#[test]
fn small_moves_keep_the_index_exact() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(6));
    let (path, table) = (folder.file("a.gpkg"), shapes(None));
    let mut places: Vec<[f64; 2]> =
        (0..600).map(|_| [4e5 + 500.0 * random.f64(), 25e5 + 500.0 * random.f64()]).collect();
    for (mode, step) in [(Replace, 0.0), (Apply, 0.01), (Apply, 3.0), (Apply, 60.0), (Apply, 3.0)] {
        places.iter_mut().flatten().for_each(|ordinate| *ordinate += step * (random.f64() - 0.5));
        let triangles: Vec<_> = places.iter().map(|&[x, y]| triangle(x, y)).collect();
        let rows: Vec<_> = triangles.iter().zip(1..).map(|(wkb, id)| [Int(id), Blob(wkb)]).collect();
        assert_eq!(write(&path, &table, mode, &rows, &[]).unwrap().0, []);
        validated(&path);
    }
}

#[test]
fn a_table_can_be_replaced_twice_and_changed_within_one_transaction() {
    let (folder, table) = (Folder::new(), shapes(None));
    let mut target = writing(&folder.file("a.gpkg"));
    for (id, mode) in [(1, Replace), (2, Replace), (3, Apply)] {
        let mut writer = target.write(&table, mode).unwrap();
        writer.upsert(&batch(&table, &[[Int(id), Blob(&triangle(id as f64, 0.0))]])).unwrap();
        writer.finish().unwrap();
    }
    target.commit().unwrap();
    validated(&folder.file("a.gpkg"));
    assert_eq!(query(&folder.file("a.gpkg"), "SELECT id FROM rtree_shapes_geom ORDER BY id"), "2 3");
}

#[test]
fn another_key_leaves_the_fid_and_extra_columns_alone_even_when_rows_swap() {
    for conflict in ["", "ON CONFLICT REPLACE", "ON CONFLICT IGNORE", "ON CONFLICT ROLLBACK"] {
        let folder = Folder::new();
        let sql = format!("CREATE TABLE t (code TEXT COLLATE NOCASE, n INTEGER UNIQUE {conflict}, geom POLYGON)");
        let table = Table { key: vec![0], ..described(&folder.database("a.db", &sql), "t") };
        let (path, here, there) = (folder.file("b.gpkg"), triangle(0.0, 0.0), triangle(9.0, 9.0));
        let row = |code, n, wkb| [Value::text(code), Int(n), Blob(wkb)];
        write(
            &path,
            &table,
            Replace,
            &[row("a", 1, &here), row("A", 2, &here), row("b", 3, &here), row("c", 4, &here)],
            &[],
        )
        .unwrap();
        run(&path, "ALTER TABLE t ADD COLUMN note TEXT DEFAULT 'new'");
        gdal(&path, "ogr.Open(path, 1).ExecuteSQL(\"UPDATE t SET note = 'of ' || code\")");
        let rows = [row("a", 2, &there), row("A", 1, &here), row("d", 4, &there), row("b", 1, &there)];
        let (faults, written) = write(&path, &table, Apply, &rows, &[Value::text("c"), Value::text("B")]).unwrap();
        assert_eq!(written.refused.len(), 1, "{conflict}");
        assert_eq!((faults, written.inserted, written.updated, written.deleted), (vec![], 1, 2, 1));
        assert_eq!(
            query(&path, "SELECT fid, code, n, note FROM t"),
            "1|'a'|2|'of a' 2|'A'|1|'of A' 3|'b'|3|'of b' 5|'d'|4|'new'"
        );
        validated(&path);
    }
}

#[test]
fn any_assignment_of_unique_values_ends_with_each_row_either_new_or_refused_and_old() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(8));
    let path = folder.database("a.db", "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER UNIQUE)");
    let (table, mut target) = (described(&path, "t"), writing(&path));
    let mut model: BTreeMap<i64, i64> = BTreeMap::new();
    for _ in 0..500 {
        let mut wanted = model.clone();
        let mut values: Vec<i64> = (0..9).collect();
        random.shuffle(&mut values);
        wanted.extend((0..8).zip(values));
        wanted.extend((0..random.usize(..3)).map(|_| (random.i64(0..8), random.i64(0..9))));
        let mut rows: Vec<_> = wanted.iter().map(|(&id, &n)| [Int(id), Int(n)]).collect();
        random.shuffle(&mut rows);
        let mut writer = target.write(&table, Apply).unwrap();
        assert_eq!(writer.upsert(&batch(&table, &rows)).unwrap(), []);
        let gone = random.i64(0..8);
        let refused: Vec<Key> = writer.finish().unwrap().refused.into_iter().map(|refusal| refusal.key).collect();
        assert_eq!(refused.is_empty(), wanted.values().collect::<HashSet<_>>().len() == 8);
        model.extend(wanted.iter().filter(|(id, _)| !refused.contains(&Key::new([Int(**id)]))));
        assert_eq!(scanned(&mut target, &table), model.iter().map(|(id, n)| format!("{id}|{n}")).collect::<Vec<_>>());
        model.remove(&gone);
        let mut writer = target.write(&table, Apply).unwrap();
        writer.delete(&[Key::new([Int(gone)])]).unwrap();
        writer.finish().unwrap();
    }
}

#[test]
fn the_targets_own_triggers_refuse_rows_and_cannot_commit_half_a_window() {
    let folder = Folder::new();
    let path = folder.database(
        "a.db",
        "CREATE TABLE t (id INTEGER PRIMARY KEY);
         CREATE TRIGGER picky BEFORE INSERT ON t BEGIN SELECT CASE new.id
         WHEN 2 THEN RAISE(IGNORE) WHEN 3 THEN RAISE(ABORT, 'secret') WHEN 5 THEN RAISE(ROLLBACK, 'no') END; END",
    );
    let table = described(&path, "t");
    let (faults, _) = write(&path, &table, Apply, &[[Int(1)], [Int(2)], [Int(3)]], &[]).unwrap();
    assert!(faults.len() == 2 && faults.iter().all(|fault| !fault.reason.contains("secret")));
    assert!(write(&path, &table, Apply, &[[Int(4)], [Int(5)], [Int(6)]], &[]).is_err());
    assert_eq!(query(&path, "SELECT * FROM t"), "1");
}

#[test]
fn look_alike_keys_are_different_rows() {
    let folder = Folder::new();
    let path = folder.database("a.db", "CREATE TABLE loose (k PRIMARY KEY); CREATE TABLE t (k INT PRIMARY KEY); INSERT INTO loose VALUES (1); INSERT INTO t VALUES (1)");
    write(&path, &described(&path, "loose"), Apply, &[[Real(1.0)], [Value::text("1")]], &[Int(1)]).unwrap();
    assert_eq!(query(&path, "SELECT k FROM loose ORDER BY k"), "1.0 '1'");
    let table = described(&path, "t");
    write(&path, &table, Apply, &[[Int(2)]], &[Value::text("1")]).unwrap();
    let mut found = Vec::new();
    let mut keep = |batch| {
        found.extend(rows_of(&batch));
        Ok(())
    };
    writing(&path)
        .fetch(&table, &[Value::text("2"), Int(1), Int(1), Int(3)].map(|key| Key::new([key])), &mut keep)
        .unwrap();
    assert_eq!(found, ["1"]);
}

#[test]
fn adapting_adds_and_widens_columns_and_refuses_another_crs() {
    let folder = Folder::new();
    let path = folder.town(
        "a.gpkg",
        "ds.ExecuteSQL('ALTER TABLE parcels ADD n SMALLINT')\nds.ExecuteSQL('ALTER TABLE parcels ADD t TEXT(3)')",
    );
    let mut table = described(&path, "parcels");
    project(&mut table, &["code", "geom", "n", "t"], 1);
    table.columns[2] = Column::new("n", ColumnType::Float64);
    table.columns[3] = Column::new("t", ColumnType::Text { max_chars: Some(8) });
    table.columns.push(Column::new("built", ColumnType::Date));
    let mut target = writing(&path);
    target.adapt(&table).unwrap();
    target.commit().unwrap();
    assert_eq!(query(&path, "SELECT type FROM pragma_table_info('parcels') WHERE cid > 3"), "'REAL' 'TEXT(8)' 'DATE'");
    validated(&path);
    let refusal = |column: usize, changed: Column, key: usize| {
        let mut table = Table { key: vec![key], ..table.clone() };
        table.columns[column] = changed;
        writing(&path).adapt(&table).unwrap_err().message()
    };
    assert!(refusal(1, shapes(None).columns[1].clone(), 0).contains("another CRS"));
    assert!(refusal(2, Column::new("n", ColumnType::Text { max_chars: None }), 0).contains("cannot hold"));
    assert!(refusal(2, Column::new("holder", ColumnType::Text { max_chars: None }), 2).contains("holder \"张三\""));
}

#[test]
fn replacing_a_table_keeps_other_layers_and_what_users_built_on_it() {
    let folder = Folder::new();
    let (source, target) = (
        folder.town("a.gpkg", ""),
        folder.town("b.gpkg", "add(ds.CreateLayer('wells', crs, ogr.wkbPoint), 'POINT(1 1)')"),
    );
    run(
        &target,
        "CREATE VIEW holders AS SELECT holder FROM parcels; CREATE INDEX by_code ON parcels (code);
        CREATE TRIGGER audit AFTER UPDATE OF code ON parcels BEGIN SELECT new.code; END",
    );
    let everything = || (validated(&target), query(&target, "SELECT name FROM sqlite_master ORDER BY 1"));
    let before = everything();
    copy(&source, &target, |_| ());
    assert_eq!(everything(), before);
}
