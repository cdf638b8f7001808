//! Partial results: shards, long streams, and states that do not match.

use cubefold_kernels::dtype::U32;
// The second client has plans of its own.
use cubefold_kernels::{Partial, reduce as reduce_anywhere};
use cubefold_testkit::lane::{Backend, Lane, LaneOptions};

use crate::prelude::*;
use crate::{LANE, assert_close, client, floats, has, list, noise, numbers, skip, values};

#[test]
fn shards_on_two_clients_merge() {
    let backend = if LANE.hardware.is_cpu() { Backend::Vulkan } else { Backend::Cpu };
    let Ok(on_other) =
        Lane::open(LaneOptions { backend, planes: None, browser: false, host: false })
    else {
        skip("this build has no second runtime with a device");
        return;
    };
    let other = on_other.client.clone();
    let here = floats(&[1.0, 9.0, 2.0, 4.0], &[2, 2]);
    let there = upload(&other, &[6.0f32, 2.0], [1, 2]).unwrap();

    let statistics = reduce((Mean, ArgMax)).axis(0).index_type(U32);
    let mut all = statistics.partial(client(), &here).unwrap();
    let elsewhere = on_other.adapt(reduce_anywhere((Mean, ArgMax))).axis(0).index_type(U32);
    let shard = elsewhere.starting_at(2).partial(&other, &there).unwrap();
    assert!(matches!(all.merge(client(), &shard), Err(Error::ForeignTensor { .. })));
    all.merge(client(), &shard.to_client(&other, client()).unwrap()).unwrap();
    let (means, at) = all.finish(client()).unwrap();
    assert_eq!(
        (values(&means), download::<u32>(client(), &at).unwrap()),
        (vec![3.0, 5.0], vec![2, 0])
    );

    let top = reduce(TopK::largest(2)).axis(0).index_type(U32);
    let mut all = top.partial(client(), &here).unwrap();
    let elsewhere = on_other.adapt(reduce_anywhere(TopK::largest(2))).axis(0).index_type(U32);
    let shard = elsewhere.starting_at(2).partial(&other, &there).unwrap();
    all.merge(client(), &shard.to_client(&other, client()).unwrap()).unwrap();
    let (best, at) = all.finish(client()).unwrap();
    assert_eq!(values(&best), [6.0, 9.0, 2.0, 4.0]);
    assert_eq!(download::<u32>(client(), &at).unwrap(), [2, 0, 1, 1]);
}

#[test]
fn a_state_travels_as_plain_tensors() {
    let variance = reduce(VarMean::population()).axis(1);
    let mut local = variance.partial(client(), &floats(&[1.0, 3.0, 0.0, 0.0], &[2, 2])).unwrap();
    let remote = variance.partial(client(), &floats(&[5.0, 6.0], &[2, 1])).unwrap();
    let [state] = remote.tensors() else { panic!("all five slots are f32") };
    assert_eq!(state.shape()[..], [5, 2, 1]);
    let arrived = floats(&values(state), &[5, 2, 1]);
    local.merge(client(), &local.with_tensors(&[arrived], remote.elements()).unwrap()).unwrap();
    let (variance, mean) = local.finish(client()).unwrap();
    assert_close(&values(&variance), &[8.0 / 3.0, 8.0], 1e-6);
    assert_close(&values(&mean), &[3.0, 2.0], 1e-6);
    let wrong = local.with_tensors(&[floats(&[0.0; 8], &[8])], 0..1);
    assert!(matches!(wrong, Err(Error::StateMismatch { .. })));
}

#[test]
fn states_that_differ_do_not_merge() {
    let (x, wider) = (floats(&[1.0, 2.0], &[1, 2]), floats(&[1.0; 3], &[1, 3]));
    let integers = upload(client(), &[1i32, 2], [1, 2]).unwrap();
    let maximum = reduce(Max).axis(0);
    let mut state = maximum.partial(client(), &x).unwrap();
    for (other, what) in [
        (reduce(Min).axis(0).partial(client(), &x), "ops"),
        (reduce(TopK::largest(1).values()).axis(0).partial(client(), &x), "ops"),
        (maximum.partial(client(), &wider), "shapes"),
        (maximum.partial(client(), &integers), "input types"),
    ] {
        assert_eq!(state.merge(client(), &other.unwrap()), Err(Error::StateMismatch { what }));
    }
    let itself = state.with_tensors(state.tensors(), 0..1).unwrap();
    assert!(matches!(state.merge(client(), &itself), Err(Error::Overlap { .. })));
    assert_eq!(values(&state.finish(client()).unwrap()), [1.0, 2.0]);

    let partial = |op| reduce(op).partial(client(), &x).unwrap();
    let merged = partial(Var::sample()).merge(client(), &partial(Var::population()));
    assert_eq!(merged, Err(Error::StateMismatch { what: "ops" }));
    let partial = || reduce(ArgMax).partial(client(), &x).unwrap();
    assert_eq!(
        partial().merge(client(), &partial()),
        Err(Error::OutOfOrder { expected: 2, got: 0 })
    );
    assert!(matches!(reduce(Median).axis(1).partial(client(), &x), Err(Error::Unsupported { .. })));
    assert_eq!(reduce(Sum).stream().finish(client()).unwrap_err(), Error::EmptyStream);
}

