//! Tests on the device that `CUBEFOLD_BACKEND` names. They share one program, because linking the
//! runtimes is slow.

mod accuracy;
mod api;
mod back_ends;
mod fusion;
mod hard_use;
mod inline;
mod invariance;
mod optional;
mod partial;
mod plans;
mod segments;
mod selection;
mod tile;
mod user_ops;

use std::sync::LazyLock;

use cubefold_kernels::prelude::*;
use cubefold_testkit::lane::Lane;

static LANE: LazyLock<Lane> = LazyLock::new(Lane::from_env);

fn client() -> &'static Client {
    &LANE.client
}

fn floats(data: &[f32], shape: &[usize]) -> TensorHandle {
    upload(client(), data, shape).unwrap()
}

fn values(tensor: &TensorHandle) -> Vec<f32> {
    download(client(), tensor).unwrap()
}

#[track_caller]
fn check(trial: &cubefold_testkit::trial::Trial) {
    let planned = trial.plan(&LANE.hardware).unwrap();
    let (op, shape, args, data) = (trial.op, &trial.shape, trial.args, trial.data);
    trial
        .check(&LANE, &planned)
        .unwrap_or_else(|error| panic!("{op} {shape:?} {args:?} {data:?}: {error:#}"));
}

/// Whether the device has `dtype`. If not, says that the caller is skipped.
#[track_caller]
fn has(dtype: cubecl::ir::ElemType) -> bool {
    LANE.hardware.types.contains(dtype) || skip(&format!("the device lacks {dtype}"))
}

#[track_caller]
fn skip(reason: &str) -> bool {
    // Written directly, since the test runner hides what a passing test prints.
    let line = format!("SKIP {}: {reason}\n", std::panic::Location::caller());
    std::io::Write::write_all(&mut std::io::stdout(), line.as_bytes()).unwrap();
    false
}

#[track_caller]
fn assert_close(got: &[f32], want: &[f64], tolerance: f64) {
    assert_eq!(got.len(), want.len());
    for (at, (&got, &want)) in got.iter().zip(want).enumerate() {
        assert!(
            (f64::from(got) - want).abs() <= tolerance * want.abs(),
            "[{at}] is {got}, expected {want}"
        );
    }
}

/// Numbers from 1 to 2 that look random.
fn noise(len: usize, seed: u32) -> Vec<f32> {
    (0..len).map(|at| 1.0 + cubefold_testkit::case::hash(at, seed) as f32 / 2f32.powi(32)).collect()
}
