//! A mistake in a user's op or map is an error from the call that names the fix, at any size.

use cubecl::prelude::KernelMetadata;
use cubefold_kernels::PassKernel;
use cubefold_kernels::op::Reducer;
use cubefold_kernels::op::prelude::*;

use crate::prelude::*;
use crate::{client, floats, list, values};

#[track_caller]
fn assert_refused<F: Reducer + Clone>(op: F, fix: &str) {
    for len in [0, 1, 100_000] {
        let x = floats(&vec![1.0; 2 * len], &[2, len]);
        let reduction = reduce(op.clone()).axis(1);
        let outcomes =
            [reduction.run(client(), &x).map(drop), reduction.partial(client(), &x).map(drop)];
        for outcome in outcomes {
            let text = outcome.expect_err("it ran").to_string();
            assert!(text.contains(fix), "{text}");
        }
    }
}

const SOUND: u8 = 0;
const NO_SLOTS: u8 = 1;
const NO_FINISH: u8 = 2;
const NO_PARAMS: u8 = 3;
const SHORT_LIFT: u8 = 4;
const WRONG_SLOT_TYPE: u8 = 5;
const MISSING_SLOT: u8 = 6;
const LONG_TILES_ONLY: u8 = 7;
const FLOAT_AS_INDEX: u8 = 8;
const SHUFFLES: u8 = 9;

/// `factor * sum(x) * sum(x^2)`, with a mistake built in.
#[derive(Clone)]
struct Sums<const MISTAKE: u8>;

impl<const MISTAKE: u8> Op for Sums<MISTAKE> {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let (signature, float) = (Signature::float("sums", types), types.float());
        let signature = if MISTAKE == NO_PARAMS { signature } else { signature.params([2.0]) };
        Ok(match MISTAKE {
            NO_SLOTS => signature,
            FLOAT_AS_INDEX => signature.slots([float; 2]).outputs([Output::Position]),
            _ => signature.slots([float; 2]),
        })
    }
}

#[cube]
impl<const MISTAKE: u8> Fold for Sums<MISTAKE> {
    fn identity() -> State {
        State::of(number(0.0)).and(number(0.0))
    }

    fn lift(item: &Item) -> State {
        let x = if comptime!(MISTAKE == SHUFFLES) { plane_sum(item.value()) } else { item.value() };
        if comptime!(MISTAKE == SHORT_LIFT) { State::of(x) } else { State::of(x).and(x * x) }
    }

    fn combine(a: &State, b: &State) -> State {
        let second = if comptime!(MISTAKE == WRONG_SLOT_TYPE) {
            Lanes::cast_from(b.get::<Index, Width>(1usize))
        } else {
            b.value(comptime!(if MISTAKE == MISSING_SLOT { 2usize } else { 1usize }))
        };
        State::of(a.value(0usize) + b.value(0usize)).and(a.value(1usize) + second)
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        let len = tile.len().comptime();
        let mut total = state.clone();
        #[unroll]
        for at in 0..comptime!(if MISTAKE == LONG_TILES_ONLY { len.max(2) } else { len }) {
            let next = Self::combine(&total, &Self::lift(tile.index(at)));
            total.assign(&next);
        }
        total
    }

    fn finish(state: &State, _count: Indices) -> State {
        if comptime!(MISTAKE == NO_FINISH) {
            state.clone()
        } else {
            State::of(param(0usize) * state.value(0usize) * state.value(1usize))
        }
    }
}

#[test]
fn each_mistake_in_an_op_names_its_fix() {
    assert_eq!(
        values(&reduce(Sums::<SOUND>).run(client(), &list(&[1.0f32, 2.0])).unwrap()),
        [30.0]
    );
    assert_refused(Sums::<NO_SLOTS>, "`Signature::slots`");
    assert_refused(Sums::<NO_FINISH>, "write `finish`");
    assert_refused(Sums::<NO_PARAMS>, "`Signature::params`");
    assert_refused(Sums::<SHORT_LIFT>, "from `lift`");
    assert_refused(Sums::<WRONG_SLOT_TYPE>, "reads slot 1 of a state of 2 as u");
    assert_refused(Sums::<MISSING_SLOT>, "reads slot 2 of a state of 2");
    assert_refused(Sums::<LONG_TILES_ONLY>, "tiles of 1 to 16 items");
    assert_refused(Sums::<FLOAT_AS_INDEX>, "`Signature::outputs`");
    assert_refused(Sums::<SHUFFLES>, "work lane by lane");
    assert_refused((Max, Sums::<NO_SLOTS>.skip_nan()), "`Signature::slots`");
}

