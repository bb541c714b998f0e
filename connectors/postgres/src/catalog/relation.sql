-- One table or view, by schema ($1) and name ($2). Needs no right on it.
SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, c.relkind AS kind, c.reltuples::int8 AS rows,
    pg_get_userbyid(c.relowner) AS owner, pg_has_role(c.relowner, 'USAGE') AS is_owned,
    has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT') AS is_readable,
    row_security_active(c.oid) AS hides_rows,
    (SELECT description FROM pg_description
     WHERE (objoid, classoid, objsubid) = (c.oid, 'pg_class'::regclass, 0)) AS comment,
    ARRAY(
        SELECT to_json(attribute) FROM (
            SELECT a.attname AS name, a.attnum AS number, a.attnotnull AS not_null,
                a.attgenerated <> '' AS is_generated, t.typname AS type_name,
                t.typnamespace = 'pg_catalog'::regnamespace AS is_built_in, t.typtype = 'e' AS is_enum,
                base.modifier, format_type(t.oid, base.modifier) AS declared, format_type(t.oid, -1) AS cast,
                format('%s.%I', t.typnamespace::regnamespace, t.typname) AS qualified_type,
                coalesce((SELECT format('OPERATOR(%s.=)', oprnamespace::regnamespace) FROM pg_operator
                          WHERE (oprname, oprleft, oprright, oprnamespace) = ('=', t.oid, t.oid, t.typnamespace)), '=')
                    AS equals,
                coalesce((SELECT NOT collisdeterministic FROM pg_collation WHERE oid = a.attcollation), false)
                    AS is_case_blind,
                (SELECT json_build_object('name', format_type(e.enumtypid, -1), 'own_name', min(et.typname::text),
                            'labels', array_agg(e.enumlabel ORDER BY e.enumsortorder))
                 FROM pg_enum e JOIN pg_type et ON et.oid = e.enumtypid
                 WHERE e.enumtypid IN (t.oid, t.typelem) GROUP BY e.enumtypid) AS enumeration,
                (SELECT description FROM pg_description
                 WHERE (objoid, classoid, objsubid) = (c.oid, 'pg_class'::regclass, a.attnum)) AS comment,
                -- A default travels only if it needs nothing else of this database.
                (SELECT pg_get_expr(d.adbin, d.adrelid) FROM pg_attrdef d
                 WHERE (d.adrelid, d.adnum) = (c.oid, a.attnum) AND a.attgenerated = '' AND NOT EXISTS (
                     SELECT FROM pg_depend WHERE (classid, objid) = ('pg_attrdef'::regclass, d.oid) AND refobjid <> c.oid
                 )) AS default,
                (SELECT max(substring(pg_get_constraintdef(k.oid)
                                      FROM '^CHECK \(\((?:\w+\.)?st_srid\(.*\) = (\d{1,6})\)\)$')::int)
                 FROM pg_constraint k
                 WHERE k.conrelid = c.oid AND k.contype = 'c' AND k.conkey = ARRAY[a.attnum]) AS checked_srid
            FROM pg_attribute a, LATERAL (
                WITH RECURSIVE domains (type, modifier, depth) AS (
                    SELECT a.atttypid, a.atttypmod, 0
                    UNION ALL
                    SELECT typbasetype, typtypmod, depth + 1 FROM domains, LATERAL (
                        SELECT * FROM pg_type WHERE oid = type AND typtype = 'd' OFFSET 0) domain)
                SELECT * FROM domains ORDER BY depth DESC LIMIT 1
            ) base, LATERAL (SELECT * FROM pg_type WHERE oid = base.type OFFSET 0) t
            WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum
        ) attribute
    ) AS attributes,
    -- Those on plain columns.
    ARRAY(
        SELECT json_build_object('name', x.relname, 'is_primary', i.indisprimary, 'is_unique', i.indisunique,
            'method', (SELECT amname FROM pg_am WHERE oid = x.relam), 'columns', ARRAY(
                SELECT (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (c.oid, i.indkey[place]))
                FROM generate_series(0, i.indnkeyatts - 1) place))
        FROM pg_index i, LATERAL (SELECT * FROM pg_class WHERE oid = i.indexrelid OFFSET 0) x
        WHERE i.indrelid = c.oid AND i.indisvalid AND i.indexprs IS NULL AND i.indpred IS NULL ORDER BY i.indexrelid
    ) AS indexes,
    -- Itself, its partitions and its children.
    ARRAY(
        WITH RECURSIVE family (member) AS (
            SELECT c.oid
            UNION
            SELECT inhrelid FROM family, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = member OFFSET 0) i)
        SELECT json_build_object('oid', m.oid::int8, 'kind', m.relkind, 'storage', m.relfilenode::int8,
            'attachment', ARRAY(SELECT xmin::text FROM pg_inherits WHERE inhrelid = m.oid AND m.oid <> c.oid ORDER BY inhseqno),
            'sql_name', format('%s.%I', m.relnamespace::regnamespace, m.relname),
            'is_partition', m.relispartition AND m.oid <> c.oid, 'is_logged', m.relpersistence = 'p',
            'identity', CASE WHEN m.relreplident <> 'f' THEN ARRAY(
                SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
                WHERE indrelid = m.oid AND indimmediate AND indisvalid
                    AND CASE m.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
                ORDER BY attnum) END)
        FROM family, LATERAL (SELECT * FROM pg_class WHERE oid = member OFFSET 0) m ORDER BY m.oid
    ) AS members
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = $1 AND c.relname = $2 AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
