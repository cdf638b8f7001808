//! The names and the examples of the manual of 0.1.0, written as it wrote them.

use cubefold_kernels::op::prelude::*;
use cubefold_kernels::{Family, Merge, Partial, Strategy, check_laws, hardware};
use cubefold_reduce::engine::Inline;
#[expect(unused_imports, reason = "the paths must resolve; `inline` and `tile` run them")]
use {
    cubefold_reduce::engine::{Sink, SinkExpand, Source, SourceExpand},
    cubefold_reduce::engine::{reduce_row, reduce_row_into},
    cubefold_tile::{AccumulateView, Accumulation, Bounds, Combiner, CubeLayout, InitFrom},
    cubefold_tile::{MaskedView, Planes, SliceCells, Team, WriteMode, member_of, monoid, team_of},
};

use crate::prelude::*;
use crate::{assert_close, client, floats, list, numbers, values};

struct Hinge {
    margin: f64,
}

#[cube]
impl Map for Hinge {
    const INPUTS: usize = 2;
    const FLOAT: bool = true;
    const PARAMS: fn(&Self) -> Vec<f64> = |hinge| vec![hinge.margin];

    fn apply(item: &Item) -> Lanes {
        max(param(0usize) - item.input(0usize) * item.input(1usize), number(0.0))
    }
}

struct PNorm {
    p: f64,
}

impl Op for PNorm {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float_only("p_norm", types)?.params([self.p]))
    }
}

#[cube]
impl MonoidFold for PNorm {
    const MONOID: Monoid = Monoid::Sum;

    fn map(item: &Item) -> Lanes {
        item.value().abs().powf(param(0usize))
    }

    fn conclude(total: Lanes, _count: Indices) -> Lanes {
        total.powf(number(1.0) / param(0usize))
    }
}

/// The mean position of the elements, weighted by them.
struct Centroid;

impl Op for Centroid {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float_only("centroid", types)?.slots([types.float(); 2]).needs_positions())
    }
}

#[cube]
impl Fold for Centroid {
    fn identity() -> State {
        State::of(number(0.0)).and(number(0.0))
    }

    fn lift(item: &Item) -> State {
        State::of(item.value()).and(item.value() * Lanes::cast_from(item.index))
    }

    fn combine(a: &State, b: &State) -> State {
        State::of(a.value(0usize) + b.value(0usize)).and(a.value(1usize) + b.value(1usize))
    }

    fn finish(state: &State, _count: Indices) -> State {
        let mass = state.value(0usize);
        let defined = order::is_nonzero::<Acc, Width>(mass);
        State::of(select_many(defined, state.value(1usize) / mass, order::nan::<Acc, Width>()))
    }
}

#[test]
fn ops_and_maps_of_ones_own_still_work() -> Result<()> {
    let (scores, labels) = (list(&[3.0f32, 0.5]), list(&[1.0f32, -1.0]));
    let loss = reduce(Sum.of(Hinge { margin: 1.0 })).run(client(), [&scores, &labels])?;
    assert_eq!(values(&loss), [1.5]);
    let x = list(&[3.0f32, -4.0, 5.0]);
    check_laws(client(), &PNorm { p: 3.0 }, &x)?;
    let (norm, centroid) = reduce((PNorm { p: 3.0 }, Centroid)).run(client(), &x)?;
    assert_close(&[values(&norm)[0], values(&centroid)[0]], &[6.0, 1.5], 1e-5);
    Inline::new(&PNorm { p: 3.0 }, dtype::F32, &hardware(client()), 1, 1).map(drop)
}

#[test]
fn every_op_and_map_still_plans() -> Result<()> {
    let x = floats(&[1.0; 6], &[2, 3]);
    macro_rules! plan {
        ($inputs:expr => $($op:expr),*) => { $(reduce($op).axis(-1).plan(client(), $inputs)?;)* };
    }
    plan!(&x => Sum, Prod, Mean, Min, Max, MaxAbs, MinMax, ArgMin, ArgMax, MinWithIndex);
    plan!(&x => MaxWithIndex, Any, All, CountNonzero, L1Norm, L2Norm, SumSquares, LogSumExp);
    plan!(&x => Var::population(), Std::sample(), VarMean::with_correction(0.5), Sum.skip_nan());
    plan!(&x => TopK::largest(2).unsorted(), TopK::smallest(2).values(), TopK::largest(1).indices(), Median);
    plan!(&x => Kth(2), Sum.of(Scale(2.0)), Mean.then(Rsqrt { epsilon: 0.0 }));
    plan!(&x => MinMax.then(Ratio));
    plan!([&x, &x] => Dot, MeanSquaredError, WeightedMean, Sum.of(Product), Sum.of(Second));
    plan!([&x, &x] => Mean.of(SquaredDifference), Sum.of(Weighted));
    Ok(())
}

#[test]
fn every_call_still_works() -> Result<()> {
    let (client, x) = (client(), floats(&[1.0, 2.0, 3.0, 4.0], &[2, 2]));
    let rows = reduce(Sum).axes([1]).drop_axes().output_type(dtype::F32);
    let rows = rows.accumulator_type(dtype::F32).strategy(Strategy::default());
    let out = rows.clone().batch_invariant().run(client, &x)?;
    rows.run_into(client, &x, &out)?;
    rows.accumulate_into(client, &x, &out)?;
    assert_eq!(values(&out), [6.0, 14.0]);

    let argmax = || reduce(ArgMax).axis(0).index_type(dtype::U32);
    let mut first: Partial<One> = argmax().partial(client, &x)?.to_client(client, client)?;
    let later = argmax().starting_at(2).partial(client, &floats(&[9.0, 0.0], &[1, 2]))?;
    first.merge(client, &later)?;
    let first = first.with_tensors(first.tensors(), first.elements())?;
    assert_eq!(numbers(&first.finish(client)?), [2.0, 1.0]);

    let offsets = list(&[0u32, 1, 2]);
    for segments in [
        Segments::from_host(client, &[0, 1, 2])?,
        Segments::from_device(client, &offsets)?,
        Segments::unchecked(&offsets),
    ] {
        let sums = reduce(Sum).axis(0).segments(&segments).run(client, &x)?;
        assert_eq!(values(&sums), [1.0, 2.0, 3.0, 4.0]);
    }

    let forced = Strategy { family: None::<Family>, chunk: None, ..Strategy::default() };
    assert_eq!(forced, Strategy::default());
    assert_ne!(Merge::Atomic, Merge::Ordered);
    Ok(())
}
