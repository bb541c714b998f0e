//! Finds ledger entries for rows that come in no order, as they do with text keys or with none.
//!
//! Each step of a binary search misses the processor's cache. Once there have been enough searches to repay it, the
//! ledger gets a hash index, of 12 bytes a row.

use std::hint::black_box;
use std::iter::successors;

use datumsync_connector::Result;

use super::ledger::{Ledger, damaged};

/// Indexing an entry takes about this share of the time of a search.
const SEARCHES_TO_REPAY: usize = 16;

/// A slot holds an entry's index plus one in these low bits, under part of its hash. An empty one is 0.
const INDEX_MASK: u64 = (1 << 40) - 1;

pub(super) struct Finder {
    /// The start of an entry by which it is found.
    lead_of: fn(&[u8]) -> Option<&[u8]>,
    searches: usize,
    slots: Vec<u64>,
}

impl Finder {
    pub fn new(lead_of: fn(&[u8]) -> Option<&[u8]>) -> Self {
        Finder { lead_of, searches: 0, slots: Vec::new() }
    }

    /// The index of the first entry that starts with `lead`. If none does, that of some other, or the ledger's length.
    pub fn find(&mut self, ledger: &mut Ledger, lead: &[u8]) -> Result<usize> {
        if self.slots.is_empty() {
            self.searches += 1;
            if self.searches <= ledger.len() / SEARCHES_TO_REPAY || ledger.len() == 0 {
                return ledger.lower_bound(lead);
            }
            self.index(ledger)?;
        }
        for index in self.candidates(self.home(lead)) {
            if ledger.get(index)?.and_then(self.lead_of) == Some(lead) {
                return Ok(index);
            }
        }
        Ok(ledger.len())
    }

    /// Makes the searches for these leads faster, if they come soon.
    pub fn prefetch<'a>(&self, ledger: &Ledger, leads: impl Iterator<Item = &'a [u8]>) {
        if self.slots.is_empty() {
            return;
        }
        let homes: Vec<_> = leads.map(|lead| self.home(lead)).collect();
        black_box(homes.iter().fold(0, |all, &(place, _)| all | self.slots[place]));
        ledger.prefetch(homes.into_iter().filter_map(|home| self.candidates(home).next()));
    }

    /// The indexes of the entries whose hash looks right.
    fn candidates(&self, (place, tag): (usize, u64)) -> impl Iterator<Item = usize> {
        successors(Some(place), |&place| Some(self.after(place)))
            .map(|place| self.slots[place])
            .take_while(|&slot| slot != 0)
            .filter(move |slot| slot & !INDEX_MASK == tag)
            .map(|slot| (slot & INDEX_MASK) as usize - 1)
    }

    fn index(&mut self, ledger: &mut Ledger) -> Result<()> {
        self.slots = vec![0; ledger.len() + ledger.len() / 2 + 1];
        let mut last = Vec::new();
        for index in 0..ledger.len() {
            let lead = ledger.get(index)?.and_then(self.lead_of).ok_or_else(damaged)?;
            if lead != last {
                let (mut place, tag) = self.home(lead);
                while self.slots[place] != 0 {
                    place = self.after(place);
                }
                self.slots[place] = tag | (index as u64 + 1);
                lead.clone_into(&mut last);
            }
        }
        Ok(())
    }

    /// The first slot to try, and what it holds beside the index.
    fn home(&self, lead: &[u8]) -> (usize, u64) {
        let hash = twox_hash::XxHash3_128::oneshot(lead);
        ((((hash >> 64) * self.slots.len() as u128) >> 64) as usize, hash as u64 & !INDEX_MASK)
    }

    fn after(&self, place: usize) -> usize {
        if place + 1 == self.slots.len() { 0 } else { place + 1 }
    }
}
