//! The numbers and texts that the files are made of.

/// Why bytes are not read.
#[derive(Clone, Copy)]
pub enum Trouble {
    /// They may be sound, and are for GDAL to read.
    Unusual,
    Damaged(&'static str),
}

pub type Parsed<T> = Result<T, Trouble>;

pub const CUT_SHORT: Trouble = Trouble::Damaged("it is shorter than its counts say");

pub fn usual(is_usual: bool) -> Parsed<()> {
    if is_usual { Ok(()) } else { Err(Trouble::Unusual) }
}

/// What is yet to be read.
#[derive(Clone, Copy)]
pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    #[inline]
    pub fn take(&mut self, count: usize) -> Parsed<&'a [u8]> {
        self.0.split_off(..count).ok_or(CUT_SHORT)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline]
    pub fn byte(&mut self) -> Parsed<u8> {
        self.array().map(|[byte]| byte)
    }

    pub fn short(&mut self) -> Parsed<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn word(&mut self) -> Parsed<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn long(&mut self) -> Parsed<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn real(&mut self) -> Parsed<f64> {
        self.array().map(f64::from_le_bytes)
    }

    /// Seven bits to a byte, the lowest first.
    #[inline]
    pub fn unsigned(&mut self) -> Parsed<u64> {
        let mut number = 0;
        for shift in (0..10).map(|place| 7 * place) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Trouble::Damaged("a number has no end"))
    }

    /// The first byte has a sign and six bits.
    #[inline]
    pub fn signed(&mut self) -> Parsed<i64> {
        let number = self.unsigned()?;
        let size = ((number >> 7) << 6 | number & 0x3f) as i64;
        Ok(if number & 0x40 == 0 { size } else { -size })
    }

    /// The number of some things that follow, each of a byte at least.
    #[inline]
    pub fn count(&mut self) -> Parsed<usize> {
        usize::try_from(self.unsigned()?).ok().filter(|&count| count <= self.0.len()).ok_or(CUT_SHORT)
    }

    /// Bytes that follow their number.
    #[inline]
    pub fn counted(&mut self) -> Parsed<&'a [u8]> {
        let count = self.count()?;
        self.take(count)
    }

    pub fn utf16(&mut self, bytes: usize) -> Parsed<String> {
        let text: Result<String, _> = letters(self.take(bytes)?).collect();
        text.map_err(|_| Trouble::Unusual)
    }
}

/// UTF-16, up to the first NUL.
pub fn letters(bytes: &[u8]) -> impl Iterator<Item = Result<char, std::char::DecodeUtf16Error>> {
    let units = bytes.as_chunks().0.iter().map(|unit| u16::from_le_bytes(*unit));
    char::decode_utf16(units.take_while(|&unit| unit != 0))
}
