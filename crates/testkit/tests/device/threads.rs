//! Calls on one client take effect in the order that the program's joins and locks give them.

use std::sync::Mutex;

use cubecl::bytes::Bytes;
use cubecl::prelude::*;
use cubefold_testkit::ops::Args;
use cubefold_testkit::trial::Trial;

use crate::prelude::*;
use crate::{check, client, floats, list, values};

/// Long enough that a call is still queued, or running, when its thread ends.
const LEN: usize = 1 << 22;

fn on_a_worker<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

fn ones() -> TensorHandle {
    floats(&vec![1.0; LEN], &[LEN])
}

#[cube(launch)]
fn double_first(data: &mut [f32]) {
    data[0] *= 2.0;
}

/// A kernel of the caller's own.
fn double(tensor: &TensorHandle) {
    // SAFETY: the tensor has at least one element.
    let data = unsafe { BufferArg::from_raw_parts(tensor.handle.clone(), 1) };
    double_first::launch(client(), CubeCount::new_single(), CubeDim::new_single(), data);
}

#[test]
fn what_a_joined_worker_wrote_is_read() {
    let (x, out) = (ones(), list(&[7.0f32]));
    on_a_worker(|| reduce(Sum).run_into(client(), &x, &out).unwrap());
    assert_eq!(values(&out), [LEN as f32]);
    on_a_worker(|| reduce(Sum).accumulate_into(client(), &x, &out).unwrap());
    assert_eq!(on_a_worker(|| values(&out)), [2.0 * LEN as f32]);
    on_a_worker(|| reduce(TopK::largest(1).values()).run_into(client(), &x, &out).unwrap());
    assert_eq!(f32::from_bytes(&client().read_one(out.handle.clone()).unwrap())[0], 1.0);
}

#[test]
fn a_stream_and_a_state_pass_from_thread_to_thread() {
    let x = ones();
    let mut stream = reduce(Sum).stream();
    let mut state = reduce(Sum).partial(client(), &x).unwrap();
    stream.push(client(), &x).unwrap();
    for _ in 0..3 {
        on_a_worker(|| stream.push(client(), &x).unwrap());
        on_a_worker(|| state.merge(client(), &reduce(Sum).partial(client(), &x).unwrap()).unwrap());
    }
    assert_eq!(values(&stream.finish(client()).unwrap()), [4.0 * LEN as f32]);
    assert_eq!(values(&state.finish(client()).unwrap()), [4.0 * LEN as f32]);
}

#[test]
fn an_input_may_be_overwritten_after_the_join() {
    let zeros = vec![0.0f32; LEN];
    let overwrites: [&dyn Fn(&TensorHandle); 3] = [
        &|x| client().write(&x.handle, Bytes::from_bytes_vec(f32::as_bytes(&zeros).to_vec())),
        &|x| reduce(Max).axes([]).run_into(client(), &list(&zeros), x).unwrap(),
        &double,
    ];
    for overwrite in overwrites {
        let x = ones();
        let total = on_a_worker(|| reduce(Sum).run(client(), &x).unwrap());
        overwrite(&x);
        values(&x);
        assert_eq!(values(&total), [LEN as f32]);
    }
}

#[test]
fn calls_keep_their_place_among_a_threads_own_kernels() {
    let (x, out) = (ones(), list(&[3.0f32]));
    let doubled = on_a_worker(|| {
        double(&out);
        reduce(Sum).accumulate_into(client(), &x, &out).unwrap();
        double(&out);
        reduce(Max).run(client(), &out).unwrap()
    });
    assert_eq!([values(&out), values(&doubled)], [[2.0 * (6.0 + LEN as f32)]; 2]);
}

#[test]
fn threads_take_turns_under_a_lock() {
    let (x, total) = (floats(&vec![1.0; 1 << 16], &[1 << 16]), Mutex::new(list(&[0.0f32])));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..25 {
                    reduce(Sum).accumulate_into(client(), &x, &total.lock().unwrap()).unwrap();
                }
            });
        }
    });
    assert_eq!(values(&total.lock().unwrap()), [100.0 * 65536.0]);
}

#[test]
fn eight_threads_share_a_client() {
    std::thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || {
                for round in 0..30 {
                    let (op, k) = [("sum", None), ("argmax", None), ("top_k", Some(20))][round % 3];
                    let (args, seed) = (Args { k, ..Args::default() }, 30 * thread + round as u32);
                    check(&Trial {
                        args,
                        seed,
                        ..Trial::dense(op, dtype::F32, &[3, 20_000], &[1])
                    });
                }
            });
        }
    });
}
