//! The tile primitives that the engine's own paths leave unchecked.

use cubecl::prelude::*;
use cubefold_tile::{Monoid, int, monoid};

use crate::prelude::*;
use crate::{client, floats, values};

fn argument(tensor: &TensorHandle) -> BufferArg {
    // SAFETY: the length is that of the one-dimensional tensor.
    unsafe { BufferArg::from_raw_parts(tensor.handle.clone(), tensor.shape()[0]) }
}

#[cube(launch)]
fn apply_monoid(x: &[Vector<f32, Const<4>>], out: &mut [f32], #[comptime] which: Monoid) {
    let identity = monoid::identity::<f32, Const<4>>(which);
    out[0] = identity.extract(0usize);
    out[1] = monoid::combine_scalars::<f32>(which, x[0].extract(0usize), x[0].extract(1usize));
    out[2] = monoid::fold_lanes::<f32, Const<4>>(which, x[0]);
    out[3] = monoid::fold::<f32, Const<4>>(which, identity, &seq![x[0], x[1]]).extract(0usize);
    out[4] = monoid::fold_lanes::<f32, Const<4>>(which, x[1]);
}

#[test]
fn monoids_combine_scalars_lanes_and_arrays() {
    let x = floats(&[-2.0, -3.0, -0.5, -4.0, -8.0, 1.0, -f32::NAN, 1.0], &[8]);
    for (which, expected) in [
        (Monoid::Sum, [0.0, -5.0, -9.5, -10.0]),
        (Monoid::Product, [1.0, 6.0, 12.0, 16.0]),
        (Monoid::Max, [f32::NEG_INFINITY, -2.0, -0.5, -2.0]),
        (Monoid::Min, [f32::INFINITY, -3.0, -4.0, -8.0]),
    ] {
        let out = floats(&[0.0; 5], &[5]);
        apply_monoid::launch(
            client(),
            CubeCount::new_single(),
            CubeDim::new_single(),
            argument(&x),
            argument(&out),
            which,
        );
        let out = values(&out);
        assert_eq!(out[..4], expected, "{which:?}");
        assert!(out[4].is_nan(), "{which:?}");
    }
}

#[cube]
fn all_operations(a: i32, b: i32, out: &mut [i32], #[comptime] row: usize) {
    let results: Sequence<i32> = seq![
        int::add::<i32>(a, b),
        int::sub::<i32>(a, b),
        int::mul::<i32>(a, b),
        int::div::<i32>(a, b),
        int::rem::<i32>(a, b),
        int::min::<i32>(a, b),
        int::max::<i32>(a, b),
        int::cast::<u32, i32>(int::div::<u32>(int::cast::<i32, u32>(a), 2u32)),
        int::sum_picked::<i32>(&seq![a, b, a], 0b101u64)
    ];
    #[unroll]
    for at in 0..results.len() {
        out[comptime!(9 * row + at)] = results[at];
    }
}

/// Each operand as a constant and as a run-time value.
#[cube(launch)]
fn fold_integers(given: &[i32], out: &mut [i32], #[comptime] a: i32, #[comptime] b: i32) {
    all_operations(a, b, out, 0usize);
    all_operations(given[0], b, out, 1usize);
    all_operations(a, given[1], out, 2usize);
    all_operations(given[0], given[1], out, 3usize);
}

#[test]
fn folded_integers_equal_computed_ones() {
    for (a, b) in [(7i32, 2i32), (-7, 2), (0, 5), (1, 1), (-5, 1), (i32::MAX, 3)] {
        let (given, out) =
            (upload(client(), &[a, b], [2]).unwrap(), upload(client(), &[0i32; 36], [36]).unwrap());
        fold_integers::launch(
            client(),
            CubeCount::new_single(),
            CubeDim::new_single(),
            argument(&given),
            argument(&out),
            a,
            b,
        );
        let expected = [
            a.wrapping_add(b),
            a - b,
            a.wrapping_mul(b),
            a / b,
            a % b,
            a.min(b),
            a.max(b),
            (a as u32 / 2) as i32,
            a.wrapping_mul(2),
        ];
        assert_eq!(download::<i32>(client(), &out).unwrap(), expected.repeat(4), "{a}, {b}");
    }
}
