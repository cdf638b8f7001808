//! A split that finishes in one launch.

use cubefold_kernels::Strategy;
use cubefold_kernels::prelude::*;

use crate::{LANE, client, skip};

/// Each call has other data and reuses the scratch memory of earlier ones, so a cube that merged
/// too early, or a count that was left over, gives a wrong total.
#[test]
fn the_last_cube_sees_every_part_on_every_call() {
    if !LANE.hardware.cubes_hand_over {
        skip("cubes cannot hand over within a launch");
        return;
    }
    const LEN: u64 = 1 << 16;
    let numbers =
        upload(client(), &(0..2 * LEN as u32).collect::<Vec<_>>(), [2 * LEN as usize]).unwrap();
    let sum = LANE
        .adapt(reduce(Sum).axis(1).strategy(Strategy { split: Some(16), ..Strategy::default() }));
    let calls = (0..400u64).map(|call| {
        let (first, rows) = (4 * call, 64);
        let handle = numbers.handle.clone().offset_start(4 * first);
        let x = TensorHandle::new(
            handle,
            [rows, LEN as usize / rows],
            [LEN as usize / rows, 1],
            dtype::U32,
        );
        let plan = sum.plan(client(), &x).unwrap();
        assert!(plan.passes.len() == 1 && plan.passes[0].cube_count() > 1, "{plan}");
        (first, sum.run(client(), &x).unwrap())
    });
    for (first, totals) in calls.collect::<Vec<_>>() {
        let row = |row: u64| (first + 1024 * row..first + 1024 * (row + 1)).sum::<u64>();
        assert_eq!(
            download::<u64>(client(), &totals).unwrap(),
            (0..64).map(row).collect::<Vec<_>>()
        );
    }
}
