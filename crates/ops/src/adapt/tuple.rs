//! Several ops in one read of the input.

use crate::Result;
use crate::contract::code::Code;
use crate::contract::{Arity, HasCode, Op, Output, Signature, Types, signature_of};

struct Tuple;

fn side_by_side(members: Vec<Signature>, types: &Types) -> Signature {
    let chosen = types
        .accumulator
        .filter(|&chosen| members.iter().any(|member| member.accumulator == chosen));
    Signature {
        slots: members.iter().flat_map(|member| member.slots.clone()).collect(),
        outputs: members.iter().flat_map(|member| member.outputs.clone()).collect(),
        inputs: members.iter().map(|member| member.inputs).max().unwrap_or(1),
        needs_elements: members.iter().any(|member| member.needs_elements),
        needs_positions: members.iter().any(|member| member.needs_positions),
        commutative: members.iter().all(|member| member.commutative),
        code: Some(Code::of_members::<Tuple>()),
        accumulator: chosen.unwrap_or(members[0].accumulator),
        members,
        ..Signature::new("tuple", types.input, Output::Flag)
    }
}

macro_rules! tuple {
    ($($member:ident $at:tt),*) => {
        impl<$($member: Op),*> HasCode for ($($member,)*) {}

        impl<$($member: Op),*> Op for ($($member,)*) {
            type Outputs = ($($member::Outputs,)*);

            fn signature(&self, types: &Types) -> Result<Signature> {
                let counts = [$($member::Outputs::COUNT),*];
                let own = |at: usize| types.writing(counts[..at].iter().sum(), counts[at]);
                Ok(side_by_side(vec![$(signature_of(&self.$at, &own($at))?),*], types))
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
tuple!(A 0, B 1, C 2, D 3, E 4);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5);
