//! One tensor, or one slot of the states between passes, as a kernel sees it.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, MaskedView, State, Window, int, set_type};

use super::access::{self, CpuAccess};
use super::convert::{Stored, narrow, narrow_element, widen};
use super::words;
use crate::dtype;
use crate::index::Offsets;

/// What a tensor is to the routine that uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// An input, an output or a slot of state, which a fold takes in order.
    Positional,
    /// The offsets that bound segments.
    SegmentOffsets,
    /// A slot of the states that the parts of a scan start from.
    Seeds,
    /// The elements to select from.
    Elements,
    /// What to give as the index of each element, in place of its position.
    Payload,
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
    Histogram,
    /// For each row, the digits of the k-th key that are settled, followed by zeros.
    KeyPrefix,
}

/// How a tensor is bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorSpec {
    /// What it is for.
    pub role: Role,
    /// The element type.
    pub dtype: ElemType,
    /// The operand whose offsets it follows.
    pub operand: usize,
    /// Its place among the slots that share a buffer.
    pub layer: usize,
    /// The binding that has it as scalars, if any access is to a single element.
    pub scalars: Option<usize>,
    /// The binding that has it as vectors, if the planner proved them aligned.
    pub vectors: Option<usize>,
    /// Whether its elements are bytes that are bound four to a word. They can only be read.
    pub in_words: bool,
}

/// A buffer whose element type is known only when the kernel is built.
pub type Buffer = Box<[Stored]>;

/// A tensor in a kernel.
#[derive(CubeType, Clone)]
#[expand(derive(Clone))]
pub struct TensorRef {
    scalars: Buffer,
    vectors: Buffer,
    base: usize,
    #[cube(comptime)]
    pub(crate) spec: TensorSpec,
    #[cube(comptime)]
    access: Option<CpuAccess>,
}

#[cube]
fn typed<T: CubePrimitive>(buffer: &Buffer) -> Box<[T]> {
    intrinsic!(|_scope| buffer.expand.into())
}

#[cube]
impl TensorRef {
    /// The tensor that `spec` picks from `buffers`; the layers of a buffer are `pitch` apart.
    pub fn new(
        buffers: &Sequence<Buffer>,
        pitch: usize,
        #[comptime] spec: TensorSpec,
        #[comptime] access: Option<CpuAccess>,
    ) -> TensorRef {
        let scalars = comptime!(spec.scalars.or(spec.vectors).expect("a tensor has a binding"));
        TensorRef {
            scalars: typed::<Stored>(buffers.index(scalars)),
            vectors: typed::<Stored>(buffers.index(comptime!(spec.vectors.unwrap_or(scalars)))),
            base: int::mul::<usize>(pitch, spec.layer),
            spec,
            access,
        }
    }

    /// The same slot, in a buffer whose layers are `pitch` apart.
    pub(crate) fn with_pitch(&self, pitch: usize) -> TensorRef {
        intrinsic!(|scope| {
            let base = int::mul::expand::<usize>(scope, pitch, self.spec.layer.into());
            TensorRefExpand { base, ..self.clone() }
        })
    }

    /// Its own number among `at`.
    pub(crate) fn offset(&self, at: &Offsets) -> usize {
        at.of(comptime!(self.spec.operand))
    }

    /// The vector at `at`, whose lanes are `lanes` apart.
    pub(crate) fn view(&self, at: &Offsets, lanes: &Offsets, window: Window) -> MaskedView {
        set_type::<Stored>(comptime!(dtype::stored(self.spec.dtype)));
        MaskedView {
            offset: int::add::<usize>(self.base, self.offset(at)),
            stride: self.offset(lanes),
            window,
        }
    }

    /// On a CPU, asks for the `len` elements that lie `ahead` of `view`.
    pub(crate) fn prefetch(&self, view: &MaskedView, ahead: &Offsets, #[comptime] len: usize) {
        access::prefetch(&self.scalars[..], view, self.offset(ahead), len, comptime!(self.access));
    }

