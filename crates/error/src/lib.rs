//! The one error type of datumsync: a kind, a place, a cause and a cure.

use std::fmt::{self, Display};
use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as far as a caller can act on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The command line or the pipeline file is wrong.
    Usage,
    /// The parameters were refused or are unusable.
    Parameters,
    /// The source or the target holds something that the run cannot accept.
    Data,
    /// Changes alone can no longer bring the target into step.
    NeedsRecopy,
    /// A lock or a lost connection: the same run may succeed later.
    Unavailable,
    /// The disk, a library or a server failed.
    System,
    /// The user asked the run to stop.
    Interrupted,
}

impl Kind {
    pub fn exit_code(self) -> u8 {
        match self {
            Kind::Usage => 2,
            Kind::Parameters => 3,
            Kind::Data | Kind::NeedsRecopy | Kind::Unavailable | Kind::System | Kind::Interrupted => 1,
        }
    }

    /// Whether trying again, with nothing changed, can help.
    pub fn is_passing(self) -> bool {
        self == Kind::Unavailable
    }

    /// The name in `--json` output.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Usage => "usage",
            Kind::Parameters => "parameters",
            Kind::Data => "data",
            Kind::NeedsRecopy => "needs-recopy",
            Kind::Unavailable => "unavailable",
            Kind::System => "system",
            Kind::Interrupted => "interrupted",
        }
    }

    fn usual_cure(self) -> Option<&'static str> {
        match self {
            Kind::NeedsRecopy => Some("copy afresh with `datumsync sync PIPELINE --recopy`"),
            Kind::Unavailable => Some("run the command again"),
            _ => None,
        }
    }
}

/// An error for a user to read. It never holds a coordinate, a parameter or a password.
#[derive(Clone, Debug)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    kind: Kind,
    /// Innermost first.
    places: Vec<String>,
    cause: String,
    cure: Option<String>,
    retry: Retry,
}

/// When the run may be tried again unattended.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Retry {
    AsTheKindSays,
    AtOnce,
    Never,
}

impl Error {
    pub fn new(kind: Kind, cause: impl Display) -> Self {
        let cause = cause.to_string();
        Error(Box::new(Parts { kind, places: Vec::new(), cause, cure: None, retry: Retry::AsTheKindSays }))
    }

    pub fn usage(cause: impl Display) -> Self {
        Error::new(Kind::Usage, cause)
    }

    pub fn parameters(cause: impl Display) -> Self {
        Error::new(Kind::Parameters, cause)
    }

    /// A refusal of the parameters that must not be tried again unattended: a few wrong PINs lock a token.
    pub fn wrong_pin(cause: impl Display) -> Self {
        let mut error = Error::parameters(cause);
        error.0.retry = Retry::Never;
        error
    }

    pub fn data(cause: impl Display) -> Self {
        Error::new(Kind::Data, cause)
    }

    pub fn needs_recopy(cause: impl Display) -> Self {
        Error::new(Kind::NeedsRecopy, cause)
    }

    pub fn unavailable(cause: impl Display) -> Self {
        Error::new(Kind::Unavailable, cause)
    }

    /// An obstacle that the store removes as it rolls back, so that the same work may be done again at once.
    pub fn cleared_by_rollback(cause: impl Display) -> Self {
        let mut error = Error::unavailable(cause);
        error.0.retry = Retry::AtOnce;
        error
    }

    pub fn system(cause: impl Display) -> Self {
        Error::new(Kind::System, cause)
    }

    /// Names a place around those already named: a file, a table, a row.
    #[must_use]
    pub fn at(mut self, place: impl Display) -> Self {
        self.0.places.push(place.to_string());
        self
    }

    /// Says what the user can do about it.
    #[must_use]
    pub fn with_cure(mut self, cure: impl Display) -> Self {
        self.0.cure = Some(cure.to_string());
        self
    }

    #[must_use]
    pub fn with_kind(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    pub fn is_wrong_pin(&self) -> bool {
        self.0.retry == Retry::Never
    }

    pub fn is_cleared_by_rollback(&self) -> bool {
        self.0.retry == Retry::AtOnce
    }

    /// The places and the cause, without the cure.
    pub fn message(&self) -> String {
        let parts: Vec<&str> = self.0.places.iter().rev().chain([&self.0.cause]).map(String::as_str).collect();
        parts.join(": ")
    }

    pub fn cure(&self) -> Option<&str> {
        self.0.cure.as_deref().or(self.0.kind.usual_cure())
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message())?;
        self.cure().map_or(Ok(()), |cure| write!(out, "\n  help: {cure}"))
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        let cure = match error.kind() {
            NotFound => "check the path",
            PermissionDenied | ReadOnlyFilesystem => "give this user access, or choose another place",
            StorageFull | QuotaExceeded | FileTooLarge => "free some disk space, then run the command again",
            _ => return Error::system(error),
        };
        Error::system(error).with_cure(cure)
    }
}

/// Names the place of whatever error a result holds.
pub trait At<T> {
    fn at(self, place: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for Result<T, E> {
    fn at(self, place: impl Display) -> Result<T> {
        self.map_err(|error| error.into().at(place))
    }
}

/// Refuses what a newer version stored.
pub fn check_format<N: PartialOrd + Display>(found: N, known: N, what: &str) -> Result<()> {
    if found > known {
        let cause = format!("{what} was written by a newer datumsync (format {found}, not {known})");
        return Err(Error::data(cause).with_cure("upgrade datumsync"));
    }
    Ok(())
}

/// The cure for a name that is not among the `known` ones.
pub fn suggest(wrong: &str, known: &[impl AsRef<str>]) -> String {
    const LISTED: usize = 20;
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let likeness = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), &name.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(name) if likeness(name) > 0.82 => format!("did you mean {name:?}?"),
        Some(_) if known.len() > LISTED => format!("use one of: {}, ...", known[..LISTED].join(", ")),
        Some(_) => format!("use one of: {}", known.join(", ")),
        None => "there is none to choose from".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_read_from_the_outside_in_and_the_cure_comes_last() {
        let error = Error::data("the geometry is cut short").at("fid 7").at("parcels").with_cure("redraw it");
        assert_eq!(error.to_string(), "parcels: fid 7: the geometry is cut short\n  help: redraw it");
    }
}
