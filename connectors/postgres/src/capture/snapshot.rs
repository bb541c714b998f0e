//! Which transactions had ended at some moment. Ids are handed out at a transaction's start, so commits come out of
//! order, and no single number can say what was consumed.

use std::fmt::{self, Display};
use std::str::FromStr;

use datumsync_connector::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::sql::joined;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Snapshot {
    /// This transaction and all later ones had not ended.
    next: u64,
    /// Nor had these, in ascending order.
    running: Vec<u64>,
}

impl Snapshot {
    pub fn sees(&self, transaction: u64) -> bool {
        transaction < self.next && self.running.binary_search(&transaction).is_err()
    }

    /// Whether it sees all that `other` does.
    pub fn covers(&self, other: &Snapshot) -> bool {
        other.next <= self.next && !self.running.iter().any(|&transaction| other.sees(transaction))
    }

    /// The log names a transaction by the low half of its id, which is within two billion of the next one.
    pub fn widen(&self, low_half: u32) -> u64 {
        self.next.saturating_add_signed(low_half.wrapping_sub(self.next as u32).cast_signed().into())
    }

    /// A condition on the column `txid`, in a form that an index serves however long some transaction runs.
    pub fn sql_unseen(&self) -> String {
        format!("(txid >= {} OR txid = ANY ('{{{}}}'))", self.next, joined(&self.running, ","))
    }

    pub fn sql_seen_since(&self, earlier: &Snapshot) -> String {
        format!("{} AND NOT {}", earlier.sql_unseen(), self.sql_unseen())
    }
}

impl Display for Snapshot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}:{}", self.running.first().unwrap_or(&self.next), self.next, joined(&self.running, ","))
    }
}

impl FromStr for Snapshot {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split([':', ',']).skip(1).filter(|number| !number.is_empty()).map(str::parse);
        match numbers.collect::<Result<Vec<u64>, _>>().as_deref() {
            Ok([next, running @ ..]) if running.is_sorted() => Ok(Snapshot { next: *next, running: running.to_vec() }),
            _ => Err(Error::data("a transaction snapshot is damaged")),
        }
    }
}

impl TryFrom<String> for Snapshot {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Snapshot> for String {
    fn from(snapshot: Snapshot) -> String {
        snapshot.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_commit_is_seen_only_by_the_later_snapshot() {
        let [early, late] = ["10:12:10", "12:12:"].map(|text| text.parse::<Snapshot>().unwrap());
        assert_eq!([9, 10, 11, 12].map(|id| early.sees(id)), [true, false, true, false]);
        assert!(late.covers(&early) && !early.covers(&late));
        assert_eq!([early.to_string(), late.to_string()], ["10:12:10", "12:12:"]);
    }

    #[test]
    fn ids_are_widened_across_the_wraparound() {
        let snapshot = Snapshot { next: (3 << 32) + 5, running: Vec::new() };
        assert_eq!([u32::MAX, 4, 9].map(|id| snapshot.widen(id)), [(3 << 32) - 1, (3 << 32) + 4, (3 << 32) + 9]);
    }
}
