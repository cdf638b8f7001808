//! A row's bits, in batches of every size.

use cubefold_testkit::ops::{Args, Request, Target};

use crate::prelude::*;
use crate::{LANE, client, floats, noise, values};

/// Rows of `len` that cycle through seven patterns, in batches of each of `sizes`.
fn check(op: &str, len: usize, transposed: bool, sizes: &[usize]) {
    let patterns = noise(7 * len, 5);
    let most = sizes.iter().copied().max().unwrap() + 3;
    let element = |at: usize| {
        let (row, along) = if transposed { (at % most, at / most) } else { (at / len, at % len) };
        patterns[row % 7 * len + along] - 1.4
    };
    let all = floats(&(0..most * len).map(element).collect::<Vec<_>>(), &[most * len]);
    let strides = if transposed { [1, most] } else { [len, 1] };
    let mut request = Request::new(op, Args { correction: Some(1.0), ..Args::default() }).unwrap();
    (request.axes, request.batch_invariant) = (Some(vec![1]), true);

    let mut known = [None; 7];
    for &size in sizes {
        let first = size % 4;
        let handle = all.handle.clone().offset_start((4 * first * strides[0]) as u64);
        let batch = TensorHandle::new(handle, [size, len], strides, dtype::F32);
        let results = values(&request.run(&LANE, &batch, Target::New).unwrap()[0]);
        for (row, result) in (first..).zip(results) {
            let bits = result.to_bits();
            assert_eq!(
                *known[row % 7].get_or_insert(bits),
                bits,
                "{op} of {len}: row {row} of {size}"
            );
        }
    }
}

#[test]
fn a_row_has_the_same_bits_in_batches_of_1_to_1000() {
    let sizes: Vec<_> = (1..=1000).collect();
    for (op, len) in [("sum", 5), ("mean", 384), ("var", 131), ("logsumexp", 1025)] {
        check(op, len, false, &sizes);
    }
    check("sum", 77, true, &sizes);
}

#[test]
fn so_has_a_row_of_two_inputs_whose_layouts_differ() {
    let signed = |len, seed| noise(len, seed).into_iter().map(|x| x - 1.4).collect::<Vec<_>>();
    let shared =
        TensorHandle::new(floats(&signed(256, 1), &[256]).handle, [16, 16], [1, 16], dtype::F32);
    let data = signed(100 * 256, 2);
    for shared_first in [true, false] {
        let dots = |rows: &[f32]| {
            let batch = floats(rows, &[rows.len() / 256, 16, 16]);
            let inputs = if shared_first { [&shared, &batch] } else { [&batch, &shared] };
            values(&reduce(Dot).axes([1, 2]).batch_invariant().run(client(), inputs).unwrap())
        };
        assert_eq!(data.chunks(256).flat_map(dots).collect::<Vec<_>>(), dots(&data));
    }
}

#[test]
fn so_has_a_row_that_is_split() {
    for op in ["sum", "l2_norm"] {
        check(op, 300_001, false, &[1, 2, 3, 16, 17, 40]);
    }
}
