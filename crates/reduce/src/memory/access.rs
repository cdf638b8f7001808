//! Whole-vector access at any address, with a CPU's own instructions where they are on offer.

use cubecl::ir::pliron::r#type::TypeHandle;
use cubecl::ir::pliron::value::Value;
use cubecl::prelude::*;
use cubefold_tile::{MaskedView, int};

use super::Stored;

pub(crate) const CACHE_LINE_BYTES: usize = 64;
/// The bytes that a streaming store is aligned to. It is what allocators give, and was as fast as 64.
pub const STREAM_ALIGNMENT: usize = 16;

/// Instructions that only a CPU has. Each takes a pointer to a scalar.
///
/// The crate that links the CPU compiler supplies them. Without them a kernel gives the same
/// results from scalar accesses, which LLVM takes longer to compile.
#[derive(Clone, Copy, Debug)]
pub struct CpuAccess {
    /// Asks for a cache line. The address need not be valid.
    pub prefetch: fn(&Scope, Value),
    /// Loads a vector of the given type.
    pub load: fn(&Scope, Value, TypeHandle) -> Value,
    /// Stores a vector.
    pub store: fn(&Scope, Value, Value),
    /// Loads the lanes of a mask, and takes the rest from a vector. It touches no other lane.
    pub masked_load: fn(&Scope, Value, Value, Value) -> Value,
    /// Stores the lanes of a mask from a vector.
    pub masked_store: fn(&Scope, Value, Value, Value),
    /// Whether those two cost no more than a whole access, for any element type.
    pub free_masks: bool,
    /// Stores a vector past the cache, at a multiple of [`STREAM_ALIGNMENT`].
    pub stream: fn(&Scope, Value, Value),
    /// Orders the streaming stores so far before all later stores. It takes no pointer.
    pub fence: fn(&Scope),
    /// Gives the pointer as an integer of the given type.
    pub address: fn(&Scope, Value, TypeHandle) -> Value,
}

#[cube]
fn call_prefetch(#[comptime] access: CpuAccess, first: &Stored) {
    intrinsic!(|scope| (access.prefetch)(scope, first.value(scope)))
}

#[cube]
fn call_load<N: Size>(#[comptime] access: CpuAccess, first: &Stored) -> Vector<Stored, N> {
    intrinsic!(|scope| (access.load)(
        scope,
        first.value(scope),
        Vector::<Stored, N>::__expand_as_type(scope)
    )
    .into())
}

#[cube]
fn call_store<N: Size>(
    #[comptime] access: CpuAccess,
    first: &mut Stored,
    vector: Vector<Stored, N>,
) {
    intrinsic!(|scope| (access.store)(scope, first.value(scope), vector.read_value(scope)))
}

#[cube]
fn call_masked_load<N: Size>(
    #[comptime] access: CpuAccess,
    first: &Stored,
    mask: Vector<bool, N>,
    rest: Vector<Stored, N>,
) -> Vector<Stored, N> {
    intrinsic!(|scope| {
        let (mask, rest) = (mask.read_value(scope), rest.read_value(scope));
        (access.masked_load)(scope, first.value(scope), mask, rest).into()
    })
}

#[cube]
fn call_masked_store<N: Size>(
    #[comptime] access: CpuAccess,
    first: &mut Stored,
    mask: Vector<bool, N>,
    vector: Vector<Stored, N>,
) {
    intrinsic!(|scope| {
        let (mask, vector) = (mask.read_value(scope), vector.read_value(scope));
        (access.masked_store)(scope, first.value(scope), mask, vector)
    })
}

#[cube]
fn call_stream<N: Size>(
    #[comptime] access: CpuAccess,
    first: &mut Stored,
    vector: Vector<Stored, N>,
) {
    intrinsic!(|scope| (access.stream)(scope, first.value(scope), vector.read_value(scope)))
}

#[cube]
pub(super) fn call_fence(#[comptime] access: CpuAccess) {
    intrinsic!(|scope| (access.fence)(scope))
}

#[cube]
fn call_address(#[comptime] access: CpuAccess, first: &Stored) -> u64 {
    intrinsic!(
        |scope| (access.address)(scope, first.value(scope), u64::__expand_as_type(scope)).into()
    )
}

/// `access`, if the lanes of `view` are known to be adjacent.
#[cube]
fn applicable(
    view: &MaskedView,
    #[comptime] access: Option<CpuAccess>,
) -> comptime_type!(Option<CpuAccess>) {
    let stride = int::as_constant::<usize>(view.stride).comptime();
    comptime!(access.filter(|_| stride == Some(1)))
}

/// Whether an edge of `view` is best masked with no test for a whole vector, which also makes the
/// kernel quicker to compile.
#[cube]
pub(super) fn always_masks(
    view: &MaskedView,
    #[comptime] access: Option<CpuAccess>,
) -> comptime_type!(bool) {
    let access = applicable(view, access).comptime();
    comptime!(access.is_some_and(|access| access.free_masks))
}

