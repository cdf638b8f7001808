//! The pure choices, over every input.

use cubefold_tile::*;

fn splits() -> impl Iterator<Item = SplitShare> {
    (0..4).map(|bits| SplitShare { planes: bits & 1 != 0, cubes: bits & 2 != 0 })
}

const MODES: [WriteMode; 3] = [WriteMode::Replace, WriteMode::Accumulate, WriteMode::Exclusive];

#[test]
fn only_atomic_sums_cross_cubes() {
    let monoids =
        [None, Some(Monoid::Sum), Some(Monoid::Product), Some(Monoid::Max), Some(Monoid::Min)];
    for (split, monoid) in splits().flat_map(|split| monoids.map(|monoid| (split, monoid))) {
        let plain = if split.cubes { Err(WriteModeError::SplitAcrossCubes) } else { Ok(()) };
        let atomic =
            if monoid == Some(Monoid::Sum) { Ok(()) } else { Err(WriteModeError::NotASum) };
        assert_eq!(MODES.map(|mode| mode.admits(split, monoid)), [plain, atomic, plain]);
    }
}

#[test]
fn the_old_value_enters_exactly_once() {
    let shares = [
        (UnitShare::Own, 1),
        (UnitShare::Plane, 32),
        (UnitShare::Group(0b110), 4),
        (UnitShare::Repeated, 8),
    ];
    for (split, mode) in splits().flat_map(|split| MODES.map(|mode| (split, mode))) {
        for (share, lanes) in shares {
            assert_eq!(CellRead::choose(InitFrom::Identity, mode, share, split), CellRead::Never);
            let seeds = lanes * (1 + usize::from(split.planes)) * (1 + usize::from(split.cubes));
            let reads = match CellRead::choose(InitFrom::Cell, mode, share, split) {
                CellRead::Never => 0,
                CellRead::AtSeed => seeds,
                CellRead::AtCommit => 1,
            };
            assert_eq!(
                reads + usize::from(mode != WriteMode::Replace),
                1,
                "{mode:?} {share:?} {split:?}"
            );
        }
    }
}

#[test]
fn a_drain_merges_the_members_in_a_plane_and_elects_one_writer_per_team() {
    let powers = |most: usize| (0..=most.ilog2()).map(|bit| 1usize << bit);
    let units = 128;
    for (size, exact) in powers(64).flat_map(|size| [(size, false), (size, size > 1)]) {
        let planes = Planes { size, exact };
        for team in powers(units)
            .flat_map(|size| powers(units / size).map(move |stride| Team { size, stride }))
        {
            let layout = CubeLayout::new(units, team, planes, 4, usize::MAX);
            let mask = layout.plane_drain().merge_mask(planes) as usize;
            for (a, b) in (0..units).flat_map(|a| (0..a).map(move |b| (a, b))) {
                let together = team_of(a, team) == team_of(b, team) && a / size == b / size;
                assert_eq!((a ^ b) & !mask == 0, together, "{layout:?}: units {a} and {b}");
            }
            assert!(exact || layout.plane_drain() != Drain::Plane);

            let sum =
                Combiner::Monoid(Monoid::Sum, <f32 as cubecl::prelude::Scalar>::elem_type_native());
            let how = Accumulation::new(sum, layout, false, WriteMode::Replace, InitFrom::Identity)
                .unwrap();
            let writers =
                (0..units).filter(|&unit| drain_elects(unit, how.final_drain(), team, planes));
            assert!(writers.map(|unit| team_of(unit, team)).eq(0..layout.teams()), "{layout:?}");
        }
    }
}

#[test]
fn the_drain_plan_follows_the_room() {
    let planes = Planes { size: 32, exact: true };
    let plan =
        |size, budget| CubeLayout::new(256, Team { size, stride: 1 }, planes, 16, budget).plan;
    assert_eq!(
        [plan(32, 0), plan(256, 128), plan(256, 127)],
        [DrainPlan::Direct, DrainPlan::SpillAll, DrainPlan::OneSlot]
    );
}

#[test]
fn integers_wrap_at_their_own_width() {
    for (a, b) in (i8::MIN..=i8::MAX).flat_map(|a| (i8::MIN..=i8::MAX).map(move |b| (a, b))) {
        assert_eq!(
            [int::add(a, b), int::sub(a, b), int::mul(a, b)],
            [a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b)]
        );
        assert!(
            b == 0 || [int::div(a, b), int::rem(a, b)] == [a.wrapping_div(b), a.wrapping_rem(b)]
        );
        assert_eq!(int::sub(a as u8, b as u8), (a as u8).wrapping_sub(b as u8));
    }
    assert_eq!(int::mul(u64::MAX, u64::MAX), 1);
}
