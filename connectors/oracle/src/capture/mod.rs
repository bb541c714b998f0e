//! Capture: deploying it, and cutting windows by trigger or in the log.

pub mod log;
mod rights;
mod stamps;

use datumsync_connector::{
    At, Capture, CaptureStatus, Change, Error, Key, PendingChange, Position, Result, Sink, Subscription, Table, Value,
    Window,
};
use datumsync_sql::Session as _;
use datumsync_sql::capture::{FEEDS, Followed, Recording, Registry, not_deployed, place_of};

use crate::deploy::{MADE, Plan, Publication, Published, Script, Step, default_publisher};
use crate::driver::{bind, code};
use crate::name::Name;
use crate::session::Session;
use crate::source::OracleSource;
pub use log::Cut;

/// The schema whose change set the user reads: its own, or else the one that it was given rights in.
pub fn find_publisher(session: &mut Session) -> Result<Name> {
    let owners =
        session.texts("SELECT owner FROM all_tables WHERE table_name = :1", &[Name::own(FEEDS.name).as_str()])?;
    let usual = [session.user.clone(), default_publisher()]
        .into_iter()
        .find(|name| owners.iter().any(|own| own == name.as_str()));
    match (usual, &owners[..]) {
        (Some(publisher), _) => Ok(publisher),
        (None, [only]) => Name::exact(only),
        (None, _) => Ok(session.user.clone()),
    }
}

fn run(session: &mut Session, script: &Script) -> Result<()> {
    let mut place = "";
    for Step { heading, sql, password, obstacle } in &script.0 {
        place = heading
            .split(". ")
            .next()
            .and_then(|first| first.split(':').next())
            .filter(|start| !start.is_empty())
            .unwrap_or(place);
        let binds: Vec<_> = password.iter().map(|password| bind(Value::text(password))).collect();
        let failed = session.driver.execute(sql, &binds).map_err(|failure| match failure.code {
            code::NO_RIGHT | code::NO_TABLE | code::NOT_COMPILED => failure.error.with_cure(
                "set `admin_url` to a DBA (for the log, to SYS), or have one run the script that --print gives",
            ),
            code::OBSTACLE => obstacle.clone().unwrap_or(failure.error),
            _ => failure.error,
        });
        failed.at(place.trim_end_matches('.'))?;
    }
    session.commit()
}

impl OracleSource {
    /// The table under the dictionary's own names, by which all pipelines know its feed.
    pub(crate) fn canonical(&mut self, table: &Table) -> Result<(Table, Published)> {
        let object = self.relation(&table.name)?.table("capture")?.clone();
        let layout = self.reader.get()?.layout(table)?;
        let mut canonical = Table { name: object.canonical(), ..table.clone() };
        for (column, own) in canonical.columns.iter_mut().zip(layout.attributes()) {
            own.name.as_str().clone_into(&mut column.name);
        }
        self.reader.get()?.relations.insert(canonical.name.clone(), layout.relation.clone());
        Ok((canonical, Published { object, key: layout.key().map(|own| own.name.clone()).collect() }))
    }

    fn published(&mut self, subscription: &Subscription) -> Result<Vec<Published>> {
        let mut check = |table: &Table| {
            let (published, relation) = (self.canonical(table)?.1, self.relation(&table.name)?);
            let (recording, reader) = (self.publication.recording, self.reader.get()?);
            if self.publication.deploy.admin_url.is_none() || !self.is_for_deploy {
                reader.refuse_hiding_policy(&relation)?;
            }
            reader.refuse_versioned(&relation)?;
            let layout = reader.layout(table)?;
            rights::refuse_unrecordable(reader, &layout, recording)?;
            Ok(published)
        };
        subscription.tables.iter().map(|table| check(table).map_err(|error: Error| error.at(place_of(table)))).collect()
    }

    fn is_intact(&mut self, table: &Published) -> Result<bool> {
        let reader = self.reader.get()?;
        let sql = format!("SELECT 1 FROM dual WHERE {}", table.intact(&reader.home, self.publication.recording));
        Ok(reader.record(&sql, &[])?.is_some())
    }

    /// Changes with TRUNCATE, with a partition that comes or goes, and with any other DDL on the table or its trigger.
    fn storage(&mut self, table: &Published) -> Result<String> {
        let reader = self.reader.get()?;
        let trigger = table.recorder(&reader.home, self.publication.recording);
        let sql = "SELECT COUNT(*) || ' ' || SUM(object_id) || ' ' || SUM(data_object_id) || ' ' \
                   || TO_CHAR(MAX(last_ddl_time), 'YYYYMMDDHH24MISS') FROM all_objects WHERE owner = :1 \
                   AND (object_name = :2 AND object_type LIKE 'TABLE%' OR object_name = :3)";
        Ok(reader.texts(sql, &[table.object.owner.as_str(), table.object.name.as_str(), trigger.as_str()])?.concat())
    }

    /// The registry as the deploying session sees it, and its plan if that session may change the registry.
    fn deployment<'a>(reader: &mut Session, publication: &'a Publication) -> Result<(Registry, Option<Plan<'a>>)> {
        let has_admin = publication.deploy.admin_url.is_some();
        let user = if has_admin { publication.login()?.session_user()? } else { reader.user.clone() };
        let plan = publication.plan(reader.home.owner.clone(), user, true)?;
        Ok((Registry::load(reader)?, Some(plan).filter(|plan| has_admin || plan.home.owner == plan.user)))
    }
}

