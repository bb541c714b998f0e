//! Nothing marks the end of a value on a line that has no line end. But a cut one is often unlike all above it.

/// So many values that agree are a rule of the column, and no chance.
const MANY: usize = 20;

/// A column with more distinct values is no list of choices.
const MOST_CHOICES: usize = 32;

/// A number with so many whole digits is seldom next to one with fewer.
const LONG_NUMBER: usize = 5;

pub const SEEMS_CUT: &str = "the file seems cut short: its last line has no line end, and its last value is shorter \
                             than those above it (fetch the file again, or end that line if it is whole)";

/// What the values of a file's last column have in common.
#[derive(Default)]
pub struct LastCells {
    filled: usize,
    has_blanks: bool,
    /// Of the first value, unless another's differs.
    outline: Option<Vec<u8>>,
    /// Unless a value is no plain number.
    numbers: Option<Numbers>,
    choices: Vec<String>,
}

#[derive(Clone, Copy)]
struct Numbers {
    least_whole_digits: usize,
    least_decimals: usize,
    most_decimals: usize,
    /// Whether a fraction ends in 0, as only a fixed number of decimals gives.
    keeps_zeros: bool,
    /// A bit for each digit that a value starts with.
    first_digits: u16,
}

/// The digits before and after the mark.
fn digits(text: &str) -> Option<(&str, &str)> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once(['.', ',']).unwrap_or((unsigned, ""));
    whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()).then_some((whole, fraction))
}

fn first_digit(whole: &str) -> u16 {
    whole.bytes().next().map_or(0, |digit| 1 << (digit - b'0'))
}

/// The text with all digits alike.
fn outline(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte })
}

impl LastCells {
    pub fn add(&mut self, cell: &str) {
        let cell = cell.trim();
        if cell.is_empty() {
            self.has_blanks = true;
            return;
        }
        let own = digits(cell).map(|(whole, fraction)| Numbers {
            least_whole_digits: whole.len(),
            least_decimals: fraction.len(),
            most_decimals: fraction.len(),
            keeps_zeros: fraction.ends_with('0'),
            first_digits: first_digit(whole),
        });
        if self.filled == 0 {
            (self.outline, self.numbers) = (Some(outline(cell).collect()), own);
        }
        self.filled += 1;
        self.outline.take_if(|usual| !outline(cell).eq(usual.iter().copied()));
        self.numbers = self.numbers.zip(own).map(|(all, own)| Numbers {
            least_whole_digits: all.least_whole_digits.min(own.least_whole_digits),
            least_decimals: all.least_decimals.min(own.least_decimals),
            most_decimals: all.most_decimals.max(own.most_decimals),
            keeps_zeros: all.keeps_zeros || own.keeps_zeros,
            first_digits: all.first_digits | own.first_digits,
        });
        if self.choices.len() <= MOST_CHOICES && !self.choices.iter().any(|choice| choice == cell) {
            self.choices.push(cell.to_owned());
        }
    }

    /// Whether the cell below all that were added is only the start of such a value.
    pub fn is_cut(&self, cell: &str) -> bool {
        let cell = cell.trim();
        if cell.is_empty() {
            return self.filled >= MANY && !self.has_blanks;
        }
        let own: Vec<u8> = outline(cell).collect();
        let starts_outline = self.outline.as_ref().is_some_and(|usual| usual.starts_with(&own) && *usual != own);
        match self.numbers.zip(digits(cell)) {
            // Both stand for no value.
            Some(_) if cell == "0" || cell == "-" => false,
            Some((all, (whole, fraction))) => {
                let missing = all.least_decimals.saturating_sub(fraction.len());
                let is_even = all.least_decimals == all.most_decimals;
                let is_long = all.least_whole_digits >= LONG_NUMBER;
                let starts_alike = all.first_digits & first_digit(whole) != 0;
                let ends_early = fraction.is_empty() && whole.len() < all.least_whole_digits && starts_alike;
                let lacks_decimals =
                    (is_even && missing > 0 && all.keeps_zeros) || (missing > 1 && all.least_decimals >= 3);
                (missing > 0 && cell.ends_with(['.', ',']))
                    || (lacks_decimals && starts_alike && self.filled >= MANY)
                    || (ends_early && is_long && (all.most_decimals > 0 || self.filled >= MANY))
                    || (ends_early && starts_outline && self.filled >= MANY)
            }
            None => self.filled >= MANY && (starts_outline || self.starts_a_choice(cell)),
        }
    }

    fn starts_a_choice(&self, cell: &str) -> bool {
        self.choices.len() <= MOST_CHOICES.min(self.filled / 4)
            && self.choices.iter().any(|choice| choice.starts_with(cell))
            && !self.choices.iter().any(|choice| choice == cell)
    }
}
