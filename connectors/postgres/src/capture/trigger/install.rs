//! The statements that install, mend and remove triggers.

use std::collections::BTreeSet;

use datumsync_connector::Result;

use super::registry::{FORMAT, Registry, changes_table, qualified_stored_type, trigger_bearers};
use super::sleep;
use crate::capture::Deploy;
use crate::capture::position::Followed;
use crate::capture::script::Script;
use crate::codec::Codec;
use crate::session::Db;
use crate::sql::{dollar_quoted, joined, list, literal, quote, tolerating};

const REGISTRY: [&str; 4] = [
    "FUNCTION datumsync.acknowledge",
    "TABLE datumsync.subscriptions",
    "TABLE datumsync.feeds",
    "TABLE datumsync.subscribers",
];

/// Marks a role that `undeploy` may drop.
const ROLE_LABEL: &str = "datumsync publisher";

pub fn deploy(db: &mut Db, subscriber: &str, tables: &[Followed], deploy: &Deploy, script: &mut Script) -> Result<()> {
    let registry = Registry::load(db)?;
    let statements = &mut script.transaction;
    // One role owns all, since the function that purges runs as its owner.
    let owner = if registry.objects.is_whole() { registry.objects.owner.as_ref() } else { deploy.publisher.as_ref() };
    let owner = owner.map(|owner| quote(owner));
    let hand_over = |object: &str| owner.as_ref().map(|owner| format!("ALTER {object} OWNER TO {owner}"));
    if !registry.objects.is_whole() {
        remove_all(&registry, statements);
        statements.extend(create_publisher(db, deploy)?);
        statements.extend((!registry.objects.has_schema).then(|| "CREATE SCHEMA datumsync".to_owned()));
        statements.push("GRANT USAGE ON SCHEMA datumsync TO PUBLIC".to_owned());
        statements.extend(owner.iter().map(|owner| format!("GRANT CREATE ON SCHEMA datumsync TO {owner}")));
        statements.push(include_str!("registry.sql").trim_end().to_owned());
        statements.push(format!("COMMENT ON TABLE datumsync.feeds IS 'datumsync capture, format {FORMAT}'"));
        statements.extend(REGISTRY.into_iter().filter_map(hand_over));
    }

    let (name, reader) = (literal(subscriber), quote(&db.server.user));
    if registry.subscriber(subscriber).is_none_or(|own| own.reader != db.server.user) {
        statements.push(format!(
            "INSERT INTO datumsync.subscribers VALUES ({name}, {}, {}, txid_current_snapshot())\n\
             ON CONFLICT (name) DO UPDATE SET reader = excluded.reader",
            literal(&db.server.user),
            literal(&db.server.system)
        ));
        statements.push(format!("GRANT EXECUTE ON FUNCTION datumsync.acknowledge TO {reader}"));
    }
    let mut last_id =
        registry.feeds.iter().map(|feed| feed.id).chain(registry.objects.feeds.clone()).max().unwrap_or(0);
    let (mut wanted, mut seen) = (BTreeSet::new(), BTreeSet::new());
    for followed in tables.iter().filter(|followed| seen.insert((followed.relation.oid, followed.key_names()))) {
        let feed = registry.feed(followed);
        let id = feed.map_or_else(|| last_id + 1, |feed| feed.id);
        last_id = last_id.max(id);
        wanted.insert(id);
        let mut readers = BTreeSet::from_iter(feed.is_none_or(|feed| !feed.is_readable).then(|| reader.clone()));
        if feed.map_or(Ok(true), |feed| feed.damage(followed).map(|damage| damage.is_some()))? {
            statements.extend(feed.into_iter().flat_map(|feed| drop_feed(feed.id)));
            statements.extend(create_feed(id, followed)?);
            let objects = [format!("TABLE {}", changes_table(id)), format!("FUNCTION datumsync.record_{id}")];
            statements.extend(objects.iter().filter_map(|object| hand_over(object)));
            // A new partition gets its trigger only if its creator may run the function.
            statements.push(format!(
                "GRANT EXECUTE ON FUNCTION datumsync.record_{id} TO {}",
                quote(&followed.relation.owner)
            ));
            statements.push(match feed {
                Some(_) => format!("UPDATE datumsync.subscriptions SET token = DEFAULT WHERE feed = {id}"),
                None => format!(
                    "INSERT INTO datumsync.feeds VALUES ({id}, {}, ARRAY[{}])",
                    literal(&followed.relation.sql_name()),
                    list(followed.table.key_names().map(literal))
                ),
            });
            let others =
                feed.iter().flat_map(|feed| feed.subscribers.keys()).filter_map(|name| registry.subscriber(name));
            readers.extend(others.map(|other| quote(&other.reader)).chain([reader.clone()]));
        }
        statements.extend(readers.iter().map(|reader| format!("GRANT SELECT ON {} TO {reader}", changes_table(id))));
        if feed.is_none_or(|feed| !feed.subscribers.contains_key(subscriber)) {
            statements.push(format!("INSERT INTO datumsync.subscriptions VALUES ({name}, {id})"));
        }
    }
    unsubscribe(&registry, subscriber, &wanted, statements);
    Ok(())
}

