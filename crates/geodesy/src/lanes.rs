//! Arithmetic on four points at once, with the best instructions that the processor has.
//!
//! Lanes never mix, so a point's result does not depend on the three beside it.
#![allow(unsafe_code)]

pub(crate) const LANES: usize = 4;

pub(crate) const ALL_LANES: u32 = (1 << LANES) - 1;

/// One number for each of the points in a block.
pub(crate) type Block = [f64; LANES];

/// Holding a value proves that the processor has the instructions.
pub(crate) trait Lanes: Copy {
    type Register: Copy;
    fn load(self, block: Block) -> Self::Register;
    fn store(self, register: Self::Register) -> Block;
    fn mul_add(self, a: Self::Register, b: Self::Register, c: Self::Register) -> Self::Register;
    /// A bit for each lane that lies from `least` to `greatest`. NaN does not.
    fn within(self, register: Self::Register, least: f64, greatest: f64) -> u32;

    #[inline(always)]
    fn splat(self, value: f64) -> Self::Register {
        self.load([value; LANES])
    }
}

/// Work that is compiled once for each instruction set. `run` must be `#[inline(always)]`.
pub(crate) trait Work {
    type Output;
    fn run<L: Lanes>(self, lanes: L) -> Self::Output;
}

pub(crate) fn run_fastest<W: Work>(work: W) -> W::Output {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        // SAFETY: the features were just detected.
        return unsafe { avx::run(work) };
    }
    work.run(Portable)
}

/// Plain arithmetic, which the compiler maps to the vectors that every processor of the target has.
#[derive(Clone, Copy)]
pub(crate) struct Portable;

impl Lanes for Portable {
    type Register = Block;

    #[inline(always)]
    fn load(self, block: Block) -> Block {
        block
    }

    #[inline(always)]
    fn store(self, register: Block) -> Block {
        register
    }

    #[inline(always)]
    fn mul_add(self, a: Block, b: Block, c: Block) -> Block {
        [a[0] * b[0] + c[0], a[1] * b[1] + c[1], a[2] * b[2] + c[2], a[3] * b[3] + c[3]]
    }

    #[inline(always)]
    fn within(self, register: Block, least: f64, greatest: f64) -> u32 {
        (0..LANES)
            .fold(0, |bits, lane| bits | u32::from((register[lane] >= least) & (register[lane] <= greatest)) << lane)
    }
}

#[cfg(target_arch = "x86_64")]
mod avx {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{Block, Lanes, Work};

    #[derive(Clone, Copy)]
    struct Avx;

    #[target_feature(enable = "avx2,fma")]
    pub fn run<W: Work>(work: W) -> W::Output {
        work.run(Avx)
    }

    impl Lanes for Avx {
        type Register = __m256d;

        #[inline(always)]
        fn load(self, block: Block) -> __m256d {
            // SAFETY: both types are four `f64`s.
            unsafe { transmute(block) }
        }

        #[inline(always)]
        fn store(self, register: __m256d) -> Block {
            // SAFETY: both types are four `f64`s.
            unsafe { transmute(register) }
        }

        #[inline(always)]
        fn mul_add(self, a: __m256d, b: __m256d, c: __m256d) -> __m256d {
            // SAFETY: only `run` makes an `Avx`, and its caller has detected the features.
            unsafe { _mm256_fmadd_pd(a, b, c) }
        }

        #[inline(always)]
        fn within(self, register: __m256d, least: f64, greatest: f64) -> u32 {
            // SAFETY: as above.
            unsafe {
                let above = _mm256_cmp_pd::<_CMP_GE_OQ>(register, self.splat(least));
                _mm256_movemask_pd(_mm256_and_pd(above, _mm256_cmp_pd::<_CMP_LE_OQ>(register, self.splat(greatest))))
                    as u32
            }
        }
    }
}