fn needs_admin(publisher: &Name) -> Error {
    Error::usage(format!("the change set belongs to {publisher}, so changing it takes an administrator"))
        .with_cure("set `admin_url` under [source.deploy], or have a DBA run the script that --print gives")
}

impl Capture for OracleSource {
    fn deploy(&mut self, subscription: &Subscription) -> Result<()> {
        self.reader.fresh()?;
        let (tables, publication) = (self.published(subscription)?, self.publication.clone());
        let reader = self.reader.get()?;
        if publication.recording == Recording::Log {
            let settings = rights::log_settings(reader, &tables)?;
            rights::refuse_missing(settings.map_or_else(|| rights::log_rights(reader), Ok)?)?;
        }
        let (registry, plan) = OracleSource::deployment(reader, &publication)?;
        if let Some(plan) = plan {
            return run(reader, &plan.deploy(&tables, &self.described)?);
        }
        let home = reader.home.clone();
        for table in &tables {
            let feed = table.feed(&home, publication.recording);
            if registry.membership(&subscription.subscriber, &feed.id).is_none() || !self.is_intact(table)? {
                return Err(needs_admin(&home.owner));
            }
        }
        Ok(())
    }

    fn undeploy(&mut self, subscriber: &str) -> Result<bool> {
        let reader = self.reader.fresh()?;
        let (registry, plan) = OracleSource::deployment(reader, &self.publication)?;
        let has_remains =
            [MADE.name, FEEDS.name].iter().any(|name| registry.has_table(name)) && registry.is_last(subscriber);
        let was_there = has_remains || registry.memberships.iter().any(|own| own.subscriber == subscriber);
        match plan {
            // Half a set-up may have left a user or a view, and no subscription.
            Some(plan) if registry.has_table(MADE.name) || was_there => run(reader, &plan.undeploy(subscriber))?,
            None if was_there => return Err(needs_admin(&reader.home.owner)),
            _ => {}
        }
        Ok(was_there)
    }

    fn deploy_script(&mut self, subscription: &Subscription) -> Result<String> {
        let tables = self.published(subscription)?;
        Ok(self.publication.printed_plan()?.deploy(&tables, &self.described)?.print())
    }

    fn undeploy_script(&mut self, subscriber: &str) -> Result<String> {
        self.publication.removal_script(subscriber)
    }

    fn open_window(
        &mut self,
        subscription: &Subscription,
        since: Option<&Position>,
        resuming: &[bool],
    ) -> Result<Window> {
        let published = self.published(subscription)?;
        let tables =
            subscription.tables.iter().map(|table| Ok(self.canonical(table)?.0)).collect::<Result<Vec<_>>>()?;
        let mut followed = Vec::new();
        for ((table, published), &resumes) in tables.iter().zip(&published).zip(resuming) {
            self.recorder.feed(table)?;
            if !self.is_intact(published)? {
                return Err(not_deployed("its trigger or log group is missing or disabled").at(place_of(table)));
            }
            followed.push(Followed { table, resumes, storage: self.storage(published)? });
        }
        let reader = self.reader.get()?;
        let Some(cut) = self.cut.clone() else { return self.recorder.open_stamped(reader, &followed, since) };
        // The first window mines nothing, and would let a whole copy be made that cannot be kept in step.
        if since.is_none() {
            rights::refuse_missing(rights::root_rights(reader, &mut self.miner)?)?;
        }
        rights::refuse_missing(rights::log_rights(reader)?)?;
        rights::refuse_missing(rights::log_settings(reader, &published)?.unwrap_or_default())?;
        let layouts = tables.iter().map(|table| reader.layout(&table.keys_only())).collect::<Result<Vec<_>>>()?;
        let (subscriber, clerk, miner) = (&subscription.subscriber, &mut self.clerk, &mut self.miner);
        self.recorder.open_logged(&followed, since, |place| log::read(clerk, miner, subscriber, &layouts, &cut?, place))
    }

    fn read_changes(&mut self, table: &Table, retry: &[Key], sink: Sink<Change>) -> Result<()> {
        let (table, _) = self.canonical(table)?;
        self.recorder.read_changes(self.reader.get()?, &table, retry, sink)
    }

    fn list_changes(&mut self, table: &Table, sink: Sink<PendingChange>) -> Result<()> {
        let (table, _) = self.canonical(table)?;
        self.recorder.list_changes(self.reader.get()?, &table, sink)
    }

    fn acknowledge(&mut self, subscriber: &str, position: &Position) -> Result<bool> {
        self.recorder.acknowledge(self.clerk.fresh()?, subscriber, position)
    }

    fn status(&mut self) -> Result<CaptureStatus> {
        self.recorder.status(self.reader.get()?)
    }

    fn missing_rights(&mut self, subscription: &Subscription) -> Result<Vec<String>> {
        let tables = self.published(subscription)?;
        let is_deployed = self.recorder.registry().feeds_of(&subscription.subscriber).next().is_some();
        let (reader, recording) = (self.reader.get()?, self.publication.recording);
        let has_admin = self.publication.deploy.admin_url.is_some();
        let mut missing =
            if is_deployed || has_admin { Vec::new() } else { rights::deploy_rights(reader, &tables, recording)? };
        if recording == Recording::Log {
            let in_root = rights::root_rights(reader, &mut self.miner)?;
            // An administrator's `deploy` gives these, and so do the statements for the root.
            if in_root.is_empty() && (is_deployed || !has_admin) {
                missing.extend(rights::log_rights(reader)?);
            }
            missing.extend(in_root);
            missing.extend(rights::log_settings(reader, &tables)?.unwrap_or_default());
        }
        Ok(missing)
    }
}