pub fn undeploy(db: &mut Db, subscriber: &str, script: &mut Script) -> Result<()> {
    let registry = Registry::load(db)?;
    let statements = &mut script.transaction;
    if registry.subscribers.iter().any(|other| other.name != subscriber) {
        if registry.subscriber(subscriber).is_some() {
            unsubscribe(&registry, subscriber, &BTreeSet::new(), statements);
            statements.push(format!("DELETE FROM datumsync.subscribers WHERE name = {}", literal(subscriber)));
        }
    } else if !registry.objects.is_absent() {
        remove_all(&registry, statements);
        // The schema may hold a target's state, and the role may serve other databases.
        let still_needed = "dependent_objects_still_exist OR insufficient_privilege";
        statements.push(tolerating("DROP SCHEMA datumsync", still_needed));
        let sql =
            "SELECT rolname AS value FROM pg_roles WHERE rolname = $1 AND shobj_description(oid, 'pg_authid') = $2";
        if let Some(role) =
            db.client.value::<String>(sql, &[registry.objects.owner.as_deref().unwrap_or_default(), ROLE_LABEL])?
        {
            let role = quote(&role);
            statements.push(tolerating(&format!("REVOKE ALL ON SCHEMA datumsync FROM {role}"), "invalid_schema_name"));
            statements.push(tolerating(&format!("DROP ROLE {role}"), still_needed));
        }
    }
    Ok(())
}

/// Leaves every feed but the `kept` ones, and drops those that nobody else follows.
fn unsubscribe(registry: &Registry, subscriber: &str, kept: &BTreeSet<u32>, statements: &mut Vec<String>) {
    for feed in registry.feeds.iter().filter(|feed| !kept.contains(&feed.id)) {
        let (id, name) = (feed.id, literal(subscriber));
        if feed.subscribers.keys().all(|own| own == subscriber) {
            statements.extend(drop_feed(id));
            statements.push(format!("DELETE FROM datumsync.feeds WHERE id = {id}"));
        } else if feed.subscribers.contains_key(subscriber) {
            statements.push(format!("DELETE FROM datumsync.subscriptions WHERE subscriber = {name} AND feed = {id}"));
            let others = registry
                .subscribers
                .iter()
                .filter(|own| own.name != subscriber && feed.subscribers.contains_key(&own.name));
            let consumed = joined(others.map(|own| format!("NOT {}", own.consumed.sql_unseen())), " AND ");
            statements.extend(feed.is_readable.then(|| format!("DELETE FROM {} WHERE {consumed}", changes_table(id))));
        }
    }
}

fn remove_all(registry: &Registry, statements: &mut Vec<String>) {
    if !registry.objects.is_absent() {
        statements.extend(registry.objects.feeds.iter().flat_map(|&id| drop_feed(id)));
        statements.extend(REGISTRY.map(|object| format!("DROP {}", object.replacen(' ', " IF EXISTS ", 1))));
    }
}

/// The triggers go with their function.
fn drop_feed(id: u32) -> [String; 2] {
    [
        format!("DROP FUNCTION IF EXISTS datumsync.record_{id} CASCADE"),
        format!("DROP TABLE IF EXISTS {}", changes_table(id)),
    ]
}