    /// `count` whole vectors, `step` apart.
    pub(crate) fn read_tile<N: Size>(
        &self,
        at: &Offsets,
        lanes: &Offsets,
        step: &Offsets,
        ahead: &Offsets,
        #[comptime] count: usize,
    ) -> Sequence<State> {
        let width = N::value().comptime();
        let window = Window::leading(width);
        let distance = self.offset(step);
        let known_distance = int::as_constant::<usize>(distance).comptime();
        let adjacent = comptime!(known_distance == Some(width as i128));
        #[unroll]
        for k in 0..comptime!(if adjacent { 1 } else { count }) {
            let len = comptime!(if adjacent { count * width } else { width });
            self.prefetch(&self.view(&at.step(step, k), lanes, window), ahead, len);
        }

        let vectors = typed::<Vector<Stored, N>>(&self.vectors);
        let first_vector = int::div::<usize>(self.view(at, lanes, window).offset, width);
        let vector_step = int::div::<usize>(distance, width);
        let mut tile = Sequence::new();
        #[unroll]
        for k in 0..count {
            let stored = if comptime!(self.spec.in_words) {
                let view = self.view(&at.step(step, k), lanes, window);
                self.bytes::<N>(&view, Bounds::Unchecked)
            } else if comptime!(self.spec.vectors.is_some()) {
                vectors[int::add::<usize>(first_vector, int::mul::<usize>(vector_step, k))]
            } else {
                let view = self.view(&at.step(step, k), lanes, window);
                access::load::<N>(&self.scalars[..], &view, comptime!(self.access))
            };
            tile.push(widen::<N>(stored, comptime!(self.spec.dtype)));
        }
        tile
    }

    /// The elements that can be loaded from `at`, where an axis of `len` starts.
    pub(crate) fn room(&self, at: &Offsets, lanes: &Offsets, len: usize) -> usize {
        let view = self.view(at, lanes, Window::leading(len));
        let stride = int::as_constant::<usize>(view.stride).comptime();
        if comptime!(stride == Some(1) && !self.spec.in_words) {
            int::saturating_sub::<usize>(self.scalars.len(), view.offset)
        } else {
            len
        }
    }

    /// The element at `offset`, as a `T`.
    pub(crate) fn number<T: Numeric>(&self, offset: usize) -> T {
        set_type::<Stored>(comptime!(dtype::stored(self.spec.dtype)));
        let stored = if comptime!(self.spec.in_words) {
            let view = MaskedView { offset, stride: 0usize, window: Window::leading(1usize) };
            self.bytes::<Const<1>>(&view, Bounds::Unchecked)
        } else {
            Vector::<Stored, Const<1>>::new(self.scalars[offset])
        };
        let element = widen::<Const<1>>(stored, comptime!(self.spec.dtype));
        let define!(Wide) = element.dtype(0usize);
        T::cast_from(element.get::<Wide, Const<1>>(0usize).extract(0usize))
    }

    /// Writes the element at `offset`.
    pub(crate) fn put<T: Numeric>(&self, offset: usize, value: T) {
        let value = State::of(Vector::<T, Const<1>>::new(value));
        let stored = narrow::<Const<1>>(&value, 0usize, comptime!(self.spec.dtype));
        let mut scalars = typed::<Stored>(&self.scalars);
        scalars[offset] = stored.extract(0usize);
    }

    /// Writes the element at `offset` from element `from` of `source`. Within one type it is not
    /// converted, which could change a NaN's bits or flush a subnormal. But a `bool` must be 0 or 1.
    pub(crate) fn copy<T: Numeric>(&self, offset: usize, source: &TensorRef, from: usize) {
        if comptime!(self.spec.dtype == source.spec.dtype && self.spec.dtype != dtype::BOOL) {
            set_type::<Stored>(comptime!(dtype::stored(self.spec.dtype)));
            let mut scalars = typed::<Stored>(&self.scalars);
            scalars[offset] = source.scalars[from];
        } else {
            self.put::<T>(offset, source.number::<T>(from));
        }
    }

    /// On a CPU, asks for the `len` elements from `offset`.
    pub(crate) fn prefetch_at(&self, offset: usize, #[comptime] len: usize) {
        set_type::<Stored>(comptime!(dtype::stored(self.spec.dtype)));
        let view = MaskedView::until(0usize, len);
        access::prefetch(&self.scalars[..], &view, offset, len, comptime!(self.access));
    }

    /// The vector of `view`, whose lanes outside its window hold anything.
    pub(crate) fn read<N: Size>(&self, view: &MaskedView, #[comptime] bounds: Bounds) -> State {
        let stored = if comptime!(self.spec.in_words) {
            self.bytes::<N>(view, bounds)
        } else {
            self.stored::<N>(view, bounds)
        };
        widen::<N>(stored, comptime!(self.spec.dtype))
    }

    /// The same before it is converted, for bytes that lie in words.
    fn bytes<N: Size>(&self, view: &MaskedView, #[comptime] bounds: Bounds) -> Vector<Stored, N> {
        set_type::<Stored>(dtype::U32);
        let aligned = comptime!(self.spec.vectors.is_some());
        words::read::<N>(&self.scalars[..], view, aligned, bounds)
    }