/// It says that it returns two tensors, and has one.
#[derive(Clone)]
struct Miscounted;

impl Op for Miscounted {
    type Outputs = Two;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float("miscounted", types))
    }
}

#[cube]
impl MonoidFold for Miscounted {
    const MONOID: Monoid = Monoid::Sum;

    fn map(item: &Item) -> Lanes {
        item.value()
    }
}

#[test]
fn the_type_of_an_ops_results_must_match_its_outputs() {
    assert_refused(Miscounted, "`type Outputs`");
    assert_refused((Sum, Miscounted), "`type Outputs`");
}

#[derive(Clone)]
struct NoInputs;

#[cube]
impl Map for NoInputs {
    fn apply(item: &Item) -> Lanes {
        item.input(0usize) * item.input(1usize)
    }
}

#[derive(Clone)]
struct NoParams;

#[cube]
impl Map for NoParams {
    fn apply(item: &Item) -> Lanes {
        item.value() * param(0usize)
    }
}

#[derive(Clone)]
struct Branches;

#[cube]
impl Map for Branches {
    fn apply(item: &Item) -> Lanes {
        let x = item.value();
        if x > number(0.0) { x } else { number(0.0) }
    }
}

#[derive(Clone)]
struct Loops;

#[cube]
impl Map for Loops {
    fn apply(item: &Item) -> Lanes {
        let mut x = item.value();
        while x > number(1.0) {
            x -= number(1.0);
        }
        x
    }
}

#[derive(Clone)]
struct Unmarked;

impl Map for Unmarked {
    fn apply(item: &Item) -> Lanes {
        item.value()
    }
}

impl Op for Unmarked {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float("unmarked", types))
    }
}

impl MonoidFold for Unmarked {
    const MONOID: Monoid = Monoid::Sum;

    fn map(item: &Item) -> Lanes {
        item.value()
    }
}

#[test]
fn a_forgotten_attribute_is_named() {
    assert_refused(Unmarked, "write `#[op]`");
    assert_refused(Sum.of(Unmarked), "write `#[op]`");
}

#[test]
fn each_mistake_in_a_map_names_its_fix() {
    assert_refused(Sum.of(NoInputs), "`INPUTS`");
    assert_refused((Dot, Sum.of(NoInputs)), "`INPUTS`");
    assert_refused(MinMax.then(NoInputs), "`INPUTS`");
    assert_refused(Sum.of(NoParams), "`PARAMS`");
    assert_refused(Sum.then(NoParams), "`PARAMS`");
    assert_refused(Sum.of(Branches), "select_many");
    assert_refused(Max.then(Branches), "select_many");
    assert_refused(Sum.of(Loops), "select_many");
}

/// The root of a sum, whose signature claims that its output is its total.
struct RootOfSum;

impl Op for RootOfSum {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::total("root_of_sum", types))
    }
}

#[cube]
impl MonoidFold for RootOfSum {
    const MONOID: Monoid = Monoid::Sum;

    fn map(item: &Item) -> Lanes {
        item.value()
    }

    fn conclude(total: Lanes, _count: Indices) -> Lanes {
        total.sqrt()
    }
}

#[test]
fn an_op_that_concludes_does_not_fold_onto_its_output() {
    let (x, out) = (list(&[7.0f32, 9.0]), list(&[3.0f32]));
    let refused = Err(Error::NotResumable { op: "root_of_sum" });
    assert_eq!(reduce(RootOfSum).accumulate_into(client(), &x, &out), refused);
    assert_eq!(reduce(RootOfSum.of(Scale(1.0))).accumulate_into(client(), &x, &out), refused);
    assert_eq!(values(&reduce(RootOfSum).run(client(), &x).unwrap()), [4.0]);
}

#[test]
fn two_maps_of_one_name_have_different_keys_on_disk() {
    fn key(op: impl Reducer) -> impl PartialEq + std::fmt::Debug {
        let plan = reduce(op).plan(client(), &list(&[1.0f32])).unwrap();
        PassKernel::new(&plan.passes[0], client().properties_shared()).id().stable_hash()
    }
    let first = {
        #[derive(Clone)]
        struct Twin;

        #[cube]
        impl Map for Twin {
            fn apply(item: &Item) -> Lanes {
                item.value() * number(2.0)
            }
        }

        format!("{:?}", key(Sum.of(Twin)))
    };
    let second = {
        #[derive(Clone)]
        struct Twin;

        #[cube]
        impl Map for Twin {
            fn apply(item: &Item) -> Lanes {
                item.value() * number(3.0)
            }
        }

        format!("{:?}", key(Sum.of(Twin)))
    };
    assert_ne!(first, second);
}
