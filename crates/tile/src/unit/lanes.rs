//! Building vectors from scalars, and picking their lanes.

use cubecl::ir::dialect::vector::CompositeInsertOp;
use cubecl::prelude::*;

/// The vector whose lanes are `scalars`, of which there must be `N`.
#[cube]
pub fn from_scalars<T: Scalar, N: Size>(scalars: Sequence<T>) -> Vector<T, N> {
    intrinsic!(|scope| {
        assert_eq!(scalars.len(), N::__expand_value(scope), "one scalar per lane");
        let scalars: Vec<_> = scalars.iter_cloned().map(|it| it.read_value(scope)).collect();
        if let [only] = scalars[..] {
            return only.into();
        }
        // Inserting every lane, the first too, lets LLVM see adjacent loads as one.
        let blank = Vector::<T, N>::__expand_default(scope).read_value(scope);
        let insert = |vector, (lane, scalar)| {
            scope.register_with_result(&CompositeInsertOp::new(
                scope.ctx_mut(),
                vector,
                scalar,
                lane,
            ))
        };
        scalars.into_iter().enumerate().fold(blank, insert).into()
    })
}

/// The vector `0, 1, 2, ...`.
#[cube]
pub fn numbered<I: Int, N: Size>() -> Vector<I, N> {
    let mut numbers = Sequence::<I>::new();
    #[unroll]
    for lane in 0..N::value() {
        numbers.push(I::new(comptime!(lane as i64)));
    }
    from_scalars::<I, N>(numbers)
}

/// Lanes `first, first + step, ...` of `vectors` laid end to end: `M` in all.
#[cube]
pub fn pick<T: Scalar, N: Size, M: Size>(
    vectors: &Sequence<Vector<T, N>>,
    #[comptime] first: usize,
    #[comptime] step: usize,
) -> Vector<T, M> {
    let width = M::value().comptime();
    shuffle::<T, N, M>(vectors, comptime!(stepped(first, step, width)))
}

/// The `count` numbers `first, first + step, ...`.
pub(crate) fn stepped(first: usize, step: usize, count: usize) -> Vec<usize> {
    (0..count).map(|lane| first + lane * step).collect()
}

/// These `M` `lanes` of `vectors` laid end to end.
#[cube]
#[allow(clippy::needless_range_loop, reason = "a kernel unrolls only a range")]
pub fn shuffle<T: Scalar, N: Size, M: Size>(
    vectors: &Sequence<Vector<T, N>>,
    #[comptime] lanes: Vec<usize>,
) -> Vector<T, M> {
    let width = N::value().comptime();
    let mut picked = Sequence::<T>::new();
    #[unroll]
    for lane in 0..M::value() {
        let at = comptime!(lanes[lane]);
        let vector = vectors[comptime!(at / width)];
        picked.push(vector.extract(comptime!(at % width)));
    }
    from_scalars::<T, M>(picked)
}

/// Whether `mask` holds in every lane.
#[cube]
pub fn all<N: Size>(mask: Vector<bool, N>) -> bool {
    let mut all = mask.extract(0usize);
    #[unroll]
    for lane in 1..N::value() {
        all &= mask.extract(lane);
    }
    all
}
