//! Seeded random edits to a rig's source.

use crate::Rig;

/// Parcel ids are drawn from a small range, so that edits meet.
const IDS: i64 = 60;

const NOTES: [&str; 6] = ["NULL", "''", "' '", "'O''Brien'", "'𠮷野家'", "'1'"];

pub struct History {
    random: fastrand::Rng,
    serial: u64,
}

impl History {
    pub fn new(seed: u64) -> Self {
        History { random: fastrand::Rng::with_seed(seed), serial: 0 }
    }

    /// Commits one transaction of a few edits. They are valid whatever the tables hold.
    pub fn edit(&mut self, rig: &Rig) {
        let edits: Vec<String> = (0..self.random.usize(1..8)).map(|_| self.statement(rig)).collect();
        rig.source.execute(&edits.join(";\n"));
    }

    fn statement(&mut self, rig: &Rig) -> String {
        self.serial += 1;
        let serial = self.serial;
        let (id, other) = (self.random.i64(1..=IDS), self.random.i64(1..=IDS));
        let note = NOTES[self.random.usize(..NOTES.len())];
        let square = if self.random.u8(..6) == 0 { "NULL".to_owned() } else { rig.square(self.random.f64() * 5e4) };
        let (label, point) = (self.random.char('a'..='c'), rig.point(f64::from(self.random.u8(1..4))));
        let owner = format!("'{}'", ["越秀", "天河", "a", "A", "a "][self.random.usize(..5)]);
        let number = self.random.i64(1..4);
        let is_owner = format!("district = {owner} AND num = {number}");
        match self.random.u8(..12) {
            0 | 1 => format!(
                "DELETE FROM parcels WHERE id = {id};
                 INSERT INTO parcels (id, code, area, note, geom) VALUES ({id}, 'N{serial}', 0.1, {note}, {square})"
            ),
            2 => format!("DELETE FROM parcels WHERE id = {id}"),
            3 => format!("UPDATE parcels SET note = {note}, area = area + 0.1 WHERE id BETWEEN {id} AND {}", id + 3),
            4 => format!("UPDATE parcels SET geom = {square} WHERE id = {id}"),
            5 => format!(
                "UPDATE parcels SET id = -1 WHERE id = {id}; UPDATE parcels SET id = {id} WHERE id = {other};
                 UPDATE parcels SET id = {other} WHERE id = -1"
            ),
            6 => format!(
                "UPDATE parcels SET code = 'F{serial}' WHERE code = 'P{id}';
                 UPDATE parcels SET code = 'P{id}' WHERE id = {other}"
            ),
            7 => format!("DELETE FROM owners WHERE {is_owner}; INSERT INTO owners VALUES ({owner}, {number}, {note})"),
            8 => format!("UPDATE owners SET num = {} WHERE {is_owner}", 9_007_199_254_740_993 + serial),
            9 => format!("INSERT INTO marks (label, geom) VALUES ('{label}', {point})"),
            10 => format!("UPDATE marks SET geom = {point} WHERE label = '{label}'"),
            _ => format!("DELETE FROM marks WHERE label = '{label}'; INSERT INTO marks VALUES ('{label}', {point})"),
        }
    }
}
