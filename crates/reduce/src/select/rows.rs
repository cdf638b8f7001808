//! Reading the entries of rows as keys, and writing the ones that were selected.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, MaskedView, State, Width, Window, int, lanes, member_of, set_width};

use super::Recipe;
use super::key::{key_of, least};
use crate::engine::{Axis, Offsets, Port};
use crate::op::{Acc, Key};

/// How far across adjacent rows a CPU prefetches.
const ROWS_AHEAD: usize = 64;

/// What a port is for. The first four are also the operands of [`Sweep::origin`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The elements.
    Elements,
    /// What to give as the index of each element, in place of its position.
    Labels,
    /// The output of values.
    Values,
    /// The output of indices.
    Indices,
    /// For each row, the chunks to read, ascending.
    Chunks,
    /// For each row, a list of `k` keys.
    Keys,
    /// For each row, the positions that go with them.
    Positions,
    /// For each row, the counts of a radix round.
    Tallies,
    /// For each row, the least key that the k-th can still be.
    Floors,
}

/// The numbers of a step.
#[derive(CubeType, Clone, Debug, PartialEq, Eq)]
#[expand(derive(Clone))]
pub struct Sweep {
    /// Where the tensors start.
    pub origin: Offsets,
    /// The kept axes.
    pub axes: Sequence<Axis>,
    /// The strides along a row.
    pub along: Offsets,
    /// The number of rows.
    pub rows: usize,
    /// The entries in each: its elements, or those of its chosen chunks and then of its tail.
    pub len: usize,
    /// The entries to select.
    pub k: usize,
    /// The index of a row's first element.
    pub first_index: usize,
    /// A chunk has 2 to this power of elements.
    pub chunk_bits: usize,
    /// The number of the chunk that is too short to have a maximum, and so is always read.
    pub tail: usize,
    /// The parts that a radix round cuts a row into.
    pub parts: usize,
    /// The entries in a task.
    pub task_len: usize,
    /// The lowest bit of the digit in hand.
    pub shift: usize,
    /// The entries in a sorted run.
    pub run: usize,
    /// The tasks in each row.
    pub tasks_per_row: usize,
    /// The tasks in this launch.
    pub tasks: usize,
    /// The consecutive tasks of one team.
    pub tasks_per_team: usize,
}

/// One row.
#[derive(CubeType)]
pub(super) struct Line {
    pub row: usize,
    pub at: Offsets,
}

/// The memory of a step.
#[derive(CubeType)]
pub(super) struct Rows {
    pub sources: Sequence<Port>,
    pub sinks: Sequence<Port>,
    pub sweep: Sweep,
    #[cube(comptime)]
    pub recipe: Recipe,
}

#[cube]
fn find(ports: &Sequence<Port>, #[comptime] role: Role) -> comptime_type!(Option<usize>) {
    intrinsic!(|_scope| ports.iter_cloned().position(|port| port.spec.operand == role as usize))
}

#[cube]
pub(super) fn has(ports: &Sequence<Port>, #[comptime] role: Role) -> comptime_type!(bool) {
    let found = find(ports, role).comptime();
    comptime!(found.is_some())
}

