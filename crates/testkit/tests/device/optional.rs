//! What the `autotune` and `ndarray` features add.

use std::collections::BTreeSet;
use std::sync::Mutex;

use cubefold_kernels::Strategy;

use crate::prelude::*;
use crate::probe::{Probe, ProbedSum};
use crate::{assert_close, client, floats, noise, values};

#[test]
fn a_tuned_reduction_is_right_and_its_choice_is_kept() {
    let data = noise(3 * 5000, 1);
    let x = floats(&data, &[3, 5000]);
    // Tuning must replace this strategy, which cannot run.
    let unfit = Strategy { width: Some(3), ..Strategy::default() };
    let tuned = || reduce(Sum).axis(1).strategy(unfit).autotune(client(), &x).unwrap();
    let sums: Vec<f64> =
        data.chunks(5000).map(|row| row.iter().copied().map(f64::from).sum()).collect();
    assert_close(&values(&tuned().run(client(), &x).unwrap()), &sums, 2e-6);
    let plan = || tuned().plan(client(), &x).unwrap().to_string();
    assert_eq!(plan(), plan());
    let outcome = reduce(Sum).axis(2).autotune(client(), &x);
    assert!(matches!(outcome, Err(Error::AxisOutOfRange { .. })));
    let outcome = reduce(Sum).batch_invariant().autotune(client(), &x);
    assert!(matches!(outcome, Err(Error::Unsupported { .. })));
}

/// The numbers of items in the tiles that [`Spy`] was compiled for.
static TILES: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// Notes the tiles of a sum. No other test uses it, so no kernel of it is compiled yet.
#[derive(Clone, Debug)]
struct Spy;

impl Probe for Spy {
    const NAME: &str = "spy";

    fn at_tile(len: usize) -> bool {
        TILES.lock().unwrap().insert(len);
        false
    }
}

#[test]
fn tuning_tries_other_plans_than_the_default() {
    let x = floats(&noise(3 * 5000, 1), &[3, 5000]);
    values(&reduce(ProbedSum(Spy)).axis(1).run(client(), &x).unwrap());
    assert!(!TILES.lock().unwrap().contains(&2), "the default plan has tiles of 2");
    drop(reduce(ProbedSum(Spy)).axis(1).autotune(client(), &x).unwrap());
    assert!(TILES.lock().unwrap().contains(&2), "no plan with tiles of 2 was tried");
}

#[test]
fn an_array_view_goes_there_and_back_whatever_its_strides() {
    let array = ndarray::arr2(&[[1.0f32, 2.0, 3.0], [40.0, 50.0, 60.0]]);
    let mut view = array.t();
    view.invert_axis(ndarray::Axis(0));
    let sums = reduce(Sum).axis(1).run(client(), &upload_array(client(), view).unwrap()).unwrap();
    assert_eq!(
        download_array::<f32>(client(), &sums).unwrap(),
        ndarray::arr2(&[[63.0], [52.0], [41.0]]).into_dyn()
    );
}
