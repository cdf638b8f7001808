//! Reading the entries of rows as keys, and writing the ones that were selected.
//!
//! In a team of two, unit 0 reads entries `0..32` and then `64..96`, and unit 1 `32..64`. After a
//! prefilter that chose chunks 2 and 7, of 16 each, entry 20 is the element at `7 * 16 + 4`.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, MaskedView, State, Width, Window, int, lanes, member_of, set_width};

use super::config::{Scalars, SelectConfig};
use super::key::{key_of, least};
use crate::index::{FIRST_INPUT, IterSpace, Offsets};
use crate::memory::{Role, TensorRef, has_role, with_role};
use crate::op::{Acc, Key};
use crate::writers::write_index;

/// How far across adjacent rows a CPU prefetches.
const ROWS_AHEAD: usize = 64;

/// One row.
#[derive(CubeType)]
pub(super) struct Line {
    pub row: usize,
    pub at: Offsets,
}

/// The memory of a step.
#[derive(CubeType)]
pub(super) struct Rows {
    pub sources: Sequence<TensorRef>,
    pub sinks: Sequence<TensorRef>,
    pub space: IterSpace,
    pub scalars: Scalars,
    #[cube(comptime)]
    pub config: SelectConfig,
}

/// Lane `lane` of `vector`. A GPU has one lane, and so needs no array for it.
#[cube]
pub(super) fn lane_of<T: Scalar, N: Size>(vector: Vector<T, N>, lane: usize) -> T {
    let width = N::value().comptime();
    if comptime!(width == 1) { vector.extract(0usize) } else { vector.extract_dynamic(lane) }
}

#[cube]
impl Rows {
    pub fn line(&self, row: usize) -> Line {
        let mut kept = Sequence::new();
        kept.push(self.space.cells.clone());
        #[unroll]
        for axis in 0..self.space.batches.len() {
            kept.push(self.space.batches.index(axis).clone());
        }
        Line { row, at: self.space.origin.seek(&kept, row, 0usize) }
    }

    pub fn member(&self) -> usize {
        member_of(UNIT_POS as usize, comptime!(self.config.layout.team))
    }

    /// Where entry `place` of the list of `row` lies.
    pub fn listed(&self, row: usize, place: usize) -> usize {
        row * self.scalars.k + place
    }

    /// Where the element at `position` lies.
    fn offset(&self, line: &Line, position: usize) -> usize {
        line.at.step(&self.space.span.strides, position).of(FIRST_INPUT)
    }

    /// The position of `entry` along the axis.
    pub fn position(&self, line: &Line, entry: usize) -> usize {
        let chunked = has_role(&self.sources, Role::Chunks).comptime();
        if chunked {
            let slot = entry >> self.scalars.chunk_bits;
            let at = self.listed(line.row, min(slot, self.scalars.k - 1));
            let chosen = with_role(&self.sources, Role::Chunks).number::<usize>(at);
            let chunk = select(slot < self.scalars.k, chosen, self.scalars.tail);
            (chunk << self.scalars.chunk_bits) + (entry - (slot << self.scalars.chunk_bits))
        } else {
            entry
        }
    }

    /// The keys of one load from `entry`, which is a multiple of the width.
    fn load<N: Size>(&self, line: &Line, entry: usize, #[comptime] whole: bool) -> Vector<Key, N> {
        let config = comptime!(self.config);
        let len = self.space.span.len;
        let first = if whole { entry } else { min(entry, (len - 1) / config.width * config.width) };
        let view = MaskedView {
            offset: self.offset(line, self.position(line, first)),
            stride: self.space.span.strides.of(FIRST_INPUT),
            window: Window::leading(len - first),
        };
        // A GPU gets a width that divides the row.
        let bounds =
            comptime!(if whole || config.lanes == 1 { Bounds::Unchecked } else { Bounds::Mask });
        let elements = with_role(&self.sources, Role::Elements).read::<N>(&view, bounds);
        let keys = key_of::<N>(elements.get::<Acc, N>(0usize), config.order);
        if whole {
            keys
        } else {
            let in_range = Window::leading(int::saturating_sub::<usize>(len, entry)).mask::<N>();
            select_many(in_range, keys, Vector::new(least(config.order)))
        }
    }

