//! Every path, and seeded random calls, against the reference.

use cubefold_testkit::trials::{self, Topic};

use crate::LANE;

#[test]
fn every_strategy_drain_and_write_mode_runs_and_is_right() {
    trials::every_path(&LANE.hardware, |trial, planned| trial.check(&LANE, planned)).unwrap();
}

fn random(topic: Topic, count: u32) {
    // Lanes that differ in their planes draw different calls.
    let seed = LANE.hardware.planes.size as u64;
    trials::random(topic, &LANE.hardware, count, seed, |trial, planned| {
        trial.check(&LANE, planned)
    })
    .unwrap();
}

#[test]
fn random_folds_are_right() {
    random(Topic::Folds, 200);
}

#[test]
fn random_selections_are_right() {
    random(Topic::Selections, 80);
}

#[test]
fn random_segments_are_right() {
    random(Topic::Segments, 80);
}

#[test]
fn random_calls_on_bool_and_fp8_are_right() {
    random(Topic::Compact, 12);
}

#[test]
fn random_streams_are_right() {
    random(Topic::Streams, 40);
}

#[test]
fn random_scans_are_right() {
    random(Topic::Scans, 24);
}

#[test]
fn random_calls_keep_the_order_of_an_op_that_is_not_commutative() {
    random(Topic::Ordered, 24);
}
