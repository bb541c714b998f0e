CREATE TABLE datumsync.subscribers (
    name text PRIMARY KEY,
    reader name NOT NULL,
    system text NOT NULL,
    consumed txid_snapshot NOT NULL,
    acknowledged_at timestamptz
);
CREATE TABLE datumsync.feeds (id integer PRIMARY KEY, source regclass NOT NULL, key text[] NOT NULL);
CREATE TABLE datumsync.subscriptions (
    subscriber text REFERENCES datumsync.subscribers ON DELETE CASCADE,
    feed integer REFERENCES datumsync.feeds ON DELETE CASCADE,
    token text NOT NULL DEFAULT left(gen_random_uuid()::text, 13),
    PRIMARY KEY (subscriber, feed)
);
-- Moves a subscriber on, and purges what all have consumed. It is all that a subscriber can write.
CREATE FUNCTION datumsync.acknowledge(who text, here text, seen txid_snapshot) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    next_id bigint := txid_snapshot_xmax(txid_current_snapshot());
    own record;
BEGIN
    LOCK datumsync.subscribers IN SHARE ROW EXCLUSIVE MODE;
    -- Transaction ids from another cluster, or from the future, came with a restored dump.
    UPDATE datumsync.subscribers SET system = here, consumed = seen, acknowledged_at = now()
    WHERE name = who AND pg_has_role(session_user, reader, 'MEMBER') AND (
        system <> here OR txid_snapshot_xmax(consumed) > next_id
        OR consumed::text <> seen::text AND txid_snapshot_xmax(consumed) <= txid_snapshot_xmax(seen)
            AND NOT EXISTS (SELECT FROM txid_snapshot_xip(seen) id WHERE txid_visible_in_snapshot(id, consumed)));
    IF NOT FOUND THEN
        RETURN;
    END IF;
    FOR own IN
        SELECT feed, min(txid_snapshot_xmax(consumed)) AS bound, array_remove(array_agg(id), NULL) AS running
        FROM datumsync.subscriptions JOIN datumsync.subscribers ON name = subscriber
        LEFT JOIN txid_snapshot_xip(consumed) id ON true
        GROUP BY feed HAVING bool_or(name = who)
    LOOP
        EXECUTE format('DELETE FROM datumsync.changes_%s WHERE txid < $1 AND txid <> ALL ($2) '
                       'OR txid >= (SELECT txid_snapshot_xmax(txid_current_snapshot()))', own.feed)
        USING own.bound, own.running;
    END LOOP;
END
$body$;
REVOKE ALL ON FUNCTION datumsync.acknowledge FROM PUBLIC;
GRANT SELECT ON datumsync.subscribers, datumsync.feeds, datumsync.subscriptions TO PUBLIC
