//! Whole-vector access at any address, with a CPU's own instructions where they are on offer.

use cubecl::ir::pliron::r#type::TypeHandle;
use cubecl::ir::pliron::value::Value;
use cubecl::prelude::*;
use cubefold_tile::{MaskedView, int};

use super::Stored;

pub(crate) const CACHE_LINE_BYTES: usize = 64;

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

/// `access`, if the lanes of `view` are known to be adjacent.
#[cube]
fn applicable(
    view: &MaskedView,
    #[comptime] access: Option<CpuAccess>,
) -> comptime_type!(Option<CpuAccess>) {
    let stride = int::as_constant::<usize>(view.stride).comptime();
    comptime!(access.filter(|_| stride == Some(1)))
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

/// Writes the lanes of `view` that are in range.
#[cube]
pub(super) fn store<N: Size>(
    data: &mut [Stored],
    view: &MaskedView,
    vector: Vector<Stored, N>,
    #[comptime] access: Option<CpuAccess>,
) {
    let access = applicable(view, access).comptime();
    if comptime!(access.is_none()) {
        view.write::<Stored, N>(data, vector);
    } else if view.window.covers(N::value()) {
        call_store::<N>(comptime!(access.unwrap()), &mut data[view.offset], vector);
    } else {
        for lane in view.window.first..view.window.end {
            data[view.element(lane)] = vector.extract_dynamic(lane);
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