    /// The same before it is converted, for any other elements.
    fn stored<N: Size>(&self, view: &MaskedView, #[comptime] bounds: Bounds) -> Vector<Stored, N> {
        let width = N::value().comptime();
        set_type::<Stored>(comptime!(dtype::stored(self.spec.dtype)));
        let stride = int::as_constant::<usize>(view.stride).comptime();
        let vectors = typed::<Vector<Stored, N>>(&self.vectors);
        let mut stored = Vector::<Stored, N>::new(Stored::from_int(0));
        let masks = access::always_masks(view, comptime!(self.access)).comptime();
        if comptime!(self.spec.scalars.is_none()) {
            if view.window.covers(width) {
                stored = vectors[view.offset / width];
            }
        } else if comptime!(masks && width > 1 && bounds != Bounds::Unchecked) {
            stored =
                access::load_window::<N>(&self.scalars[..], view, stored, comptime!(self.access));
        } else if view.is_loadable(self.scalars.len(), width, bounds) {
            stored = if comptime!(self.spec.vectors.is_some() && stride == Some(1)) {
                vectors[view.offset / width]
            } else {
                access::load::<N>(&self.scalars[..], view, comptime!(self.access))
            };
        } else {
            stored =
                access::load_window::<N>(&self.scalars[..], view, stored, comptime!(self.access));
        }
        stored
    }

    /// Writes slot `slot` of `state` to the whole vector at `at`, whose lanes are `lanes` apart.
    pub(crate) fn write_whole<N: Size>(
        &self,
        at: &Offsets,
        lanes: &Offsets,
        state: &State,
        #[comptime] slot: usize,
    ) {
        let width = N::value().comptime();
        let view = self.view(at, lanes, Window::leading(width));
        let value = narrow_element::<N>(state, slot, comptime!(self.spec.dtype));
        if comptime!(self.spec.vectors.is_some()) {
            let mut vectors = typed::<Vector<Stored, N>>(&self.vectors);
            vectors[view.offset / width] = value;
        } else {
            let mut scalars = typed::<Stored>(&self.scalars);
            access::store_whole::<N>(&mut scalars[..], &view, value, comptime!(self.access));
        }
    }

    /// As [`Self::write_whole`], but past a CPU's cache where the address allows.
    pub(crate) fn stream<N: Size>(
        &self,
        at: &Offsets,
        lanes: &Offsets,
        state: &State,
        #[comptime] slot: usize,
    ) {
        let view = self.view(at, lanes, Window::leading(N::value()));
        let value = narrow_element::<N>(state, slot, comptime!(self.spec.dtype));
        let mut scalars = typed::<Stored>(&self.scalars);
        access::stream::<N>(&mut scalars[..], &view, value, comptime!(self.access));
    }

    /// The elements from `at` to the first at a multiple of `bytes`; 0 if nothing is streamed.
    pub(crate) fn misalignment(
        &self,
        at: &Offsets,
        lanes: &Offsets,
        #[comptime] bytes: usize,
    ) -> usize {
        let view = self.view(at, lanes, Window::leading(1usize));
        access::misalignment(&self.scalars[..], &view, bytes, comptime!(self.access))
    }

    /// Orders what this unit has streamed before its later stores.
    pub(crate) fn end_streaming(&self) {
        if comptime!(self.access.is_some()) {
            access::call_fence(comptime!(self.access.unwrap()));
        }
    }

    /// Writes slot `slot` of `state` to the cells of `view`, by atomic add if `atomic`.
    pub(crate) fn write<N: Size>(
        &self,
        view: &MaskedView,
        state: &State,
        #[comptime] slot: usize,
        #[comptime] atomic: bool,
    ) {
        let width = N::value().comptime();
        let value = narrow::<N>(state, slot, comptime!(self.spec.dtype));
        if atomic {
            let atomics = typed::<Atomic<Stored>>(&self.scalars);
            view.add::<Stored, N>(&atomics[..], value);
        } else if comptime!(self.spec.scalars.is_none()) {
            let mut vectors = typed::<Vector<Stored, N>>(&self.vectors);
            if view.window.covers(width) {
                vectors[view.offset / width] = value;
            }
        } else {
            let mut scalars = typed::<Stored>(&self.scalars);
            access::store::<N>(&mut scalars[..], view, value, comptime!(self.access));
        }
    }
}

#[cube]
fn find(all: &Sequence<TensorRef>, #[comptime] role: Role) -> comptime_type!(Option<usize>) {
    intrinsic!(|_scope| all.iter_cloned().position(|tensor| tensor.spec.role == role))
}

#[cube]
pub(crate) fn has_role(all: &Sequence<TensorRef>, #[comptime] role: Role) -> comptime_type!(bool) {
    let found = find(all, role).comptime();
    comptime!(found.is_some())
}

#[cube]
pub(crate) fn with_role(all: &Sequence<TensorRef>, #[comptime] role: Role) -> TensorRef {
    let found = find(all, role).comptime();
    all.index(comptime!(found.expect("the planner binds what a routine uses"))).clone()
}
