//! Generating trials: at random from a seed, and one for each path of the engine.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use cubefold_kernels::dtype::{self, F32, I32};
use cubefold_kernels::{
    Bounds, DrainPlan, Error, Family, Hardware, Merge, Reader, Sharing, Strategy as Forced,
};
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::coverage::Coverage;
use crate::ops::{self, Args};
use crate::trial::{Call, Data, Layout, Planned, Trial};

const MOST_ELEMENTS: usize = 80_000;

fn shape() -> impl Strategy<Value = Vec<usize>> {
    let len = prop_oneof![
        1 => Just(0usize),
        30 => 1usize..=9,
        20 => select(&[15usize, 16, 17, 31, 32, 33, 49, 64, 100][..]),
        12 => select(&[128usize, 255, 256, 1000, 1025, 4096, 4097, 9001, 20_000][..]),
    ];
    vec(len, 0..=5).prop_map(|mut shape| {
        let mut room = MOST_ELEMENTS;
        for len in &mut shape {
            *len = (*len).min(room);
            room /= (*len).max(1);
        }
        shape
    })
}

fn layout(least_factor: usize) -> impl Strategy<Value = Layout> {
    let padding = prop_oneof![3 => Just(0usize), 1 => 1usize..5];
    let factor = prop_oneof![5 => Just(1usize), 1 => least_factor..=2];
    let axes = prop_oneof![2 => Just(Vec::new()), 3 => vec((0u8..3, padding, factor), 5)];
    let offset = select(&[0usize, 0, 0, 1, 3, 4, 16, 67][..]);
    (axes, offset, 0usize..2).prop_map(|(axes, offset, slack)| Layout {
        axes,
        offset,
        slack,
        reversed: 0,
    })
}

prop_compose! {
    fn forced()(
        reader in weighted(0.4, select(&[Reader::Parallel, Reader::Perpendicular][..])),
        width in weighted(0.2, select(&[1usize, 2, 4][..])),
        tile in weighted(0.15, 1usize..6),
        sharing in weighted(0.5, select(&[Sharing::Unit, Sharing::Group(2), Sharing::Group(16), Sharing::Plane, Sharing::Cube][..])),
        units in weighted(0.2, select(&[1usize, 2, 64, 128][..])),
        split in weighted(0.4, select(&[1usize, 2, 3, 7, 40][..])),
        merge in prop_oneof![3 => Just(Merge::Scratch), 1 => Just(Merge::Atomic), 1 => Just(Merge::Ordered)],
        drain_plan in weighted(0.3, select(&[DrainPlan::SpillAll, DrainPlan::OneSlot][..])),
        bounds in weighted(0.3, select(&[Bounds::Branch, Bounds::Unchecked][..])),
        wide_addresses in prop::bool::weighted(0.1),
    ) -> Forced {
        Forced { reader, width, tile, sharing, units, split, merge, drain_plan, bounds, wide_addresses, ..Forced::default() }
    }
}

prop_compose! {
    fn trial(hardware: Hardware)(
        op in select(ops::FOLDS),
        dtype in select(dtype::ALL.into_iter().chain([F32; 6]).filter(|&it| hardware.types.contains(it)).collect::<Vec<_>>()),
        shape in shape(),
        picks in vec((any::<bool>(), any::<bool>()), 5),
        drop_axes in prop::bool::weighted(0.2),
        layout in layout(0),
        args in (select(&[0.0, 1.0, 2.5][..]), prop::bool::weighted(0.15)).prop_map(|(correction, skip_nan)| Args { correction: Some(correction), skip_nan, ..Args::default() }),
        (data, seed) in (select(&[Data::Spread, Data::Ties, Data::Awkward, Data::Extreme][..]), any::<u32>()),
        call in prop_oneof![1 => Just(Call::Run), 2 => layout(1).prop_map(Call::Into), 1 => layout(1).prop_map(Call::Onto)],
        strategy in prop_oneof![Just(Forced::default()), forced()],
    ) -> Trial {
        let rank = shape.len() as isize;
        let picked = (0..rank).zip(picks).filter(|(_, (reduced, _))| *reduced);
        let axes = picked.map(|(axis, (_, from_end))| if from_end { axis - rank } else { axis }).collect();
        let batch_invariant = seed % 8 == 1;
        Trial { args, axes, drop_axes, batch_invariant, layout, data, seed, call, strategy, ..Trial::dense(op, dtype, &shape, &[]) }
    }
}

/// What random trials are about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Topic {
    Folds,
    Selections,
    Segments,
    Streams,
    /// Any of those, on `bool` or an 8-bit float.
    Compact,
    Scans,
    /// Folds and scans of an op that is not commutative.
    Ordered,
}

/// Rows that are hard on a selection, and ordinary ones.
pub const ROWS: [Data; 8] = [
    Data::Spread,
    Data::Ties,
    Data::Awkward,
    Data::Ascending,
    Data::Descending,
    Data::Constant,
    Data::Narrow,
    Data::Masked,
];