fn create_publisher(db: &mut Db, deploy: &Deploy) -> Result<Vec<String>> {
    let Some(name) = &deploy.publisher else { return Ok(Vec::new()) };
    if db.client.value::<bool>("SELECT true AS value FROM pg_roles WHERE rolname = $1", &[name])?.is_some() {
        return Ok(Vec::new());
    }
    // Only the hash reaches the server, whose log may record the statement.
    let hash = deploy.publisher_password.as_ref().map(|own| postgres_protocol::password::scram_sha_256(own.as_bytes()));
    let login = hash.map_or("NOLOGIN".to_owned(), |hash| format!("LOGIN PASSWORD {}", literal(&hash)));
    let role = quote(name);
    Ok(vec![
        format!("CREATE ROLE {role} {login}"),
        format!("COMMENT ON ROLE {role} IS '{ROLE_LABEL}'"),
        format!("GRANT {role} TO CURRENT_USER"),
    ])
}

/// Creating a trigger waits for the table's open writers, so none of them goes unrecorded.
fn create_feed(id: u32, followed: &Followed) -> Result<Vec<String>> {
    let (table, function) = (changes_table(id), format!("datumsync.record_{id}"));
    let key = followed.key()?;
    let columns = list(
        key.iter().zip(1..).map(|(attribute, number)| format!("key{number} {}", qualified_stored_type(attribute))),
    );
    let mut statements = vec![
        format!("CREATE TABLE {table} (txid bigint, time timestamptz, op \"char\", {columns})"),
        format!("CREATE INDEX ON {table} (txid)"),
        // Or a publication of all tables would forbid the purge.
        format!("ALTER TABLE {table} REPLICA IDENTITY FULL"),
        format!(
            "CREATE FUNCTION {function}() RETURNS trigger\n\
             LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS {}",
            dollar_quoted(&function_body(&table, followed)?)
        ),
        format!("REVOKE ALL ON FUNCTION {function} FROM PUBLIC"),
    ];
    for source in trigger_bearers(followed).map(|member| &member.sql_name) {
        let triggers = [("rows", "INSERT OR UPDATE OR DELETE", "ROW"), ("truncate", "TRUNCATE", "STATEMENT")];
        for (suffix, events, level) in triggers {
            let name = format!("datumsync_{id}_{suffix}");
            statements.push(format!(
                "CREATE TRIGGER {name} AFTER {events} ON {source} FOR EACH {level} EXECUTE FUNCTION {function}()"
            ));
            statements.push(format!("ALTER TABLE {source} ENABLE ALWAYS TRIGGER {name}"));
        }
    }
    Ok(statements)
}

fn function_body(table: &str, followed: &Followed) -> Result<String> {
    let key = followed.key()?;
    let each = |text: &dyn Fn(usize, &str) -> String, separator: &str| {
        joined(key.iter().zip(1..).map(|(own, number)| text(number, &quote(&own.name))), separator)
    };
    // The function names no type or operator of an extension, whose schema its owner may not be able to use.
    let declarations = each(&|n, _| format!("old{n} {table}.key{n}%TYPE; new{n} {table}.key{n}%TYPE;"), " ");
    let assignments = each(&|number, name| format!("old{number} := OLD.{name}; new{number} := NEW.{name};"), " ");
    let [old, new] = ["old", "new"].map(|which| each(&|number, _| format!("{which}{number}"), ", "));
    let is_same_key = match key.iter().all(|own| matches!(Codec::of(own), Codec::Int(_) | Codec::Text(_) | Codec::Uuid))
    {
        true => each(&|number, _| format!("old{number} = new{number}"), " AND "),
        false => format!("record_image_eq(ROW({old}), ROW({new}))"),
    };
    let record =
        |op: &str, key: &str| format!("INSERT INTO {table} VALUES (txid_current(), clock_timestamp(), '{op}', {key});");
    let (updated, deleted, inserted, wake) = (record("U", &new), record("D", &old), record("I", &new), sleep::waking());
    Ok(format!(
        "DECLARE
    {declarations}
BEGIN
    -- If a key column is renamed or dropped, edits go on, and are recorded without a key.
    BEGIN
        {assignments}
    EXCEPTION WHEN OTHERS THEN
        old1 := NULL; new1 := NULL;
    END;
    IF TG_OP = 'UPDATE' AND {is_same_key} THEN
        {updated}
    ELSE
        IF TG_OP <> 'INSERT' THEN
            {deleted}
        END IF;
        IF TG_OP IN ('INSERT', 'UPDATE') THEN
            {inserted}
        END IF;
    END IF;
    {wake}
    RETURN NULL;
END"
    ))
}
