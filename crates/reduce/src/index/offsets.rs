//! A position in several tensors at once.

use cubecl::prelude::*;
use cubefold_tile::int;

/// The operand that counts an element's position over the reduced axes. Inputs follow it, and
/// then outputs.
pub const POSITION: usize = 0;
/// The operand of the first input.
pub const FIRST_INPUT: usize = POSITION + 1;

/// One element offset, or one stride, for each operand.
#[derive(CubeType, Clone, Debug, PartialEq, Eq)]
#[expand(derive(Clone))]
pub struct Offsets {
    /// The number for each operand.
    pub operands: Sequence<usize>,
}

/// An axis, with its stride in each operand.
#[derive(CubeType, Clone, Debug, PartialEq, Eq)]
#[expand(derive(Clone))]
pub struct Axis {
    /// Its length.
    pub len: usize,
    /// Its strides.
    pub strides: Offsets,
}

#[cube]
impl Offsets {
    /// The number for `operand`.
    pub fn of(&self, #[comptime] operand: usize) -> usize {
        int::sum_picked::<usize>(&self.operands, comptime!(1u64 << operand))
    }

    /// `count` times these strides.
    pub fn times(&self, count: usize) -> Offsets {
        let mut operands = Sequence::new();
        #[unroll]
        for operand in 0..self.operands.len() {
            operands.push(int::mul::<usize>(self.of(operand), count));
        }
        Offsets { operands }
    }

    /// The position `count` strides on.
    pub fn step(&self, strides: &Offsets, count: usize) -> Offsets {
        let mut operands = Sequence::new();
        #[unroll]
        for operand in 0..self.operands.len() {
            operands.push(int::add::<usize>(
                self.of(operand),
                int::mul::<usize>(strides.of(operand), count),
            ));
        }
        Offsets { operands }
    }

    /// The position that is `index` on, counting through `axes[from..]`, the first fastest.
    pub fn seek(&self, axes: &Sequence<Axis>, index: usize, #[comptime] from: usize) -> Offsets {
        let left = axes.len().comptime() - from;
        if comptime!(left == 0) {
            self.clone()
        } else if comptime!(left == 1) {
            self.step(&axes.index(from).strides, index)
        } else {
            let axis = axes.index(from);
            let inner = self.step(&axis.strides, int::settled(int::rem::<usize>(index, axis.len)));
            inner.seek(axes, int::settled(int::div::<usize>(index, axis.len)), comptime!(from + 1))
        }
    }
}