#[test]
fn a_long_stream_keeps_the_accuracy_bound_and_survives_a_bad_batch() {
    let (data, batches) = (noise(10, 2), 3000);
    let batch = floats(&data, &[10, 1]);
    let mut stream = reduce(Sum).axis(0).stream();
    for _ in 0..batches {
        stream.push(client(), &batch).unwrap();
    }
    assert!(stream.push(client(), &floats(&data, &[5, 2])).is_err());
    let exact = f64::from(batches) * data.into_iter().map(f64::from).sum::<f64>();
    assert_close(&values(&stream.finish(client()).unwrap()), &[exact], 2e-6);
}

#[test]
fn a_long_chain_of_merges_keeps_the_accuracy_bound_from_either_end() {
    const MERGES: usize = 3000;
    let x = list(&[0.1f32]);
    let shard = || reduce((Sum, SumSquares, L2Norm)).partial(client(), &x).unwrap();
    let check = |state: &Partial<_>, shards: usize| {
        let (sum, squares, norm): (TensorHandle, _, _) = state.finish(client()).unwrap();
        let (n, x) = (shards as f64, f64::from(0.1f32));
        let got = [sum, squares, norm].map(|result| values(&result)[0]);
        assert_close(&got, &[n * x, n * x * x, n.sqrt() * x], 2e-6);
    };
    let (mut forward, mut backward, one) = (shard(), shard(), shard());
    for merged in 1..=MERGES {
        forward.merge(client(), &one).unwrap();
        if merged % 500 == 0 {
            check(&forward, merged + 1);
        }
    }
    for _ in 0..MERGES / 3 {
        let mut earlier = shard();
        earlier.merge(client(), &backward).unwrap();
        backward = earlier;
    }
    check(&backward, MERGES / 3 + 1);
    check(&one, 1);
    check(&forward.to_client(client(), client()).unwrap(), MERGES + 1);
    check(&one.with_tensors(forward.tensors(), forward.elements()).unwrap(), MERGES + 1);
}

#[test]
fn what_a_caller_writes_to_the_tensors_of_a_state_counts() {
    let shard = reduce(Sum).partial(client(), &list(&[1.0f32])).unwrap();
    let mut state = shard.to_client(client(), client()).unwrap();
    for _ in 0..6 {
        state.merge(client(), &shard).unwrap();
    }
    let hundred = floats(&[100.0], &[1, 1]);
    reduce(Sum).axes([]).accumulate_into(client(), &hundred, &state.tensors()[0]).unwrap();
    assert_eq!(values(&state.finish(client()).unwrap()), [107.0]);
    state.merge(client(), &shard).unwrap();
    assert_eq!(values(&state.finish(client()).unwrap()), [108.0]);
    assert_eq!(values(&shard.finish(client()).unwrap()), [1.0]);
}

#[test]
fn a_state_that_starts_a_longer_buffer_travels_without_the_rest() {
    let like = reduce(Sum).partial(client(), &list(&[1.0f32])).unwrap();
    let longer = TensorHandle::new_contiguous([1, 1], list(&[5.0f32; 4096]).handle, dtype::F32);
    let moved = like.with_tensors(&[longer], 0..1).unwrap().to_client(client(), client()).unwrap();
    assert_eq!(moved.tensors()[0].handle.size_in_used(), 4);
    assert_eq!(values(&moved.finish(client()).unwrap()), [5.0]);
}

