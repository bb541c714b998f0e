//! The views over a table. PostgreSQL does not change a column's type, or its SRID, while one uses it.

use datumsync_connector::{Error, Result};
use serde::Deserialize;

use super::replace::SetAside;
use crate::catalog::Relation;
use crate::session::Db;
use crate::sql::list;

#[derive(Deserialize)]
pub struct View {
    pub name: String,
    #[serde(flatten)]
    pub aside: SetAside,
    /// Whether the restoration brings back all of it.
    is_plain: bool,
}

const VIEWS: &str = "
    WITH RECURSIVE users (relation, depth) AS (
        SELECT $1::oid, 0
        UNION
        SELECT r.ev_class, depth + 1 FROM users
        JOIN pg_depend d ON (d.classid, d.refclassid, d.refobjid) = ('pg_rewrite'::regclass, 'pg_class'::regclass, relation)
        JOIN pg_rewrite r ON r.oid = d.objid
        WHERE r.ev_class <> relation AND depth < 100 AND (depth > 0 OR d.refobjsubid = ANY ($2::int[])))
    SELECT name, 'DROP VIEW ' || name AS removal, concat_ws(';',
            format('CREATE VIEW %s %s AS %s', name, 'WITH (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(c.oid)),
            format('ALTER VIEW %s OWNER TO %s', name, relowner::regrole),
            format('COMMENT ON VIEW %s IS %L', name, obj_description(c.oid, 'pg_class')),
            (SELECT string_agg(format('COMMENT ON COLUMN %s.%I IS %L', name, attname, comment), ';')
             FROM pg_attribute, col_description(attrelid, attnum) comment WHERE attrelid = c.oid AND comment IS NOT NULL),
            -- Default privileges apply to a new view, and the old one may not have had them.
            (SELECT format('REVOKE ALL ON %s FROM %s', name, string_agg(role::regrole::text, ', ') || ', PUBLIC')
             FROM (SELECT relowner UNION SELECT grantee FROM pg_default_acl, aclexplode(defaclacl) WHERE grantee <> 0)
                 AS roles (role)),
            (SELECT string_agg(format('GRANT %s ON %s TO %s %s', privilege_type, name,
                                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                                      CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END), ';')
             FROM aclexplode(coalesce(relacl, acldefault('r', relowner))))) AS restoration,
        relkind = 'v' AND NOT relhastriggers AND (SELECT count(*) FROM pg_rewrite WHERE ev_class = c.oid) = 1
            AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND (attacl IS NOT NULL OR atthasdef))
            AS is_plain
    FROM (SELECT relation, max(depth) AS depth FROM users WHERE depth > 0 GROUP BY relation) found
    JOIN pg_class c ON c.oid = relation, format('%s.%I', relnamespace::regnamespace, relname) name
    ORDER BY depth";

/// Those that use these columns, and those over them, each after the ones it uses.
pub fn using(db: &mut Db, relation: &Relation, columns: &[i16]) -> Result<Vec<View>> {
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let views: Vec<View> = db.client.records(VIEWS, &[&relation.oid.to_string(), &format!("{{{}}}", list(columns))])?;
    match views.iter().find(|view| !view.is_plain) {
        Some(View { name, .. }) => Err(Error::data(format!(
            "{name} uses a column that has to change, and cannot be made anew without loss, since it is \
             materialized or has rules, triggers, defaults or column grants"
        ))
        .with_cure("drop it, run the command again, and create it anew")),
        None => Ok(views),
    }
}
