//! Top-k, the k-th value and the median, where random calls seldom go.

use cubefold_kernels::dtype::F32;
use cubefold_kernels::{Family, Strategy};
use cubefold_testkit::ops::Args;
use cubefold_testkit::trial::{Data, Trial};
use cubefold_testkit::trials::ROWS;

use crate::prelude::*;
use crate::{LANE, check, client, floats, noise, skip, values};

fn trial(op: &'static str, shape: [usize; 2], k: usize, data: Data) -> Trial {
    let args = Args { k: (op != "median").then_some(k as i64), ..Args::default() };
    Trial { args, data, ..Trial::dense(op, F32, &shape, &[1]) }
}

#[test]
fn every_family_is_exact_on_unfriendly_rows() {
    // One unit with no planes and no shared memory holds 32 keys.
    let held = if LANE.hardware.max_shared_bytes == 0 { 31 } else { 1001 };
    for (family, len, chunk) in [
        (Family::Insertion, 31, 1),
        (Family::Insertion, 1001, 16),
        (Family::Bisection, held, 1),
        (Family::Radix, 5003, 1),
        (Family::Radix, 5003, 64),
    ] {
        let strategy = Strategy {
            family: Some(family),
            chunk: Some(chunk),
            split: Some(3),
            ..Strategy::default()
        };
        for data in ROWS {
            for op in ["top_k", "kth", "median"] {
                if op != "median" || chunk == 1 {
                    check(&Trial { strategy, ..trial(op, [19, len], 7, data) });
                }
            }
        }
    }
}

#[test]
fn both_sides_of_every_boundary_are_exact() {
    let lens = [32, 511, 4096, 8192, 16_384, 1 << 17];
    for (len, data) in lens.into_iter().flat_map(|len| [len, len + 1]).zip(ROWS.into_iter().cycle())
    {
        check(&trial("median", [2, len], 0, data));
        for k in [16, 17, 256, 257, 513, len / 32, len / 32 + 1, len] {
            check(&trial("top_k", [if len > 512 { 3 } else { 70 }, len], k.min(len), data));
        }
    }
}

#[test]
fn a_million_elements_are_sorted_whole() {
    let len = 1 << 20;
    for data in [Data::Spread, Data::Ties] {
        check(&trial("top_k", [1, len], len, data));
        check(&trial("median", [1, len], 0, data));
        check(&trial("top_k", [1, len], 1000, data));
    }
}

#[test]
fn values_and_indices_come_alone_or_unsorted() {
    let data = noise(3 * 2000, 1);
    let x = floats(&data, &[3, 2000]);
    for k in [5, 300] {
        let top = TopK::smallest(k);
        let (both, at) = reduce(top).axis(1).run(client(), &x).unwrap();
        let (both, at) = (values(&both), download::<u32>(client(), &at).unwrap());
        assert_eq!(values(&reduce(top.values()).axis(1).run(client(), &x).unwrap()), both);
        let alone = reduce(top.indices()).axis(1).index_type(dtype::I32).run(client(), &x).unwrap();
        assert!(
            download::<i32>(client(), &alone).unwrap().iter().map(|&at| at as u32).eq(at.clone())
        );

        let (any, any_at) = reduce(top.unsorted()).axis(1).run(client(), &x).unwrap();
        let any_at = download::<u32>(client(), &any_at).unwrap();
        let mut pairs: Vec<_> = values(&any).into_iter().zip(any_at).collect();
        pairs.chunks_mut(k).for_each(|row| row.sort_by(|a, b| a.partial_cmp(b).unwrap()));
        assert_eq!(pairs, both.into_iter().zip(at).collect::<Vec<_>>());
    }
}

#[test]
fn a_selected_value_keeps_its_bits() {
    if !LANE.hardware.is_cpu() {
        skip("a GPU may replace the payload of a NaN that it moves");
        return;
    }
    let bits = [0x8000_0000, 0xFFC0_1234, 0, 0x7FC0_0001, 1];
    let x = floats(&bits.map(f32::from_bits), &[5]);
    let top = values(&reduce(TopK::largest(5).values()).run(client(), &x).unwrap());
    assert!(top.into_iter().map(f32::to_bits).eq([1, 3, 4, 0, 2].map(|at| bits[at])));
}

#[test]
fn a_bad_k_or_a_second_axis_is_refused() {
    let x = floats(&[0.0; 6], &[2, 3]);
    let error = reduce(TopK::largest(4)).axis(1).run(client(), &x).unwrap_err();
    assert_eq!(error.to_string(), "`top_k` takes a k from 0 to the axis's length of 3, but got 4");
    let error = reduce(Kth(0)).axis(0).run(client(), &x).unwrap_err();
    assert_eq!(error, Error::KOutOfRange { op: "kth", k: 0, least: 1, len: 2 });
    assert_eq!(
        reduce(Median).run(client(), &x).unwrap_err(),
        Error::OneAxis { op: "median", axes: 2 }
    );
}
