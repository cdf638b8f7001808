//! Ops from outside the library: good ones run, and bad ones are caught.

use cubefold_kernels::adapt::Law;
use cubefold_kernels::check_laws;
use cubefold_kernels::op::prelude::*;

use crate::prelude::*;
use crate::{client, floats, noise, values};

const SOUND: u8 = 0;
const WRONG_IDENTITY: u8 = 1;
const AVERAGING: u8 = 2;
const KEEPS_FIRST: u8 = 3;
const WRONG_ABSORB: u8 = 4;

/// The largest element and the sum, as `largest * sum`, with a fault built in.
struct Sample<const FAULT: u8>;

impl<const FAULT: u8> Op for Sample<FAULT> {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float_only("sample", types)?.slots([types.float(); 2]))
    }
}

#[cube]
impl<const FAULT: u8> Fold for Sample<FAULT> {
    fn identity() -> State {
        State::of(number(comptime!(if FAULT == WRONG_IDENTITY { 0.0 } else { -1e30 })))
            .and(number(0.0))
    }

    fn lift(item: &Item) -> State {
        State::of(item.value()).and(item.value())
    }

    fn combine(a: &State, b: &State) -> State {
        let (x, y) = (a.value(0usize), b.value(0usize));
        let top = if comptime!(FAULT == AVERAGING) {
            select_many(min(x, y).less_than(&number(-1e29)), max(x, y), (x + y) * number(0.5))
        } else if comptime!(FAULT == KEEPS_FIRST) {
            select_many(x.less_than(&number(-1e29)), y, x)
        } else {
            max(x, y)
        };
        State::of(top).and(a.value(1usize) + b.value(1usize))
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        let mut state = state.clone();
        #[unroll]
        for at in comptime!(usize::from(FAULT == WRONG_ABSORB))..tile.len() {
            let next = Self::combine(&state, &Self::lift(tile.index(at)));
            state.assign(&next);
        }
        state
    }

    fn finish(state: &State, _count: Indices) -> State {
        State::of(state.value(0usize) * state.value(1usize))
    }
}

fn samples() -> TensorHandle {
    floats(&[-3.0, -1.5, -8.0, 2.0, 2.0, 2.0, 0.0, 7.25, -0.0, 100.0, 1e-3], &[11])
}

#[test]
fn a_users_op_runs_on_every_layout() {
    let data: Vec<_> = noise(60_000, 1).into_iter().map(|x| (x * 4.0).floor()).collect();
    for (shape, axis) in [([2, 30_000], 1), ([20_000, 3], 1), ([20_000, 3], 0), ([600, 100], 0)] {
        let x = floats(&data, &shape);
        let got = values(&reduce(Sample::<SOUND>).axis(axis).run(client(), &x).unwrap());
        let (max, sum) = reduce((Max, Sum)).axis(axis).run(client(), &x).unwrap();
        assert_eq!(
            got,
            values(&max).iter().zip(values(&sum)).map(|(max, sum)| max * sum).collect::<Vec<_>>()
        );
    }
}

#[test]
fn each_broken_law_is_named() {
    let broken = |law| Err(Error::BrokenLaw { op: "sample", law });
    assert_eq!(check_laws(client(), &Sample::<SOUND>, &samples()), Ok(()));
    assert_eq!(check_laws(client(), &Sample::<WRONG_IDENTITY>, &samples()), broken(Law::Identity));
    assert_eq!(check_laws(client(), &Sample::<AVERAGING>, &samples()), broken(Law::Associativity));
    assert_eq!(
        check_laws(client(), &Sample::<KEEPS_FIRST>, &samples()),
        broken(Law::Commutativity)
    );
    assert_eq!(check_laws(client(), &Sample::<WRONG_ABSORB>, &samples()), broken(Law::Absorption));
    assert!(matches!(
        check_laws(client(), &Sum, &floats(&[1.0; 2], &[2])),
        Err(Error::Samples { .. })
    ));
}

#[test]
fn the_built_in_ops_obey_the_laws() {
    let ops = (
        MinWithIndex,
        VarMean::sample(),
        L2Norm,
        LogSumExp,
        Mean.skip_nan(),
        (Prod, Std::sample().skip_nan()),
    );
    assert_eq!(check_laws(client(), &ops, &samples()), Ok(()));
}
