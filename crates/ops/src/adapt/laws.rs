//! Measuring how far an op is from the laws that the engine relies on.

use cubefold_tile::set_type;

use crate::contract::call::members;
use crate::contract::code::Code;
use crate::contract::prelude::*;
use crate::contract::{HasCode, MAX_INPUTS, Mask, signature_of};
use crate::law::Law;

/// Over triples of elements, given as three inputs, the largest gap between the finished sides of
/// `Law::ALL[LAW]`, as a share of the numbers involved.
pub struct LawGap<const LAW: usize>(Signature);

impl<const LAW: usize> LawGap<LAW> {
    /// The gap of `op`, whose inputs all have the first of `types`.
    pub fn new<F: Op>(op: &F, types: &Types) -> Result<Self> {
        signature_of(op, types).map(Self)
    }

    /// Whether the op claims to obey the law.
    pub fn applies(&self) -> bool {
        self.0.commutative || Law::ALL[LAW] != Law::Commutativity
    }

    /// The op's name.
    pub fn name(&self) -> &'static str {
        self.0.name
    }
}

impl<const LAW: usize> HasCode for LawGap<LAW> {}

impl<const LAW: usize> Op for LawGap<LAW> {
    type Outputs = One;

    fn signature(&self, _: &Types) -> Result<Signature> {
        let signature = Signature::new("laws", dtype::F32, Output::Value(dtype::F32))
            .slots([Monoid::Max.working_type(dtype::F32)])
            .combined_by(Monoid::Max);
        let (members, code) = (vec![self.0.clone()], Some(Code::of::<LargestGap<LAW>>()));
        Ok(Signature { members, code, ..signature.inputs(3).needs_positions() })
    }
}

struct LargestGap<const LAW: usize>;

#[cube]
impl<const LAW: usize> MonoidFold for LargestGap<LAW> {
    const MONOID: Monoid = Monoid::Max;

    fn map(item: &Item) -> Lanes {
        let mut items = Sequence::<Item>::new();
        let mut size = number(0.0);
        #[unroll]
        for at in 0..3usize {
            let index = item.index + Indices::new(Index::cast_from(at));
            // An op of several inputs takes the three samples in turn, from this one on.
            let mut inputs = State::empty();
            #[unroll]
            for input in 0..MAX_INPUTS {
                inputs.extend(&item.inputs.part(comptime!((at + input) % 3), 1usize));
            }
            items.push(Item { inputs, index });
            let magnitude = item.input(at).abs();
            size =
                select_many(order::is_finite::<Acc, Width>(magnitude), max(size, magnitude), size);
        }
        let (left, right) = sides(&items, comptime!(Law::ALL[LAW]));
        let three = Indices::new(Index::from_int(3));
        gap(&members::finish(&left, three), &members::finish(&right, three), size)
    }
}

#[cube]
fn sides(items: &Sequence<Item>, #[comptime] law: Law) -> (State, State) {
    let a = members::lift(items.index(0usize));
    let b = members::lift(items.index(1usize));
    let c = members::lift(items.index(2usize));
    let ab = members::combine(&a, &b);
    let right = match law {
        Law::Identity => members::combine(
            &members::combine(&members::identity(), &ab),
            &members::combine(&c, &members::identity()),
        ),
        Law::Associativity => members::combine(&a, &members::combine(&b, &c)),
        Law::Commutativity => members::combine(&c, &members::combine(&b, &a)),
        Law::Absorption => {
            let rest = seq![items.index(1usize).clone(), items.index(2usize).clone()];
            members::absorb(&a, &rest, &Sequence::<Mask>::new())
        }
    };
    (members::combine(&ab, &c), right)
}

#[cube]
fn gap(left: &State, right: &State, size: Lanes) -> Lanes {
    let mut largest = number(0.0);
    #[unroll]
    for at in 0..left.slots() {
        let dtype = left.dtype(at).comptime();
        set_type::<Input>(dtype);
        let l = left.get::<Input, Width>(at);
        let r = right.get::<Input, Width>(at);
        let same = l
            .equal(&r)
            .or(order::is_nan::<Input, Width>(l).vec_and(order::is_nan::<Input, Width>(r)));
        let apart = if comptime!(dtype.is_float()) {
            let l = Lanes::cast_from(l);
            let r = Lanes::cast_from(r);
            let share = (l - r).abs() / max(max(l.abs(), r.abs()), size);
            select_many(order::is_finite::<Acc, Width>(share), share, number(1.0))
        } else {
            number(1.0)
        };
        largest = max(largest, select_many(same, number(0.0), apart));
    }
    largest
}
