//! Every type arrives as it was, and a value that cannot costs only its row.

use datumsync_postgres_cluster::{Cluster, Postgres};
use datumsync_testkit::{Database, GeoPackage, Program, counts, python};

use crate::pair::{BINARY, Pair, dump};

const DECLARED: &str = "SELECT attname, format_type(atttypid, atttypmod), attnotnull FROM pg_attribute
                        WHERE attrelid = 'parcels'::regclass AND attnum > 0 ORDER BY attnum";

const PLAIN_TYPES: &str = "
    CREATE TABLE parcels (id bigint PRIMARY KEY, yes boolean, small smallint, single real, double float8, exact numeric(38, 10),
        free numeric, name varchar(3), padded char(3), raw bytea, day date, clock time, local timestamp(3), at timestamptz,
        uuid uuid, verbatim json, parsed jsonb, \"面积 M²\" text NOT NULL DEFAULT '');
    INSERT INTO parcels VALUES
        (9007199254740993, true, -32768, 0.1, 'NaN', 9999999999999999999999999999.9999999999, 'NaN', '张三丰', 'a', '\\x00',
         '0001-01-01 BC', '24:00', 'infinity', '1900-01-01 00:00:00.000001+08', gen_random_uuid(), '{\"b\": 1,  \"a\": 2}', '[1.0]', ''),
        (-1, false, 0, '-Infinity', -0.0, -0.0000000001, 1e-400, '', '', '', '12345-06-07', '00:00:00.5', '2020-01-02 03:04',
         '0044-03-15 12:00+00 BC', NULL, 'null', '\"\"', E'\\t\\\\N');
    INSERT INTO parcels (id) VALUES (0);
    SELECT setseed(0.5);
    INSERT INTO parcels (id, double, exact, free, day, at)
    SELECT n, random() * 10 ^ (n % 600 - 300), (random() - 0.5) * 10 ^ (n % 38 - 10),
        round((random() - 0.5)::numeric * 10::numeric ^ (n % 41 - 15), n % 23), date '2000-01-01' + (random() * 4e6 - 2e6)::int,
        to_timestamp(random() * 4e11 - 1e11)
    FROM generate_series(1, 3000) n";

#[test]
fn values_of_every_type_arrive_unchanged_in_a_copy_and_in_a_change() {
    let own_types = "CREATE TYPE mood AS ENUM ('低', '高'); CREATE DOMAIN short AS varchar(2);
        ALTER TABLE parcels ADD mood mood DEFAULT '高', ADD moods mood[] DEFAULT '{低,NULL}', ADD bits bit(3) DEFAULT '101',
            ADD grid integer[] DEFAULT '[0:1][1:1]={{1},{NULL}}', ADD tags varchar(3)[] DEFAULT '{\"a,b\",\"\"}',
            ADD span interval DEFAULT '1 mon -2 s', ADD period tstzrange DEFAULT '[2020-01-01,)', ADD price money DEFAULT 1.5";
    for more in ["", own_types] {
        let [source, target] = [(); 2].map(|()| Postgres::without_postgis(&Cluster::shared()));
        let pair = Pair::between(source, target, "diff", &format!("{PLAIN_TYPES}; {more}")).synced();
        pair.assert_same("parcels");
        assert_eq!(pair.source.ask(DECLARED), pair.target.ask(DECLARED));
        pair.follow("UPDATE parcels SET small = 7");
        pair.run("verify").succeeds();
        if !more.is_empty() {
            pair.follow("ALTER TYPE mood ADD VALUE '中' BEFORE '高'; UPDATE parcels SET mood = '中' WHERE id = 1");
            assert_eq!(pair.target.ask("SELECT enum_range(NULL::mood)"), "{低,中,高}");
        }
    }
}

#[test]
fn geometries_of_every_kind_arrive_unchanged() {
    let sql = "INSERT INTO spatial_ref_sys (srid, srtext) SELECT 990001, replace(srtext, '500000', '40000') FROM spatial_ref_sys WHERE srid = 4547;
        CREATE TABLE parcels (id serial PRIMARY KEY, any_kind geometry, raised geometry(MultiPointZM, 4490), globe geography(Point, 4326));
        INSERT INTO parcels (any_kind) SELECT ST_GeomFromText(text, 4547) FROM unnest(ARRAY['POINT EMPTY', 'POLYGON EMPTY', NULL,
            'LINESTRING M (0 0 1, 1 1 2)', 'GEOMETRYCOLLECTION Z (POINT Z (1 2 3), MULTIPOLYGON Z (((0 0 1, 1 0 1, 0 1 1, 0 0 1))))',
            'CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0, 1 1, 2 0), (2 0, 0 0)))', 'TIN Z (((0 0 0, 0 1 0, 1 0 0, 0 0 0)))']) text;
        INSERT INTO parcels (any_kind) VALUES (ST_SetSRID('010200000001000000000000000000F03F000000000000F03F'::geometry, 4547));
        UPDATE parcels SET raised = 'SRID=4490;MULTIPOINT ZM (113 23 3 4)', globe = 'POINT (-179.5 89)';
        CREATE TABLE local (id integer PRIMARY KEY, geom geometry(Point, 990001))";
    let target = Postgres::without_postgis(&Cluster::shared());
    let pair = Pair::between(Postgres::new(&Cluster::shared()), target, "diff", sql).synced();
    pair.assert_same("parcels");
    assert_eq!(pair.source.ask(DECLARED), pair.target.ask(DECLARED));
    let systems = "SELECT f_geometry_column, srtext FROM geometry_columns JOIN spatial_ref_sys USING (srid) WHERE f_table_name = 'local'";
    assert_eq!(pair.source.ask(systems), pair.target.ask(systems));
    assert_eq!(pair.target.ask("SELECT count(*) FROM pg_indexes WHERE indexdef ~ 'parcels USING gist'"), "3");
    pair.follow("UPDATE parcels SET globe = NULL");
    pair.run("verify").succeeds();
    pair.source.ask("INSERT INTO parcels (id, any_kind) VALUES (99, 'SRID=4326;POINT (113 23)')");
    pair.run("sync").fails(1, &["id 99", "another SRID"]);
}

#[test]
fn geography_becomes_geometry_when_it_is_projected() {
    let sql = "CREATE TABLE parcels (id integer PRIMARY KEY, globe geography(Point, 4490)); INSERT INTO parcels VALUES (1, 'SRID=4490;POINT (113 23)')";
    let pair = Pair::new("diff", sql);
    pair.configure("[transform]\nto = 'EPSG:4547'");
    pair.sync();
    let error =
        "SELECT ST_Distance(globe, ST_Transform('SRID=4490;POINT (113 23)'::geometry, 4547)) < 1e-6 FROM parcels";
    assert_eq!(pair.target.ask(error), "t");
}

#[test]
fn tables_of_other_schemas_keep_their_schema() {
    let pair = Pair::new(
        "trigger",
        "CREATE SCHEMA \"规划\"; CREATE TABLE \"规划\".\"Roads\" AS SELECT 1 AS id; CREATE TABLE roads AS SELECT 2 AS id",
    );
    pair.configure("[[tables]]\nname = '规划.Roads'\nkey = ['id']\n[[tables]]\nname = 'public.ROADS'\nkey = ['id']");
    let pair = pair.synced();
    pair.source.ask("INSERT INTO \"规划\".\"Roads\" VALUES (3)");
    pair.sync();
    ["\"规划\".\"Roads\"", "roads"].into_iter().for_each(|table| pair.assert_same(table));
}

#[test]
fn what_sqlite_let_in_is_rejected_row_by_row() {
    let (program, target) = (Program::new(BINARY), Postgres::new(&Cluster::shared()));
    let source = GeoPackage(program.path("lax.gpkg"));
    let columns = "id INTEGER PRIMARY KEY, count MEDIUMINT, name TEXT(3), day DATE, at DATETIME, yes BOOLEAN";
    source.create("lax", columns, Some(("POLYGON", 4547)));
    let point = source.geometry(&datumsync_testkit::point(500_000.0, 2_500_000.0), 4547);
    let bad = [
        ("count", "'many'"),
        ("count", "1.5"),
        ("count", "1 << 40"),
        ("name", "'abc '"),
        ("name", "'a' || char(0)"),
        ("name", "CAST(x'b5d8' AS TEXT)"),
        ("day", "'today'"),
        ("day", "'2021-02-29'"),
        ("at", "'2020-01-02T03:04:05.1234567Z'"),
        ("yes", "2"),
        ("geom", &point),
    ];
    bad.iter().for_each(|(column, value)| source.execute(&format!("INSERT INTO lax ({column}) VALUES ({value})")));
    source.execute("INSERT INTO lax VALUES (99, 7, '张三丰', '2020-02-29', '2020-01-02T11:04:05+08:00', 1, NULL)");
    let convert = format!("convert lax.gpkg {}", target.url());
    program.run(&convert).fails(1, &["id 1", "\"count\"", "not an integer"]);
    let foreseen = program.run(&format!("{convert} --on-error skip --json --dry-run")).json(4);
    assert_eq!(foreseen["tables"][0]["rejected"], 11);
    assert_eq!(counts(&program.run(&format!("{convert} --on-error skip --json")).json(4), "lax"), [1, 0, 0, 11]);
    assert_eq!(target.ask(&dump("lax")), "(99,7,张三丰,29.02.2020,\"02.01.2020 11:04:05 CST\",t,)");
    assert_eq!(target.ask("SELECT to_regnamespace('datumsync')"), "");

    program.run(&format!("convert {} back.gpkg", target.url())).succeeds();
    let read = "file = ogr.Open('back.gpkg')\nprint(*file.GetLayer(0).GetNextFeature().items().values())";
    assert_eq!(python(program.folder(), read).trim(), "7 张三丰 2020/02/29 2020/01/02 03:04:05+00 True");
}

#[test]
fn a_watermark_of_any_type_finds_the_new_rows() {
    for (kind, old, new) in [
        ("bigint", "99", "100"),
        ("date", "2020-01-02", "2020-01-03"),
        ("timestamp", "2020-01-02 03:04:05", "2020-01-02 03:04:05.000001"),
        ("timestamptz", "2020-01-02 08:00+08", "2020-01-02 00:00:01+00"),
    ] {
        let sql = format!(
            "CREATE TABLE parcels (id integer PRIMARY KEY, mark {kind}); INSERT INTO parcels VALUES (1, '{old}')"
        );
        let pair = Pair::new("watermark", &sql);
        pair.configure("[[tables]]\nname = 'parcels'\nwatermark = 'mark'");
        pair.sync();
        pair.follow(&format!("INSERT INTO parcels VALUES (2, '{old}'), (3, '{new}')"));
    }
}

#[test]
fn a_key_that_changes_from_zero_to_minus_zero_keeps_its_row() {
    let table =
        "CREATE TABLE parcels (id float8 PRIMARY KEY, note text); INSERT INTO parcels VALUES (0, 'a'), (1, 'b')";
    let pair = Pair::new("diff", table);
    pair.sync();
    pair.follow("UPDATE parcels SET id = '-0' WHERE id = 0");
    pair.follow("UPDATE parcels SET id = '0' WHERE id = 0");
}

#[test]
fn coordinate_columns_become_points_in_the_target_crs() {
    let (program, target) = (Program::new(BINARY), Postgres::new(&Cluster::shared()));
    program.write("marks.csv", "name,lon,lat\nA,114,0\nB,,\n");
    let flags = "--east lon --north lat --point --from EPSG:4490 --to EPSG:4547 --no-guards";
    program.run(&format!("convert marks.csv {} {flags}", target.url())).succeeds();
    let points = "SELECT ST_AsEWKT(ST_SnapToGrid(geom, 0.001)) FROM marks WHERE geom IS NOT NULL";
    assert_eq!(target.ask(points), "SRID=4547;POINT(500000 0)");
    assert_eq!(target.ask("SELECT type || srid FROM geometry_columns WHERE f_table_name = 'marks'"), "POINT4547");
}
