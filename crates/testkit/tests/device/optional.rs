//! What the `autotune` and `ndarray` features add.

use cubefold_kernels::prelude::*;

use crate::{assert_close, client, floats, noise, values};

#[test]
fn a_tuned_reduction_is_right_and_its_choice_is_kept() {
    let data = noise(3 * 5000, 1);
    let x = floats(&data, &[3, 5000]);
    let tuned = || reduce(Sum).axis(1).autotune(client(), &x).unwrap();
    let sums: Vec<f64> =
        data.chunks(5000).map(|row| row.iter().copied().map(f64::from).sum()).collect();
    assert_close(&values(&tuned().run(client(), &x).unwrap()), &sums, 2e-6);
    let plan = || tuned().plan(client(), &x).unwrap().to_string();
    assert_eq!(plan(), plan());
    assert!(reduce(Sum).axis(2).autotune(client(), &x).is_err());
    assert!(reduce(Sum).batch_invariant().autotune(client(), &x).is_err());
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