/// Every lane of `view`.
#[cube]
pub(super) fn load<N: Size>(
    data: &[Stored],
    view: &MaskedView,
    #[comptime] access: Option<CpuAccess>,
) -> Vector<Stored, N> {
    let access = applicable(view, access).comptime();
    if comptime!(access.is_some()) {
        call_load::<N>(comptime!(access.unwrap()), &data[view.offset])
    } else {
        view.read_all::<Stored, N>(data)
    }
}

/// The elements from the start of `view` to the first at a multiple of `bytes`; 0 if the address is
/// not known.
#[cube]
pub(super) fn misalignment(
    data: &[Stored],
    view: &MaskedView,
    #[comptime] bytes: usize,
    #[comptime] access: Option<CpuAccess>,
) -> usize {
    let (access, dtype) =
        (applicable(view, access).comptime(), elem_type_of::<Stored>().comptime());
    if comptime!(access.is_some()) {
        let past = call_address(comptime!(access.unwrap()), &data[view.offset]) as usize % bytes;
        (bytes - past) % bytes / comptime!(dtype.size())
    } else {
        0usize.runtime()
    }
}

/// Writes every lane of `view`, past the cache if it is aligned for that.
#[cube]
pub(super) fn stream<N: Size>(
    data: &mut [Stored],
    view: &MaskedView,
    vector: Vector<Stored, N>,
    #[comptime] access: Option<CpuAccess>,
) {
    let streaming = applicable(view, access).comptime();
    if comptime!(streaming.is_none()) {
        store_whole::<N>(data, view, vector, access);
    } else if call_address(comptime!(streaming.unwrap()), &data[view.offset])
        & comptime!(STREAM_ALIGNMENT as u64 - 1)
        == 0
    {
        call_stream::<N>(comptime!(streaming.unwrap()), &mut data[view.offset], vector);
    } else {
        store_whole::<N>(data, view, vector, access);
    }
}

/// Writes every lane of `view`.
#[cube]
pub(super) fn store_whole<N: Size>(
    data: &mut [Stored],
    view: &MaskedView,
    vector: Vector<Stored, N>,
    #[comptime] access: Option<CpuAccess>,
) {
    let access = applicable(view, access).comptime();
    if comptime!(access.is_some()) {
        call_store::<N>(comptime!(access.unwrap()), &mut data[view.offset], vector);
    } else {
        #[unroll]
        for lane in 0..N::value() {
            data[view.element(lane)] = vector.extract(lane);
        }
    }
}

/// The lanes of `view` that are in range, and `rest` in the others, whose memory is not touched.
#[cube]
pub(super) fn load_window<N: Size>(
    data: &[Stored],
    view: &MaskedView,
    rest: Vector<Stored, N>,
    #[comptime] access: Option<CpuAccess>,
) -> Vector<Stored, N> {
    let (access, width) = (applicable(view, access).comptime(), N::value().comptime());
    if comptime!(access.is_some() && width > 1) {
        let mask = view.window.mask::<N>();
        call_masked_load::<N>(comptime!(access.unwrap()), &data[view.offset], mask, rest)
    } else {
        view.read_each::<Stored, N>(data, rest)
    }
}

/// Writes the lanes of `view` that are in range.
#[cube]
pub(super) fn store<N: Size>(
    data: &mut [Stored],
    view: &MaskedView,
    vector: Vector<Stored, N>,
    #[comptime] access: Option<CpuAccess>,
) {
    let (access, width) = (applicable(view, access).comptime(), N::value().comptime());
    if comptime!(access.is_none() || width == 1) {
        view.write::<Stored, N>(data, vector);
    } else {
        let access = comptime!(access.unwrap());
        let mask = view.window.mask::<N>();
        if comptime!(access.free_masks) {
            call_masked_store::<N>(access, &mut data[view.offset], mask, vector);
        } else if view.window.covers(width) {
            call_store::<N>(access, &mut data[view.offset], vector);
        } else {
            call_masked_store::<N>(access, &mut data[view.offset], mask, vector);
        }
    }
}

/// Asks for the `len` elements that lie `ahead` of `view`, unless that is known to be 0.
#[cube]
pub(super) fn prefetch(
    data: &[Stored],
    view: &MaskedView,
    ahead: usize,
    #[comptime] len: usize,
    #[comptime] access: Option<CpuAccess>,
) {
    let access = applicable(view, access).comptime();
    let distance = int::as_constant::<usize>(ahead).comptime();
    if comptime!(access.is_some() && distance != Some(0)) {
        let dtype = elem_type_of::<Stored>().comptime();
        let line = comptime!(CACHE_LINE_BYTES / dtype.size());
        let first = view.offset + ahead;
        #[unroll]
        for at in 0..comptime!(len.div_ceil(line)) {
            let offset = int::add::<usize>(first, comptime!(at * line));
            call_prefetch(comptime!(access.unwrap()), &data[offset]);
        }
    }
}