#[cube]
pub(super) fn port(ports: &Sequence<Port>, #[comptime] role: Role) -> Port {
    let found = find(ports, role).comptime();
    ports.index(comptime!(found.expect("the planner binds what a step uses"))).clone()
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
        Line { row, at: self.sweep.origin.seek(&self.sweep.axes, row, 0usize) }
    }

    pub fn member(&self) -> usize {
        member_of(UNIT_POS as usize, comptime!(self.recipe.layout.team))
    }

    /// Where entry `place` of the list of `row` lies.
    pub fn listed(&self, row: usize, place: usize) -> usize {
        row * self.sweep.k + place
    }

    fn offset(&self, line: &Line, #[comptime] role: Role, steps: usize) -> usize {
        line.at.step(&self.sweep.along, steps).of(comptime!(role as usize))
    }

    /// The position of `entry` along the axis.
    pub fn position(&self, line: &Line, entry: usize) -> usize {
        let chunked = has(&self.sources, Role::Chunks).comptime();
        if chunked {
            let sweep = &self.sweep;
            let slot = entry >> sweep.chunk_bits;
            let at = self.listed(line.row, min(slot, sweep.k - 1));
            let chosen = port(&self.sources, Role::Chunks).number::<usize>(at);
            let chunk = select(slot < sweep.k, chosen, sweep.tail);
            (chunk << sweep.chunk_bits) + (entry - (slot << sweep.chunk_bits))
        } else {
            entry
        }
    }

    /// The keys of one load from `entry`, which is a multiple of the width.
    fn load<N: Size>(&self, line: &Line, entry: usize, #[comptime] whole: bool) -> Vector<Key, N> {
        let recipe = comptime!(self.recipe);
        let len = self.sweep.len;
        let first = if whole { entry } else { min(entry, (len - 1) / recipe.width * recipe.width) };
        let view = MaskedView {
            offset: self.offset(line, Role::Elements, self.position(line, first)),
            stride: self.sweep.along.of(comptime!(Role::Elements as usize)),
            window: Window::leading(len - first),
        };
        // A GPU gets a width that divides the row.
        let bounds =
            comptime!(if whole || recipe.lanes == 1 { Bounds::Unchecked } else { Bounds::Mask });
        let elements = port(&self.sources, Role::Elements).read_view::<N>(&view, bounds);
        let keys = key_of::<N>(elements.get::<Acc, N>(0usize), recipe.order);
        if whole {
            keys
        } else {
            let in_range = Window::leading(int::excess::<usize>(len, entry)).mask::<N>();
            select_many(in_range, keys, Vector::new(least(recipe.order)))
        }
    }

    fn loads(
        &self,
        line: &Line,
        first: usize,
        #[comptime] len: usize,
        #[comptime] whole: bool,
    ) -> State {
        let recipe = comptime!(self.recipe);
        let size!(N) = recipe.width;
        let size!(L) = recipe.lanes;
        let mut keys = State::empty();
        #[unroll]
        for load in 0..comptime!(len / recipe.width) {
            let entry = int::add::<usize>(first, comptime!(load * recipe.width));
            let loaded = self.load::<N>(line, entry, whole);
            if comptime!(recipe.lanes == recipe.width) {
                keys.push(loaded);
            } else {
                #[unroll]
                for lane in 0..recipe.width {
                    keys.push(lanes::pick::<Key, N, L>(&seq![loaded], lane, 1usize));
                }
            }
        }
        keys
    }

    /// The keys of `len` entries from `first`, a vector of lanes in each slot.
    pub fn keys(&self, line: &Line, first: usize, #[comptime] len: usize) -> State {
        let recipe = comptime!(self.recipe);
        set_width(recipe.lanes);
        if comptime!(recipe.lanes == 1) {
            self.loads(line, first, len, false)
        } else {
            let mut keys =
                repeated(Vector::new(least(recipe.order)), comptime!(len / recipe.lanes));
            if first + len <= self.sweep.len {
                keys.assign(&self.loads(line, first, len, true));
            } else {
                keys.assign(&self.loads(line, first, len, false));
            }
            keys
        }
    }

    /// The keys of `entry` in `count` adjacent rows from that of `line`, and anything after them.
    pub fn keys_across(&self, line: &Line, entry: usize, count: usize) -> Vector<Key, Width> {
        let recipe = comptime!(self.recipe);
        let size!(N) = recipe.lanes;
        let offset = self.offset(line, Role::Elements, entry);
        let port = port(&self.sources, Role::Elements);
        port.prefetch_at(offset + ROWS_AHEAD, recipe.lanes);
        let view = MaskedView { offset, stride: 1usize, window: Window::leading(count) };
        let elements = port.read_view::<N>(&view, Bounds::Mask);
        set_width(recipe.lanes);
        key_of::<Width>(elements.get::<Acc, Width>(0usize), recipe.order)
    }

    /// On a CPU, asks for the `len` entries from `first`.
    pub fn prefetch(&self, line: &Line, first: usize, #[comptime] len: usize) {
        if comptime!(self.recipe.lanes > 1 && self.recipe.contiguous) {
            let offset = self.offset(line, Role::Elements, self.position(line, first));
            port(&self.sources, Role::Elements).prefetch_at(offset, len);
        }
    }

    fn element(&self, line: &Line, position: usize) -> Acc {
        port(&self.sources, Role::Elements).number::<Acc>(self.offset(
            line,
            Role::Elements,
            position,
        ))
    }

    /// Makes `entry` result number `place` of its row.
    pub fn emit_entry(&self, line: &Line, place: usize, entry: usize) {
        let position = self.position(line, entry);
        let element = Vector::<Acc, Const<1>>::new(self.element(line, position));
        let key = key_of::<Const<1>>(element, comptime!(self.recipe.order)).extract(0usize);
        self.emit(line, place, position, key);
    }

    /// Makes the element at `position` result number `place` of its row, in every sink.
    pub fn emit(&self, line: &Line, place: usize, position: usize, key: Key) {
        let sinks = &self.sinks;
        if has(sinks, Role::Keys) {
            port(sinks, Role::Keys).put::<Key>(self.listed(line.row, place), key);
        }
        if has(sinks, Role::Positions) {
            port(sinks, Role::Positions).put::<usize>(self.listed(line.row, place), position);
        }
        if has(sinks, Role::Values) {
            // The key has lost the sign of a zero and the payload of a NaN.
            port(sinks, Role::Values).copy::<Acc>(
                self.offset(line, Role::Values, place),
                &port(&self.sources, Role::Elements),
                self.offset(line, Role::Elements, position),
            );
        }
        if has(sinks, Role::Indices) {
            let index = if has(&self.sources, Role::Labels) {
                let at = self.offset(line, Role::Labels, position);
                port(&self.sources, Role::Labels).number::<usize>(at)
            } else {
                self.sweep.first_index + position
            };
            port(sinks, Role::Indices).put::<usize>(self.offset(line, Role::Indices, place), index);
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
