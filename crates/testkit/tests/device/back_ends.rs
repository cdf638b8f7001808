//! What differs between back ends: half floats, 64-bit plane operations and Vulkan's limits.

use cubefold_kernels::{Sharing, Strategy};
use half::f16;

use crate::prelude::*;
use crate::{LANE, client, has, skip};

fn every_f16() -> (Vec<f16>, TensorHandle) {
    let all: Vec<_> = (0..=u16::MAX).map(f16::from_bits).collect();
    let rows = upload(client(), &all, [all.len(), 1]).unwrap();
    (all, rows)
}

#[track_caller]
fn assert_bits(got: &TensorHandle, want: &[f16], same: impl Fn(f16, f16) -> bool) {
    let got = download::<f16>(client(), got).unwrap();
    assert_eq!(got.len(), want.len());
    for (&got, &want) in got.iter().zip(want) {
        let (got_bits, want_bits) = (got.to_bits(), want.to_bits());
        assert!(got_bits == want_bits || same(got, want), "{got_bits:#06x} for {want_bits:#06x}");
    }
}

#[test]
fn a_selected_f16_keeps_its_bits() {
    if has(dtype::F16) {
        let (all, rows) = every_f16();
        let (values, _) =
            LANE.adapt(reduce(TopK::largest(1)).axis(1)).run(client(), &rows).unwrap();
        assert_bits(&values, &all, |_, _| false);
    }
}

#[test]
fn every_f16_widens_exactly_and_comes_back() {
    if !has(dtype::F16) {
        return;
    }
    let (all, rows) = every_f16();
    let max = || LANE.adapt(reduce(Max).axis(1));
    let wide = max().output_type(dtype::F32).run(client(), &rows).unwrap();
    for (got, want) in download::<f32>(client(), &wide).unwrap().into_iter().zip(&all) {
        let exact = got.to_bits() == want.to_f32().to_bits();
        assert!(exact || got.is_nan() && want.is_nan(), "{got} for {want}");
    }
    // Elsewhere the device converts, and may give any NaN.
    let on_bits = matches!(client().name(), "wgpu<spirv>" | "wgpu<msl>");
    let same = |got: f16, want: f16| !on_bits && got.is_nan() && want.is_nan();
    assert_bits(&max().run(client(), &rows).unwrap(), &all, same);
}

#[test]
fn results_round_to_the_nearest_f16() {
    if !has(dtype::F16) || client().name() == "wgpu<wgsl>" && !skip("WGSL may round either way") {
        return;
    }
    // Each f16, the tie above it, and the floats on either side of that.
    let ties = (0..0x7c00).flat_map(|bits| {
        let [low, high] = [bits, bits + 1].map(|bits| f16::from_bits(bits).to_f32().min(65536.0));
        let tie = (low + high) / 2.0;
        [low, tie.next_down(), -tie, tie, tie.next_up()]
    });
    let floats: Vec<_> = ties.chain([1e-30, 2e-8, 1e5, -f32::MAX, f32::INFINITY]).collect();
    let rows = upload(client(), &floats, [floats.len(), 1]).unwrap();
    let sum = LANE.adapt(reduce(Sum).axis(1).output_type(dtype::F16));
    let want: Vec<_> = floats.iter().copied().map(f16::from_f32).collect();
    assert_bits(&sum.run(client(), &rows).unwrap(), &want, |_, _| false);
}

#[test]
fn both_halves_of_wide_integers_cross_a_plane() {
    if !has(dtype::I64) || LANE.hardware.planes.size == 1 && !skip("the plans have no planes") {
        return;
    }
    let numbers: Vec<_> =
        (1..=1000i64).map(|n| n.wrapping_mul(0x1e37_79b9_7f4a_7c15) | 1).collect();
    let x = upload(client(), &numbers, [numbers.len()]).unwrap();
    for sharing in [Sharing::Plane, Sharing::Group(2)] {
        let strategy = Strategy { sharing: Some(sharing), ..Strategy::default() };
        let got = [
            LANE.adapt(reduce(Sum).strategy(strategy)).run(client(), &x),
            LANE.adapt(reduce(Prod).strategy(strategy)).run(client(), &x),
            LANE.adapt(reduce(Min).strategy(strategy)).run(client(), &x),
        ];
        let got = got.map(|result| download::<i64>(client(), &result.unwrap()).unwrap().pop());
        let ops: [fn(i64, i64) -> i64; 3] = [i64::wrapping_add, i64::wrapping_mul, i64::min];
        assert_eq!(got, ops.map(|op| numbers.iter().copied().reduce(op)), "{sharing:?}");
    }
}

#[test]
fn vulkan_is_described_as_cubecl_compiles_for_it() {
    if client().name() != "wgpu<spirv>" {
        skip("the lane is not Vulkan");
        return;
    }
    let hardware = cubefold_kernels::hardware(client());
    let answer = cubefold_kernels::has_explicit_shared_layout(client());
    assert_eq!(answer, Some(hardware.max_shared_bytes > 0));
    assert!(hardware.max_reach_bytes < 4 << 30);
}