#[test]
fn a_state_cannot_be_given_more_elements_than_it_can_count() {
    let x = list(&[1.0f32, 2.0]);
    let too_many = |outcome: Result<(), Error>| {
        assert!(matches!(outcome, Err(Error::IndexTooNarrow { .. } | Error::TooLarge { .. })))
    };
    let mean = reduce(Mean).index_type(U32).partial(client(), &x).unwrap();
    too_many(mean.with_tensors(mean.tensors(), 0..(1 << 32) + 2).map(drop));
    let top = reduce(TopK::largest(1)).index_type(U32).partial(client(), &x).unwrap();
    too_many(top.with_tensors(top.tensors(), 0..(1 << 32) + 2).map(drop));
}

#[test]
fn a_push_past_the_index_type_is_refused_and_the_stream_goes_on() {
    if !has(dtype::U8) {
        return;
    }
    let batch = |len, first: f32| list(&(0..len).map(|at| first + at as f32).collect::<Vec<_>>());
    let mut top = reduce(TopK::largest(1)).index_type(dtype::U8).stream();
    let mut position = reduce(MaxWithIndex).index_type(dtype::U8).stream();
    for (len, first, fits) in [(200, 0.0, true), (57, 900.0, false), (56, 500.0, true)] {
        let x = batch(len, first);
        for pushed in [top.push(client(), &x), position.push(client(), &x)] {
            let refused = Error::IndexTooNarrow { dtype: dtype::U8, greatest: 256 };
            assert_eq!(pushed, if fits { Ok(()) } else { Err(refused) });
        }
    }
    for (value, at) in [top.finish(client()).unwrap(), position.finish(client()).unwrap()] {
        assert_eq!((numbers(&value), numbers(&at)), (vec![555.0], vec![255.0]));
    }
}

#[test]
fn a_shard_of_nothing_but_nan_gives_its_first_index() {
    let later = reduce(ArgMax.skip_nan()).starting_at(5).index_type(U32);
    let x = list(&[f32::NAN; 3]);
    assert_eq!(numbers(&later.run(client(), &x).unwrap()), [5.0]);
    assert_eq!(numbers(&later.partial(client(), &x).unwrap().finish(client()).unwrap()), [5.0]);
}

#[test]
fn counts_and_indices_pass_two_to_the_32() {
    if !LANE.hardware.has_wide_indices() {
        let far = reduce(ArgMax).starting_at(1 << 31).partial(client(), &floats(&[1.0], &[1]));
        assert!(matches!(far, Err(Error::TooLarge { .. })));
        return;
    }
    let (x, peak) = (floats(&[1.0, 0.0, 3.0], &[3]), floats(&[0.0, 8.0], &[2]));
    let start = (1usize << 32) - 2;
    let index = |tensor: &TensorHandle| download::<u64>(client(), tensor).unwrap();
    let mut positions = reduce(ArgMax).starting_at(start).stream();
    let mut top = reduce(TopK::largest(3).indices()).starting_at(start).stream();
    for batch in [&x, &peak] {
        positions.push(client(), batch).unwrap();
        top.push(client(), batch).unwrap();
    }
    assert_eq!(index(&positions.finish(client()).unwrap()), [(1 << 32) + 2]);
    assert_eq!(index(&top.finish(client()).unwrap()), [(1 << 32) + 2, 1 << 32, (1 << 32) - 2]);

    // Merging a state with a copy of itself doubles it.
    let mut state = reduce((CountNonzero, Mean)).partial(client(), &x).unwrap();
    for _ in 0..32 {
        let copy = |tensor| reduce(Max).axes([]).run(client(), tensor).unwrap();
        let copies: Vec<_> = state.tensors().iter().map(copy).collect();
        state.merge(client(), &state.with_tensors(&copies, state.elements()).unwrap()).unwrap();
    }
    let (count, mean) = state.finish(client()).unwrap();
    assert_eq!(index(&count), [2 << 32]);
    assert_close(&values(&mean), &[4.0 / 3.0], 1e-6);
}

#[test]
fn all_reduce_is_refused_where_it_does_not_apply() {
    let x = floats(&[1.0], &[1]);
    let refused = reduce(Max).partial(client(), &x).unwrap().all_reduce(client(), &[], 1);
    assert!(matches!(refused, Err(Error::Unsupported { op: "max", .. })));
    if client().has_device_transport() {
        skip("an all-reduce needs two devices");
        return;
    }
    let refused = reduce(Sum).partial(client(), &x).unwrap().all_reduce(client(), &[], 1);
    assert!(matches!(refused, Err(Error::Unsupported { op: "sum", .. })));
}