/// `trial` along its longest axis, or some other one. Gives that axis's length too.
fn along_one_axis(mut trial: Trial) -> (Trial, usize) {
    if trial.shape.is_empty() {
        trial.shape.push(trial.seed as usize % 5000);
    }
    let longest = (0..trial.shape.len()).max_by_key(|&axis| trial.shape[axis]).unwrap_or(0);
    let axis = if trial.seed.is_multiple_of(3) {
        trial.seed as usize / 3 % trial.shape.len()
    } else {
        longest
    };
    let len = trial.shape[axis];
    (Trial { axes: vec![axis as isize], ..trial }, len)
}

prop_compose! {
    fn selection(hardware: Hardware)(
        (trial, len) in trial(hardware).prop_map(along_one_axis),
        op in select(&["top_k", "top_k", "top_k", "kth", "median"][..]),
        (k, largest) in (prop_oneof![0usize..=17, 17usize..600, 600usize..30_000], any::<bool>()),
        data in select(&ROWS[..]),
        family in weighted(0.5, select(&[Family::Insertion, Family::Bisection, Family::Radix][..])),
        chunk in weighted(0.3, select(&[1usize, 16, 64][..])),
    ) -> Trial {
        let k = if k > len && k % 4 > 0 { k % (len + 1) } else { k.min(len) };
        let k = (op != "median").then_some(k.max(usize::from(op == "kth")) as i64);
        let Forced { split, wide_addresses, .. } = trial.strategy;
        let strategy = Forced { family, chunk, split, wide_addresses, ..Forced::default() };
        let args = Args { k, largest: Some(largest), ..Args::default() };
        Trial { op, args, data, strategy, ..trial }
    }
}

prop_compose! {
    fn segmented(hardware: Hardware)(
        (trial, len) in trial(hardware).prop_map(along_one_axis),
        lengths in vec(prop_oneof![8 => 0usize..20, 3 => 20usize..300, 1 => 300usize..20_000], 0..60),
        start in select(&[0usize, 0, 5][..]),
    ) -> Trial {
        let cells = trial.shape.iter().product::<usize>() / len.max(1);
        let ends = lengths.into_iter().take(1 + MOST_ELEMENTS / cells.max(1)).scan(start, |end, length| {
            *end += length;
            Some(*end)
        });
        let offsets = [start].into_iter().chain(ends).map(|offset| offset.min(len) as i64).collect();
        let strategy = Forced { split: None, ..trial.strategy };
        Trial { offsets: Some(offsets), strategy, batch_invariant: false, ..trial }
    }
}

prop_compose! {
    fn streamed(hardware: Hardware)(
        trial in prop_oneof![3 => trial(hardware), 1 => selection(hardware)],
        shares in vec(any::<u8>(), 0..6),
    ) -> Trial {
        let (op, k) = if trial.op == "median" { ("top_k", Some(0)) } else { (trial.op, trial.args.k) };
        let args = Args { k, ..trial.args };
        Trial { op, args, call: Call::Stream(shares), strategy: Forced::default(), ..trial }
    }
}

prop_compose! {
    fn compact(hardware: Hardware)(
        trial in prop_oneof![3 => trial(hardware), 2 => selection(hardware), 1 => segmented(hardware), 1 => streamed(hardware)],
        dtype in select(&dtype::COMPACT[..]),
    ) -> Trial {
        Trial { dtype, ..trial }
    }
}

prop_compose! {
    fn scanned(hardware: Hardware)(
        trial in prop_oneof![4 => trial(hardware), 2 => segmented(hardware), 1 => streamed(hardware)],
        (exclusive, reverse) in any::<(bool, bool)>(),
    ) -> Trial {
        let mut trial = if trial.offsets.is_some() { trial } else { along_one_axis(trial).0 };
        trial.op = if ops::FOLDS.contains(&trial.op) { trial.op } else { "sum" };
        // An open stream knows neither its far end nor its length.
        let free = !(matches!(trial.call, Call::Stream(_)) && ops::gives_index(trial.op));
        let (exclusive, reverse) = (exclusive && free, reverse && free);
        let args = Args { scan: true, exclusive, reverse, k: None, largest: None, ..trial.args };
        let call = if let Call::Onto(layout) = trial.call { Call::Into(layout) } else { trial.call };
        Trial { args, call, batch_invariant: false, ..trial }
    }
}

prop_compose! {
    fn ordered(hardware: Hardware)(
        trial in prop_oneof![4 => scanned(hardware), 3 => trial(hardware), 1 => segmented(hardware), 1 => streamed(hardware)],
    ) -> Trial {
        let args = Args { k: None, largest: None, ..trial.args };
        Trial { op: "matrix_product", args, dtype: dtype::U32, data: Data::Spread, ..trial }
    }
}

