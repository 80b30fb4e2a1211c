//! Stands for `loops.rs` on other processors, where there is no [`crate::Machine`] to measure.

use super::kinds::{Arithmetic, Pattern};
use crate::machine::Vectors;

pub fn compute(_: Arithmetic, _: Vectors, _: u64) -> u64 {
    unreachable!()
}

pub fn stream(_: Pattern, _: Vectors, _: &mut [u8], _: u64) -> usize {
    unreachable!()
}

pub fn chase(_: &[u8], _: u64, _: u64) -> u64 {
    unreachable!()
}
