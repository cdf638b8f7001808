//! Means of integers, which are added exactly and rounded at the end.

use super::float_mean::average;
use crate::contract::frame::slot_type;
use crate::contract::prelude::*;
use crate::dtype::{I32, I64, U32, U64};
use cubefold_tile::wrapping;

fn describe(types: &Types, sum: ElemType) -> Signature {
    Signature::new("mean", types.float_holding(&[sum]), Output::Value(types.float_result()))
}

/// The mean of integers whose sum fits one word of this signed type.
pub(super) struct IntegerMean(ElemType);

impl IntegerMean {
    /// The mean with the narrowest word that holds every sum, if the device has one.
    pub fn of(types: &Types) -> Option<Self> {
        let bits =
            types.input.size_bits() + (u64::BITS - types.call.count.leading_zeros()) as usize;
        [I32, I64].into_iter().find(|&word| bits < word.size_bits() && types.has(word)).map(Self)
    }
}

impl Op for IntegerMean {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(describe(types, self.0).slots([self.0]).combined_by(Monoid::Sum))
    }
}

#[cube]
impl Fold for IntegerMean {
    fn identity() -> State {
        let define!(Word) = slot_type(0usize);
        State::of(Vector::<Word, Width>::new(Word::from_int(0)))
    }

    fn lift(item: &Item) -> State {
        let define!(Word) = slot_type(0usize);
        State::of(Vector::<Word, Width>::cast_from(item.raw()))
    }

    fn combine(a: &State, b: &State) -> State {
        let define!(Word) = slot_type(0usize);
        State::of(wrapping::add::<Word, Width>(a.get(0usize), b.get(0usize)))
    }

    fn finish(state: &State, count: Indices) -> State {
        let define!(Word) = slot_type(0usize);
        State::of(average(Lanes::cast_from(state.get::<Word, Width>(0usize)), count))
    }
}

/// The mean of any integers. Their sum is two unsigned words, low and high, in two's complement.
pub(super) struct CarriedMean;

impl Op for CarriedMean {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let word = if types.has(U64) { U64 } else { U32 };
        Ok(describe(types, word).slots([word; 2]))
    }
}

#[cube]
impl Fold for CarriedMean {
    fn identity() -> State {
        let define!(Word) = slot_type(0usize);
        let zero = Vector::<Word, Width>::new(Word::from_int(0));
        State::of(zero).and(zero)
    }

    fn lift(item: &Item) -> State {
        let define!(Word) = slot_type(0usize);
        let x = item.raw();
        let negative = x.less_than(&Vector::new(Input::from_int(0)));
        let (ones, zero) = (Vector::new(Word::max_value()), Vector::new(Word::from_int(0)));
        State::of(Vector::<Word, Width>::cast_from(x))
            .and(select_many::<Word, Width>(negative, ones, zero))
    }

    fn combine(a: &State, b: &State) -> State {
        let define!(Word) = slot_type(0usize);
        let low = a.get::<Word, Width>(0usize) + b.get::<Word, Width>(0usize);
        let high = a.get::<Word, Width>(1usize) + b.get::<Word, Width>(1usize);
        let carries = low.less_than(&a.get::<Word, Width>(0usize));
        State::of(low).and(select_many(carries, high + Vector::new(Word::from_int(1)), high))
    }

    fn finish(state: &State, count: Indices) -> State {
        let define!(Word) = slot_type(0usize);
        let word = slot_type(0usize).comptime();
        let (low, high) = (state.get::<Word, Width>(0usize), state.get::<Word, Width>(1usize));
        let ones = Vector::<Word, Width>::new(Word::max_value());
        let one = Vector::<Word, Width>::new(Word::from_int(1));
        let zero = Vector::<Word, Width>::new(Word::from_int(0));
        // The words of the magnitude are both positive, so they do not cancel as floats.
        let negative = high.greater_than(&(ones >> one));
        let negated =
            Self::combine(&State::of(low ^ ones).and(high ^ ones), &State::of(one).and(zero));
        let size = negated.or_else(negative, state);
        let total = fma(
            Lanes::cast_from(size.get::<Word, Width>(1usize)),
            number(comptime!(2f64.powi(word.size_bits() as i32))),
            Lanes::cast_from(size.get::<Word, Width>(0usize)),
        );
        State::of(average(select_many(negative, number(0.0) - total, total), count))
    }
}