    fn loads(
        &self,
        line: &Line,
        first: usize,
        #[comptime] len: usize,
        #[comptime] whole: bool,
    ) -> State {
        let config = comptime!(self.config);
        let size!(N) = config.width;
        let size!(L) = config.lanes;
        let mut keys = State::empty();
        #[unroll]
        for load in 0..comptime!(len / config.width) {
            let entry = int::add::<usize>(first, comptime!(load * config.width));
            let loaded = self.load::<N>(line, entry, whole);
            if comptime!(config.lanes == config.width) {
                keys.push(loaded);
            } else {
                #[unroll]
                for lane in 0..config.width {
                    keys.push(lanes::pick::<Key, N, L>(&seq![loaded], lane, 1usize));
                }
            }
        }
        keys
    }

    /// The keys of `len` entries from `first`, a vector of lanes in each slot.
    pub fn keys(&self, line: &Line, first: usize, #[comptime] len: usize) -> State {
        let config = comptime!(self.config);
        set_width(config.lanes);
        if comptime!(config.lanes == 1) {
            self.loads(line, first, len, false)
        } else {
            let mut keys =
                repeated(Vector::new(least(config.order)), comptime!(len / config.lanes));
            if first + len <= self.space.span.len {
                keys.assign(&self.loads(line, first, len, true));
            } else {
                keys.assign(&self.loads(line, first, len, false));
            }
            keys
        }
    }

    /// The keys of `entry` in `count` adjacent rows from that of `line`, and anything after them.
    pub fn keys_across(&self, line: &Line, entry: usize, count: usize) -> Vector<Key, Width> {
        let config = comptime!(self.config);
        let size!(N) = config.lanes;
        let offset = self.offset(line, entry);
        let tensor = with_role(&self.sources, Role::Elements);
        tensor.prefetch_at(offset + ROWS_AHEAD, config.lanes);
        let view = MaskedView { offset, stride: 1usize, window: Window::leading(count) };
        let elements = tensor.read::<N>(&view, Bounds::Mask);
        set_width(config.lanes);
        key_of::<Width>(elements.get::<Acc, Width>(0usize), config.order)
    }

    /// On a CPU, asks for the `len` entries from `first`.
    pub fn prefetch(&self, line: &Line, first: usize, #[comptime] len: usize) {
        if comptime!(self.config.lanes > 1 && self.config.contiguous) {
            let offset = self.offset(line, self.position(line, first));
            with_role(&self.sources, Role::Elements).prefetch_at(offset, len);
        }
    }

    /// On a CPU, asks for the element at `position`.
    pub fn prefetch_element(&self, line: &Line, position: usize) {
        with_role(&self.sources, Role::Elements).prefetch_at(self.offset(line, position), 1usize);
    }

    fn element(&self, line: &Line, position: usize) -> Acc {
        with_role(&self.sources, Role::Elements).number::<Acc>(self.offset(line, position))
    }

    /// Makes `entry` result number `place` of its row.
    pub fn emit_entry(&self, line: &Line, place: usize, entry: usize) {
        let position = self.position(line, entry);
        let element = Vector::<Acc, Const<1>>::new(self.element(line, position));
        let key = key_of::<Const<1>>(element, comptime!(self.config.order)).extract(0usize);
        self.emit(line, place, position, key);
    }

    /// Makes the element at `position` result number `place` of its row, in every sink.
    pub fn emit(&self, line: &Line, place: usize, position: usize, key: Key) {
        let sinks = &self.sinks;
        if has_role(sinks, Role::Keys) {
            with_role(sinks, Role::Keys).put::<Key>(self.listed(line.row, place), key);
        }
        if has_role(sinks, Role::Positions) {
            with_role(sinks, Role::Positions).put::<usize>(self.listed(line.row, place), position);
        }
        let element = line.at.step(&self.space.span.strides, position);
        let result = line.at.step(&self.space.span.strides, place);
        if has_role(sinks, Role::Values) {
            // The key has lost the sign of a zero and the payload of a NaN.
            let (values, elements) =
                (with_role(sinks, Role::Values), with_role(&self.sources, Role::Elements));
            values.copy::<Acc>(values.offset(&result), &elements, elements.offset(&element));
        }
        if has_role(sinks, Role::Indices) {
            let output = with_role(sinks, Role::Indices);
            let position = self.space.first_index + position;
            write_index(&self.sources, &output, &element, &result, position);
        }
    }
}

/// A state with `value` in each of `slots` slots.
#[cube]
pub(super) fn repeated<T: Scalar>(value: Vector<T, Width>, #[comptime] slots: usize) -> State {
    let mut state = State::empty();
    #[unroll]
    for _ in 0..slots {
        state.push(value);
    }
    state
}
