//! Tests on the device that `CUBEFOLD_BACKEND` names. They share one program, because linking the
//! runtimes is slow.

mod accuracy;
mod api;
mod authoring;
mod back_ends;
mod compact;
mod composition;
mod failures;
mod fusion;
mod hard_use;
mod inline;
mod invariance;
mod lists;
mod maps;
mod mistakes;
mod optional;
mod partial;
mod plans;
mod probe;
mod range;
mod released;
mod rowwise;
mod scans;
mod segments;
mod selection;
mod threads;
mod tile;
mod user_ops;
mod views;

use std::sync::LazyLock;

use cubefold_testkit::lane::Lane;
use prelude::*;

/// The library's prelude, with builders that plan for this lane.
mod prelude {
    use cubefold_kernels::adapt::Elementwise;
    use cubefold_kernels::op::{Map, Reducer};
    use cubefold_kernels::ops::rowwise::{CrossEntropy, Norm, Softmax};
    pub use cubefold_kernels::prelude::*;
    use cubefold_kernels::{Reduction, Rowwise, Scan};

    pub fn reduce<F: Reducer>(op: F) -> Reduction<F> {
        crate::LANE.adapt(cubefold_kernels::reduce(op))
    }

    pub fn scan<F: Op>(op: F) -> Scan<F> {
        crate::LANE.adapt_scan(cubefold_kernels::scan(op))
    }

    macro_rules! row_ops {
        ($($name:ident $(<$map:ident>)? ($($argument:ident: $type:ty)?) -> $op:ty;)*) => {$(
            pub fn $name $(<$map: Map>)? ($($argument: $type)?) -> Rowwise<'static, $op> {
                crate::LANE.adapt_rows(cubefold_kernels::$name($($argument)?))
            }
        )*};
    }

    row_ops! {
        softmax() -> Softmax;
        cross_entropy() -> CrossEntropy;
        layer_norm(epsilon: f64) -> Norm<true>;
        rms_norm(epsilon: f64) -> Norm<false>;
        elementwise<M>(map: M) -> Elementwise<M>;
    }
}

#[test]
fn no_test_goes_round_the_lanes_plans() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/device");
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| !file.ends_with("main.rs")) {
        let text = std::fs::read_to_string(&file).unwrap();
        let direct =
            ["cubefold_kernels::prelude", "cubefold_kernels::reduce", "cubefold_kernels::scan"];
        assert!(!direct.iter().any(|it| text.contains(it)), "{file:?} must use `crate::prelude`");
    }
}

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

/// The elements of a tensor of any type.
fn numbers(tensor: &TensorHandle) -> Vec<f64> {
    let host = cubefold_testkit::tensor::HostTensor::download(client(), tensor).unwrap();
    host.elements().map(|element| element.float()).collect()
}

/// A tensor of one axis.
fn list<T: cubecl::prelude::Scalar + bytemuck::NoUninit>(data: &[T]) -> TensorHandle {
    upload(client(), data, [data.len()]).unwrap()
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
