//! Deploying and undeploying as a script, which is either run or printed for a DBA.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::time::{Duration, Instant};

use datumsync_connector::{Error, Kind, Result, Subscription};

use super::position::Followed;
use super::{Recording, log, trigger};
use crate::client::failure::{DEADLOCK, LOCK_NOT_AVAILABLE, OBJECT_IN_USE};
use crate::client::{Address, Client};
use crate::session::Db;
use crate::sql::quote;
use crate::{LOCK_CLASS, PostgresSource};

/// How long open transactions are waited out. Editors queue behind a lock that waits, so it is asked for in spells.
const PATIENCE: Duration = Duration::from_secs(60);
const SPELL: &str = "SET LOCAL lock_timeout = '2s'";

/// For a reader that has just ended to let go of its slot.
const SLOT_PATIENCE: Duration = Duration::from_secs(3);

/// Slots are not transactional, so they are dropped before the transaction and created after it.
#[derive(Default)]
pub struct Script {
    pub notes: Vec<String>,
    pub before: Vec<String>,
    pub transaction: Vec<String>,
    pub after: Vec<String>,
    /// Takes back what is of no use if `after` fails.
    pub undo: Vec<String>,
}

impl Script {
    fn is_empty(&self) -> bool {
        self.before.is_empty() && self.transaction.is_empty() && self.after.is_empty()
    }

    fn run(&self, client: &mut Client) -> Result<()> {
        self.before.iter().try_for_each(|statement| persist(client, statement, SLOT_PATIENCE))?;
        persist(client, &format!("BEGIN; {SPELL}; {}; COMMIT", self.transaction.join(";\n")), PATIENCE)?;
        self.after.iter().try_for_each(|statement| persist(client, statement, Duration::ZERO)).inspect_err(|_| {
            // The first error is the one to report, and `undeploy` removes whatever stays.
            let _ = client.run(&self.undo.join(";"));
        })
    }
}

fn persist(client: &mut Client, sql: &str, patience: Duration) -> Result<()> {
    let end = Instant::now() + patience;
    while let Err(failure) = client.run(sql) {
        let is_busy = [LOCK_NOT_AVAILABLE, DEADLOCK, OBJECT_IN_USE].iter().any(|code| failure.is(code));
        if client.run("ROLLBACK").is_err() || !is_busy {
            return Err(failure.into());
        } else if Instant::now() >= end {
            return Err(
                Error::from(failure).with_cure("let open transactions end, stop any `sync --watch`, and try again")
            );
        }
        std::thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}

impl Display for Script {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.notes.iter().flat_map(|note| note.split(['\n', '\r'])).try_for_each(|line| writeln!(out, "-- {line}"))?;
        if self.is_empty() {
            return writeln!(out, "-- There is nothing to do.");
        }
        writeln!(out, "-- It gives up on a lock rather than hold editors back. If it does, run it again.")?;
        let transaction = self.transaction.iter().map(String::as_str);
        let all = self.before.iter().map(String::as_str).chain(["BEGIN", SPELL]).chain(transaction).chain(["COMMIT"]);
        all.chain(self.after.iter().map(String::as_str)).try_for_each(|statement| writeln!(out, "{statement};"))
    }
}

/// What lets the source's user read the tables, where it cannot.
fn reading_grants(db: &Db, tables: &[Followed]) -> BTreeSet<String> {
    let user = quote(&db.server.user);
    let relations = tables.iter().map(|followed| &followed.relation).filter(|relation| !relation.is_readable);
    let grant = |relation: &crate::catalog::Relation| {
        let (schema, table) = (quote(&relation.schema), relation.sql_name());
        format!("GRANT USAGE ON SCHEMA {schema} TO {user}; GRANT SELECT ON {table} TO {user}")
    };
    relations.map(grant).collect()
}

impl PostgresSource {
    /// A script that `is_run` may hold a password's hash.
    pub(super) fn plan_deploy(&mut self, subscription: &Subscription, is_run: bool) -> Result<Script> {
        let tables = self.followed(subscription)?;
        tables.iter().try_for_each(Followed::refuse_other_than_tables)?;
        let (db, name) = (self.session.db()?, &subscription.subscriber);
        let mut script = Script::default();
        script.notes.push(format!("Run this in the database {:?}. It subscribes {name:?}.", db.server.database));
        script.transaction.extend(reading_grants(db, &tables));
        let mut deploy = self.recorder.deploy.clone();
        if deploy.publisher_password.take_if(|_| !is_run).is_some() {
            script.notes.push("The publisher needs no login. Its password is not printed.".to_owned());
        }
        match self.recorder.recording {
            Recording::Trigger => {
                log::undeploy(db, name, &mut script)?;
                trigger::deploy(db, name, &tables, &deploy, &mut script)?;
            }
            Recording::Log => {
                trigger::undeploy(db, name, &mut script)?;
                log::deploy(db, name, &tables, is_run, &mut script)?;
            }
        }
        Ok(script)
    }