/// Plans `trial`, giving up one wish after another where it is rightly refused. `None` if the
/// request itself is one that the library refuses.
fn settle(trial: &mut Trial, hardware: &Hardware) -> Result<Option<Planned>> {
    let mut relaxations = <[fn(&mut Forced); 8]>::into_iter([
        |it| it.chunk = None,
        |it| it.family = it.family.map(|_| Family::Radix),
        |it| it.drain_plan = None,
        |it| it.bounds = it.bounds.filter(|&bounds| bounds != Bounds::Unchecked),
        |it| it.merge = Merge::Scratch,
        |it| *it = Forced { sharing: None, units: None, wide_addresses: false, ..*it },
        |it| it.width = None,
        |it| it.reader = None,
    ]);
    loop {
        match (trial.plan(hardware), &trial.call) {
            (Ok(planned), _) => return Ok(Some(planned)),
            (Err(Error::NotResumable { .. }), Call::Onto(layout)) => {
                trial.call = Call::Into(layout.clone())
            }
            (Err(error @ (Error::Strategy { .. } | Error::WriteMode(_))), _) => {
                relaxations.next().context(error)?(&mut trial.strategy);
            }
            (Err(Error::EmptyAxis { .. } | Error::FloatOnly { .. }), _) => return Ok(None),
            (Err(error), _) => return Err(error.into()),
        }
    }
}

/// Hands `count` seeded random trials to `check`, and shrinks the first that fails.
pub fn random(
    topic: Topic,
    hardware: &Hardware,
    count: u32,
    seed: u64,
    check: impl Fn(&Trial, &Planned) -> Result<()>,
) -> Result<()> {
    let config = Config {
        cases: count,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    };
    let checked = Cell::new(0);
    let trials = match topic {
        Topic::Folds => trial(*hardware).boxed(),
        Topic::Selections => selection(*hardware).boxed(),
        Topic::Segments => segmented(*hardware).boxed(),
        Topic::Streams => streamed(*hardware).boxed(),
        Topic::Compact => compact(*hardware).boxed(),
        Topic::Scans => scanned(*hardware).boxed(),
        Topic::Ordered => ordered(*hardware).boxed(),
    };
    let outcome = TestRunner::new(config).run(&trials, |mut trial| {
        let outcome = settle(&mut trial, hardware).and_then(|planned| {
            let Some(planned) = planned else { return Ok(()) };
            checked.set(checked.get() + 1);
            check(&trial, &planned)
        });
        outcome.map_err(|error| TestCaseError::fail(format!("{error:#}")))
    });
    outcome.map_err(|error| anyhow::anyhow!("seed {seed}: {error}"))?;
    ensure!(
        2 * checked.get() >= count,
        "only {} of {count} trials could be planned",
        checked.get()
    );
    Ok(())
}

/// Hands `check` trials that take every path that `hardware` has, and fails if one was not taken.
pub fn every_path(
    hardware: &Hardware,
    check: impl Fn(&Trial, &Planned) -> Result<()>,
) -> Result<()> {
    let base = Forced::default();
    let sharing = |sharing| Forced { sharing: Some(sharing), ..base };
    let split = |merge| Forced { split: Some(3), merge, ..base };
    let strategies = [
        base,
        sharing(Sharing::Unit),
        sharing(Sharing::Group(2)),
        sharing(Sharing::Plane),
        sharing(Sharing::Cube),
        Forced {
            drain_plan: Some(DrainPlan::OneSlot),
            ..sharing(Sharing::Group(4 * hardware.planes.size))
        },
        Forced { bounds: Some(Bounds::Branch), ..base },
        split(Merge::Scratch),
        split(Merge::Ordered),
        split(Merge::Atomic),
    ];
    let onto = Call::Onto(Layout { axes: vec![(0, 1, 1); 2], offset: 1, slack: 1, reversed: 0 });
    let sum_type = if hardware.atomic_types.contains(F32) { F32 } else { I32 };
    let mut trials = Vec::new();
    for (shape, axis) in [([5, 1301], 1), ([301, 37], 0)] {
        for strategy in strategies {
            trials.push(Trial {
                strategy,
                call: onto.clone(),
                ..Trial::dense("sum", sum_type, &shape, &[axis])
            });
            trials.push(Trial {
                strategy,
                data: Data::Ties,
                ..Trial::dense("max_with_index", F32, &shape, &[axis])
            });
        }
    }
    for op in ["mean", "min_with_index"] {
        trials.push(Trial::dense(op, F32, &[67, 4099], &[1]));
        trials.push(Trial::dense(op, F32, &[2, 700, 5, 7], &[1, 3]));
        trials.push(Trial::dense(op, F32, &[3001, 99], &[0]));
        trials.push(Trial::dense(op, F32, &[11_003, 3], &[1]));
        trials.push(Trial::dense(op, F32, &[2, 70_001, 3], &[1]));
        trials.push(Trial {
            strategy: Forced { bounds: Some(Bounds::Unchecked), ..base },
            ..Trial::dense(op, F32, &[9, 320], &[1])
        });
    }

    let mut coverage = Coverage::default();
    for trial in trials {
        match trial.plan(hardware) {
            Ok(planned) => {
                check(&trial, &planned).with_context(|| format!("{trial:?}"))?;
                coverage.record(&planned.plan);
            }
            Err(Error::Strategy { .. }) => {}
            Err(error) => return Err(error).with_context(|| format!("{trial:?}")),
        }
    }
    let missing = coverage.missing(hardware);
    ensure!(missing.is_empty(), "no trial took these paths: {missing:?}");
    Ok(())
}
