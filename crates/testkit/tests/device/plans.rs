//! Every path, and seeded random calls, against the reference.

use cubefold_testkit::trials;

use crate::LANE;

#[test]
fn every_strategy_drain_and_write_mode_runs_and_is_right() {
    trials::every_path(&LANE.hardware, |trial, planned| trial.check(&LANE, planned)).unwrap();
}

#[test]
fn random_calls_are_right() {
    // Lanes that differ in their planes draw different calls.
    let seed = LANE.hardware.planes.size as u64;
    trials::random(&LANE.hardware, 200, seed, |trial, planned| trial.check(&LANE, planned))
        .unwrap();
}
