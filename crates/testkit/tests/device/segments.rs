//! Segments, where random calls seldom go.

use cubefold_kernels::dtype::{F32, I64};
use cubefold_testkit::case::hash;
use cubefold_testkit::trial::Trial;

use crate::prelude::*;
use crate::{assert_close, check, client, floats, has, noise, values};

#[test]
fn giants_among_tiny_segments_pass_through_every_level() {
    for (op, shape) in
        [("sum", [3_000_000, 1]), ("max_with_index", [700_000, 1]), ("var", [200_000, 5])]
    {
        let len = shape[0] as i64;
        let tiny = (0..1000).map(|at| len / 8 + 3 * at);
        let offsets = [1, 1].into_iter().chain(tiny).chain([len / 7, len - 9, len - 9, len]);
        check(&Trial { offsets: Some(offsets.collect()), ..Trial::dense(op, F32, &shape, &[0]) });
    }
}

#[test]
fn every_length_around_a_piece_is_right() {
    let lengths = (4..=15).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]);
    let ends = lengths.scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    let offsets: Vec<i64> = [0].into_iter().chain(ends).collect();
    let len = offsets[offsets.len() - 1] as usize;
    for (op, columns) in [("mean", 1), ("argmin", 1), ("mean", 4)] {
        check(&Trial {
            offsets: Some(offsets.clone()),
            ..Trial::dense(op, F32, &[len, columns], &[0])
        });
    }
}

#[test]
fn offsets_come_from_the_host_or_the_device_in_either_width() {
    let (a, b) = (floats(&[1.0, 2.0, 3.0, 4.0, 5.0], &[5]), floats(&[2.0], &[1]));
    let spaced = upload(client(), &[0i32, -1, 2, -1, 2, -1, 5], [7]).unwrap();
    let strided = TensorHandle::new(spaced.handle, [4], [2], spaced.dtype);
    let mut all = vec![
        Segments::from_host(client(), &[0usize, 2, 2, 5]).unwrap(),
        Segments::from_device(client(), &strided).unwrap(),
        Segments::unchecked(&strided),
    ];
    if has(I64) {
        let wide = upload(client(), &[0i64, 2, 2, 5], [4]).unwrap();
        all.push(Segments::from_device(client(), &wide).unwrap());
    }
    for segments in all {
        let dots = reduce(Dot).segments(&segments).run(client(), [&a, &b]).unwrap();
        assert_eq!(values(&dots), [6.0, 0.0, 24.0]);
    }
}

#[test]
fn bad_offsets_are_refused() {
    let at = |error| match error {
        Error::BadOffset { at, value, .. } => (at, value),
        other => panic!("{other}"),
    };
    assert_eq!(at(Segments::from_host(client(), &[0, 4, 2]).unwrap_err()), (2, 2));
    let negative = upload(client(), &[-1i32, 3], [2]).unwrap();
    assert_eq!(at(Segments::from_device(client(), &negative).unwrap_err()), (0, -1));
    let (x, long) = (floats(&[0.0; 3], &[3]), Segments::from_host(client(), &[0, 4]).unwrap());
    assert_eq!(at(reduce(Sum).segments(&long).run(client(), &x).unwrap_err()), (1, 4));
    assert!(matches!(Segments::from_host::<u32>(client(), &[]), Err(Error::OffsetsTensor { .. })));
    assert!(matches!(Segments::from_device(client(), &x), Err(Error::OffsetsTensor { .. })));
}

#[test]
fn unchecked_offsets_are_right_when_good_and_stay_in_bounds_when_wild() {
    let (len, count) = (100_000, 300);
    // NaN lies on both sides of the input, and a mark on both sides of the output.
    let data = noise(len, 3);
    let padded = floats(&[&[f32::NAN; 64], &data[..], &[f32::NAN; 64]].concat(), &[len + 128]);
    let x = TensorHandle::new(padded.handle.offset_start(256), [len], [1], F32);
    let unchecked =
        |offsets: &[i32]| Segments::unchecked(&upload(client(), offsets, [offsets.len()]).unwrap());

    let sums = reduce(Sum).segments(&unchecked(&[3, 5, 99_000])).run(client(), &x).unwrap();
    let sum = |part: &[f32]| part.iter().copied().map(f64::from).sum();
    assert_close(&values(&sums), &[sum(&data[3..5]), sum(&data[5..99_000])], 2e-6);

    for seed in 0..8 {
        let wild = |at| hash(at, seed) as i32 >> (2 * seed + at as u32 % 3);
        let marked = floats(&vec![-7.0; count + 128], &[count + 128]);
        let out = TensorHandle::new(marked.handle.clone().offset_start(256), [count], [1], F32);
        let segments = unchecked(&(0..=count).map(wild).collect::<Vec<_>>());
        reduce(Max).segments(&segments).run_into(client(), &x, &out).unwrap();
        let after = values(&marked);
        assert!(after[..64].iter().chain(&after[64 + count..]).all(|&mark| mark == -7.0));
        assert!(after[64..64 + count].iter().all(|&value| value != -7.0));
    }
}
