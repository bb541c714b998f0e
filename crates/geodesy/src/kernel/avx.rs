//! The kernel's arithmetic on x86-64 processors that have AVX2 and FMA.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::polynomial::{Lanes, Quad};
use super::{Batch, Exact, Kernel};

#[derive(Clone, Copy)]
pub(super) struct Avx(());

impl Avx {
    pub fn detect() -> Option<Avx> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Avx(()))
    }

    pub fn sweep(self, kernel: &Kernel, exact: Exact, batch: Batch) -> Vec<usize> {
        #[target_feature(enable = "avx2,fma")]
        fn compiled_for_avx(lanes: Avx, kernel: &Kernel, exact: Exact, batch: Batch) -> Vec<usize> {
            kernel.sweep(lanes, exact, batch)
        }
        // SAFETY: an `Avx` exists only where the features were detected.
        unsafe { compiled_for_avx(self, kernel, exact, batch) }
    }
}

impl Lanes for Avx {
    type Four = __m256d;

    #[inline(always)]
    fn splat(self, value: f64) -> __m256d {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_set1_pd(value) }
    }

    #[inline(always)]
    fn load(self, quad: &Quad) -> __m256d {
        // SAFETY: `self` proves the features, and a quad is four numbers aligned to 32 bytes.
        unsafe { _mm256_load_pd(quad.0.as_ptr()) }
    }

    #[inline(always)]
    fn mul_add(self, a: __m256d, b: __m256d, c: __m256d) -> __m256d {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_fmadd_pd(a, b, c) }
    }

    #[inline(always)]
    fn join(self, parts: __m256d, v: f64) -> [f64; 2] {
        // SAFETY: `self` proves the features.
        unsafe {
            let sum = _mm_fmadd_pd(_mm256_extractf128_pd::<1>(parts), _mm_set1_pd(v), _mm256_castpd256_pd128(parts));
            [_mm_cvtsd_f64(sum), _mm_cvtsd_f64(_mm_unpackhi_pd(sum, sum))]
        }
    }
}
