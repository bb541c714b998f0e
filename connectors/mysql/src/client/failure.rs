//! What a server's error means. Its own words are passed on only where they cannot quote a row.

use datumsync_connector::{Error, Kind};

use crate::sql::quote;

pub type Outcome<T> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    Server(Box<ServerError>),
    Other(Error),
}

#[derive(Debug)]
pub struct ServerError {
    pub code: u16,
    state: String,
    pub message: String,
    login: Login,
}

/// Whom a missing right has to be granted, and where.
#[derive(Clone, Debug)]
pub struct Login {
    pub account: String,
    pub database: String,
}

pub const DUPLICATE: u16 = 1062;
pub const LOCK_TIMEOUT: u16 = 1205;
pub const LOG_UNREADABLE: u16 = 1236;
const ROW_TOO_LARGE: u16 = 1118;

impl ServerError {
    /// From what follows the first byte of an error packet.
    pub fn parse(body: &[u8], login: &Login) -> Box<Self> {
        let (code, rest) = body.split_first_chunk().map_or((0, body), |(code, rest)| (u16::from_le_bytes(*code), rest));
        let (state, message) = rest.strip_prefix(b"#").and_then(|rest| rest.split_at_checked(5)).unwrap_or((b"", rest));
        let [state, message] = [state, message].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        Box::new(ServerError { code, state, message, login: login.clone() })
    }

    /// Whether another row is in the way, or missing.
    pub fn is_clash(&self) -> bool {
        matches!(self.code, DUPLICATE | 1451 | 1452 | 1586)
    }

    /// The name after the last `words`, which comes after any value.
    fn name_after(&self, words: &str) -> String {
        let name = self.message.rsplit_once(words).map(|(_, rest)| rest.split(" at row ").next().unwrap_or(rest));
        let name = name.and_then(|name| name.rsplit('.').next());
        name.map_or(String::new(), |name| format!(" {:?}", name.trim_matches(['\'', '`'])))
    }

    /// Why a row was refused, if that is what this error says.
    pub fn refusal(&self) -> Option<String> {
        Some(match (self.code, self.state.get(..2).unwrap_or_default()) {
            (DUPLICATE | 1586, _) => {
                format!("another row has the same value under the unique index{}", self.name_after(" for key "))
            }
            (1451 | 1452, _) => "a row breaks a foreign key".to_owned(),
            (1048 | 1364 | 3819 | 4025, _) => self.message.clone(),
            (1366, _) => {
                format!("the column{} cannot store a value, or one of its characters", self.name_after(" for column "))
            }
            (1300 | 3854 | 3988, _) => "a text has a character that its column cannot store".to_owned(),
            (1416 | 3643, _) => {
                "the server refuses a geometry: it is empty, malformed, or not of its column's type".to_owned()
            }
            (1526, _) => "no partition takes the row".to_owned(),
            (1644, _) => "a trigger signalled an error".to_owned(),
            (ROW_TOO_LARGE, _) => "the row is too large for InnoDB".to_owned(),
            (code, "01" | "22" | "23") => {
                format!("a value does not suit the column{} (error {code})", self.name_after(" for column "))
            }
            _ => return None,
        })
    }

    pub fn is_denial(&self) -> bool {
        matches!(self.code, 1044 | 1045 | 1142 | 1143 | 1227)
    }

    fn is_full_disk(&self) -> bool {
        // The general errors quote a number of the system (28) or of the storage engine (135).
        let quotes = |number: &str| self.message.split([' ', '(', ')']).any(|word| word == number);
        matches!(self.code, 1021 | 1114 | 3675)
            || (matches!(self.code, 3 | 1004 | 1005 | 1026 | 1030) && (quotes("28") || quotes("135")))
    }

    pub fn kind(&self) -> Kind {
        match self.code {
            // Too many connections, shutdown, time-outs, deadlock, a killed session, a table changed under a snapshot.
            1040 | 1053 | 1158..=1161 | 1203 | LOCK_TIMEOUT | 1213 | 1317 | 1412 | 1615 | 1927 | 3572 => {
                Kind::Unavailable
            }
            _ => Kind::System,
        }
    }

    fn cure(&self) -> Option<String> {
        let Login { account, database } = &self.login;
        let grant = |right: &str, place: &str| {
            Some(format!("have an administrator run: GRANT {right} ON {place} TO {account};"))
        };
        let database = format!("{}.*", quote(database));
        let cure = match self.code {
            1044 => return grant("SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, INDEX", &database),
            1142 | 1143 => return grant(self.message.split(" command denied").next()?, &database),
            1227 => {
                let rights = self.message.split_once("of) the ")?.1.split(" privilege").next()?;
                return grant(rights.rsplit(", ").next()?.rsplit(" or ").next()?, "*.*");
            }
            1045 | 1698 => "correct the user, or the password: in the URL, `password` or MYSQL_PWD",
            1049 => "correct the database's name, or create it with CREATE DATABASE",
            _ if self.is_full_disk() => "free some disk space on the server, then run the command again",
            1153 => "have an administrator run: SET GLOBAL max_allowed_packet = 1073741824;",
            1290 | 1836 => "connect to the primary server, which may be written",
            1419 => {
                "deploy with an `admin_url`, or have an administrator run: SET GLOBAL log_bin_trust_function_creators = 1;"
            }
            1665 => "have an administrator run: SET GLOBAL binlog_format = 'ROW';",
            3159 => "remove `ssl-mode=disabled` from the address",
            3750 => "name the table's `key`",
            _ => return None,
        };
        Some(cure.to_owned())
    }
}

impl Failure {
    pub fn is(&self, code: u16) -> bool {
        matches!(self, Failure::Server(error) if error.code == code)
    }

    /// Whether the server holds back transactions that were logged under the opposite `gtid_mode`.
    pub fn is_about_gtid_mode(&self) -> bool {
        matches!(self, Failure::Server(error) if error.code == LOG_UNREADABLE && error.message.contains("GTID_MODE"))
    }

    pub fn is_denial(&self) -> bool {
        matches!(self, Failure::Server(error) if error.is_denial())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure::Other(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let error = match failure {
            Failure::Server(error) => error,
            Failure::Other(error) => return error,
        };
        match (error.refusal(), error.code) {
            (Some(reason), ROW_TOO_LARGE) => Error::data(reason).with_cure("leave some columns out with `drop`"),
            (Some(reason), 1451) => {
                Error::data(reason).with_cure("delete the rows that refer, or drop the foreign key")
            }
            (Some(reason), _) => Error::data(reason).with_cure("correct the row, or the table's definition"),
            (None, _) => error.cure().into_iter().fold(Error::new(error.kind(), &error.message), Error::with_cure),
        }
    }
}
