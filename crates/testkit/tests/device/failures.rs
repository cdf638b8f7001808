//! A failure of the device reaches every result that depends on it, and the client goes on.

use cubefold_kernels::Strategy;
use cubefold_testkit::tensor::HostTensor;

use crate::prelude::*;
use crate::probe::{Probe, ProbedSum};
use crate::{assert_close, client, floats, list, values};

/// Makes kernels fail to compile where they finish or read tiles of 5, as `FINISH` says.
/// The check of an op before its first call tries neither.
struct Brittle<const FINISH: bool>;

/// Set while the first kernel that finishes is still to fail.
static ARMED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);

impl<const FINISH: bool> Probe for Brittle<FINISH> {
    const NAME: &str = "brittle";

    fn at_tile(len: usize) -> bool {
        !FINISH && len == 5
    }

    fn at_finish() -> bool {
        FINISH && ARMED.swap(false, std::sync::atomic::Ordering::Relaxed)
    }
}

fn broken() -> cubefold_kernels::Reduction<ProbedSum<Brittle<false>>> {
    reduce(ProbedSum(Brittle)).strategy(Strategy { tile: Some(5), ..Strategy::default() })
}

#[track_caller]
fn assert_failed(tensor: &TensorHandle) {
    let read = download::<f32>(client(), tensor);
    let failed = matches!(&read, Err(Error::Device { reason }) if reason.contains("on purpose"));
    assert!(failed, "{read:?}");
    // The tests' own way of reading must see it too.
    assert!(HostTensor::download(client(), tensor).is_err());
}

#[test]
fn a_kernel_that_cannot_compile_is_an_error_and_the_client_goes_on() {
    let (x, stale) = (list(&[1.0f32, 2.0]), list(&[7.0f32]));
    assert_failed(&broken().run(client(), &x).unwrap());
    broken().run_into(client(), &x, &stale).unwrap();
    assert_failed(&stale);
    // Writing all of it again repairs it.
    reduce(Sum).run_into(client(), &x, &stale).unwrap();
    assert_eq!(values(&stale), [3.0]);
}

#[test]
fn a_later_pass_does_not_hide_the_failure_of_the_first() {
    let len = 1 << 20;
    let x = floats(&vec![1.0; len], &[len]);
    let segments = Segments::from_host(client(), &[0, 3, len]).unwrap();
    let sums = reduce(ProbedSum(Brittle::<true>)).segments(&segments);
    assert!(sums.plan(client(), &x).unwrap().passes.len() >= 3);
    ARMED.store(true, std::sync::atomic::Ordering::Relaxed);
    assert_failed(&sums.run(client(), &x).unwrap());
}

#[test]
fn a_later_batch_of_a_list_does_not_hide_the_failure_of_a_tensor() {
    let x = list(&[1.0f32, 2.0]);
    let (failed, norm) = (broken().run(client(), &x).unwrap(), reduce(L2Norm).together());
    let all: Vec<_> = [&failed].into_iter().chain([&x; 45]).collect();
    assert_failed(&norm.run(client(), &all).unwrap());
    assert_close(&values(&norm.run(client(), &all[1..]).unwrap()), &[15.0], 1e-6);
}

#[test]
fn writing_a_part_of_a_buffer_does_not_hide_the_failure_of_the_rest() {
    let (x, whole) = (floats(&[1.0; 8], &[4, 2]), floats(&[7.0; 4], &[4, 1]));
    broken().axis(1).run_into(client(), &x, &whole).unwrap();
    let every_other = TensorHandle::new(whole.handle.clone(), [2], [2], dtype::F32);
    reduce(Sum).axis(0).drop_axes().run_into(client(), &x, &every_other).unwrap();
    assert_failed(&whole);
}

#[test]
fn a_failed_allocation_is_an_error_and_the_client_goes_on() {
    let lost = TensorHandle::new_contiguous([4], client().empty(1 << 46), dtype::F32);
    let total =
        reduce(Sum).run(client(), &lost).and_then(|output| download::<f32>(client(), &output));
    assert!(matches!(total, Err(Error::Device { .. } | Error::TooLarge { .. })), "{total:?}");
    assert_eq!(values(&reduce(Sum).run(client(), &list(&[1.0f32, 2.0])).unwrap()), [3.0]);
}