    pub(super) fn plan_undeploy(&mut self, subscriber: &str) -> Result<Script> {
        let db = self.session.db()?;
        let mut script = Script::default();
        script
            .notes
            .push(format!("Run this in the database {:?}. It unsubscribes {subscriber:?}.", db.server.database));
        log::undeploy(db, subscriber, &mut script)?;
        trigger::undeploy(db, subscriber, &mut script)?;
        Ok(script)
    }

    /// Plans and runs a script, one deployment at a time. Returns whether it had any statement.
    pub(super) fn run_script(&mut self, plan: impl FnOnce(&mut Self) -> Result<Script>) -> Result<bool> {
        self.recorder.forget_connections();
        self.start(&format!("SELECT pg_advisory_lock({LOCK_CLASS}, hashtext('deploy'))"))?;
        let outcome = plan(self).and_then(|script| {
            if !script.is_empty() {
                script.run(&mut self.connect_as_admin()?).map_err(with_deploy_cure)?;
            }
            Ok(!script.is_empty())
        });
        // That releases the lock.
        self.session.close();
        outcome
    }

    fn connect_as_admin(&mut self) -> Result<Client> {
        let Some(url) = &self.recorder.deploy.admin_url else { return Client::connect(&self.session.address, &[]) };
        let address = Address::parse(url, self.recorder.deploy.admin_password.as_deref())?;
        let mut client = Client::connect(&address, &[])?;
        let server = &self.session.db()?.server;
        let sql = "SELECT current_database(), pg_postmaster_start_time()";
        if !client.ask(sql)?.iter().eq([&server.database, &server.started]) {
            let error = Error::usage("`admin_url` does not lead to the source's database").at(address);
            return Err(error.with_cure("give it the same server and database as `url`"));
        }
        Ok(client)
    }

    pub(super) fn list_missing_rights(&mut self, subscription: &Subscription) -> Result<Vec<String>> {
        let tables = self.followed(subscription)?;
        let has_admin = self.recorder.deploy.admin_url.is_some();
        if has_admin {
            self.connect_as_admin()?;
        }
        let (db, name) = (self.session.db()?, &subscription.subscriber);
        let user = quote(&db.server.user);
        let grants = reading_grants(db, &tables);
        let mut missing: Vec<_> = grants.iter().map(|grant| format!("{user} may not read a table: {grant};")).collect();
        for followed in &tables {
            missing.extend(followed.refuse_other_than_tables().err().map(|error| error.to_string()));
            if followed.relation.hides_rows {
                let place = followed.place();
                missing.push(format!("row-level security hides rows of {place}: ALTER ROLE {user} BYPASSRLS;"));
            }
        }
        let is_deployed = match self.recorder.recording {
            Recording::Trigger => trigger::is_subscribed(db, name)?,
            Recording::Log => log::add_missing_rights(db, name, &tables, &mut missing)?,
        };
        if !is_deployed && !has_admin {
            const OTHERWISE: &str = "or set `admin_url`, or give a DBA the output of `deploy --print`";
            if !db.client.is_true("SELECT has_database_privilege(current_database(), 'CREATE')")? {
                let database = quote(&db.server.database);
                missing
                    .push(format!("{user} may not deploy: GRANT CREATE ON DATABASE {database} TO {user}; {OTHERWISE}"));
            }
            for relation in tables.iter().map(|followed| &followed.relation).filter(|relation| !relation.is_owned) {
                let table = relation.sql_name();
                missing.push(format!(
                    "only its owner may deploy on {table}: ALTER TABLE {table} OWNER TO {user}; {OTHERWISE}"
                ));
            }
        }
        Ok(missing)
    }
}

fn with_deploy_cure(error: Error) -> Error {
    match error.cure() {
        Some(cure) if error.kind() == Kind::System && cure.contains("datumsync check") => error.with_cure(
            "set `admin_url` under [source.deploy], or give a DBA the script from --print; `datumsync check` lists \
             the missing rights",
        ),
        _ => error,
    }
}
