//! Vector access to a ragged edge.

use cubecl::prelude::*;

use crate::unit::{int, lanes};

/// How a read treats the lanes of a [`MaskedView`] that are out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bounds {
    /// The caller knows that there are none.
    Unchecked,
    /// They are loaded and discarded where the buffer allows, which keeps one wide load.
    Mask,
    /// They are never touched, for reads that have side effects.
    Branch,
}

/// The lanes `first..end` of a vector that are in range.
#[derive(CubeType, Clone, Copy, Debug, PartialEq, Eq)]
#[expand(derive(Clone, Copy))]
pub struct Window {
    /// The first lane in range.
    pub first: usize,
    /// One past the last. It may lie beyond the vector.
    pub end: usize,
}

#[cube]
impl Window {
    /// The first `len` lanes.
    pub fn leading(len: usize) -> Window {
        Window { first: 0usize, end: len }
    }

    /// Whether a block of `width` lanes is wholly in range.
    pub fn covers(&self, #[comptime] width: usize) -> bool {
        self.first == 0 && self.end >= width
    }

    /// Whether `lane` is in range.
    pub fn has(&self, lane: usize) -> bool {
        self.first <= lane && lane < self.end
    }

    /// Which lanes are in range.
    pub fn mask<N: Size>(&self) -> Vector<bool, N> {
        let lane = lanes::numbered::<u32, N>();
        let first = int::cast::<usize, u32>(self.first);
        let end = int::cast::<usize, u32>(int::min::<usize>(self.end, N::value()));
        lane.greater_equal(&Vector::new(first)).vec_and(lane.less_than(&Vector::new(end)))
    }
}

/// A vector's worth of a slice, whose overhang reads as a fill value and is not written.
///
/// Lane `i` is element `offset + i * stride`. The lanes in the window must lie in the slice.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct MaskedView {
    /// The element of lane 0.
    pub offset: usize,
    /// The distance between lanes.
    pub stride: usize,
    /// The lanes in range.
    pub window: Window,
}

#[cube]
impl MaskedView {
    /// The elements from `offset` that lie before `end`.
    pub fn until(offset: usize, end: usize) -> MaskedView {
        MaskedView {
            offset,
            stride: 1usize,
            window: Window::leading(int::saturating_sub::<usize>(end, offset)),
        }
    }

    /// The element of `lane`.
    pub fn element(&self, lane: usize) -> usize {
        int::add::<usize>(self.offset, int::mul::<usize>(lane, self.stride))
    }

    /// Whether all `width` lanes may be loaded from a slice of `len` elements.
    pub fn is_loadable(
        &self,
        len: usize,
        #[comptime] width: usize,
        #[comptime] bounds: Bounds,
    ) -> bool {
        let stride = int::as_constant::<usize>(self.stride).comptime();
        if comptime!(bounds == Bounds::Unchecked) {
            true.runtime()
        } else if comptime!(bounds == Bounds::Mask && stride == Some(1)) {
            self.offset + width <= len
        } else {
            self.window.covers(width)
        }
    }

    /// Every lane, whatever the window.
    pub fn read_all<T: Scalar, N: Size>(&self, data: &[T]) -> Vector<T, N> {
        let mut scalars = Sequence::<T>::new();
        #[unroll]
        for lane in 0..N::value() {
            scalars.push(data[self.element(lane)]);
        }
        lanes::from_scalars::<T, N>(scalars)
    }

    /// The lanes in range, one at a time, and `fill` in the rest.
    pub fn read_each<T: Scalar, N: Size>(&self, data: &[T], fill: Vector<T, N>) -> Vector<T, N> {
        let mut vector = fill;
        let width = N::value().comptime();
        if comptime!(width <= 4) {
            #[unroll]
            for lane in 0..width {
                if self.window.has(lane) {
                    vector.insert(lane, data[self.element(lane)]);
                }
            }
        } else {
            // A select, since a run-time lane index would send a GPU's vector through memory.
            let end = int::min::<usize>(self.window.end, width);
            for lane in range_stepped(self.window.first, end, int::opaque_one()) {
                let here = lanes::numbered::<u32, N>().equal(&Vector::new(lane as u32));
                vector = select_many(here, Vector::new(data[self.element(lane)]), vector);
            }
        }
        vector
    }

    /// The lanes in range, and `fill`, usually an identity, in the rest.
    pub fn read<T: Scalar, N: Size>(
        &self,
        data: &[T],
        fill: Vector<T, N>,
        #[comptime] bounds: Bounds,
    ) -> Vector<T, N> {
        if comptime!(bounds == Bounds::Unchecked) {
            self.read_all::<T, N>(data)
        } else if self.is_loadable(data.len(), N::value(), bounds) {
            select_many(self.window.mask::<N>(), self.read_all::<T, N>(data), fill)
        } else {
            self.read_each::<T, N>(data, fill)
        }
    }

    /// Writes the lanes in range.
    pub fn write<T: Scalar, N: Size>(&self, data: &mut [T], value: Vector<T, N>) {
        let width = N::value().comptime();
        if self.window.covers(width) {
            #[unroll]
            for lane in 0..width {
                data[self.element(lane)] = value.extract(lane);
            }
        } else if comptime!(width > 1) {
            #[unroll]
            for lane in 0..width {
                if self.window.has(lane) {
                    data[self.element(lane)] = value.extract(lane);
                }
            }
        }
    }

    /// Adds the lanes in range atomically.
    pub fn add<T: Numeric, N: Size>(&self, data: &[Atomic<T>], value: Vector<T, N>) {
        #[unroll]
        for lane in 0..N::value() {
            if self.window.has(lane) {
                data[self.element(lane)].fetch_add(value.extract(lane));
            }
        }
    }
}
