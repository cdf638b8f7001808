//! Several ops in one read of the input.

use crate::op::prelude::*;
use crate::op::{Member, member_state, signature_of};

fn side_by_side(members: Vec<Signature>, types: &Types) -> Signature {
    // Errors name the member that they are most likely about.
    let named = members.iter().find(|member| member.needs_elements).unwrap_or(&members[0]);
    let chosen = types
        .accumulator
        .filter(|&chosen| members.iter().any(|member| member.accumulator == chosen));
    Signature {
        name: named.name,
        accumulator: chosen.unwrap_or(named.accumulator),
        slots: members.iter().flat_map(|member| member.slots.clone()).collect(),
        outputs: members.iter().flat_map(|member| member.outputs.clone()).collect(),
        inputs: members.iter().map(|member| member.inputs).max().unwrap_or(1),
        needs_elements: named.needs_elements,
        needs_positions: members.iter().any(|member| member.needs_positions),
        resumable: false,
        params: Default::default(),
        members,
    }
}

macro_rules! tuple {
    ($($member:ident $at:tt),*) => {
        impl<$($member: Op),*> Op for ($($member,)*) {
            type Outputs = ($($member::Outputs,)*);

            fn signature(&self, types: &Types) -> Result<Signature> {
                Ok(side_by_side(vec![$(signature_of(&self.$at, types)?),*], types))
            }
        }

        #[cube]
        impl<$($member: Fold),*> Fold for ($($member,)*) {
            fn identity() -> State {
                let mut all = State::empty();
                $(all.extend(&Member::<$member, $at>::identity());)*
                all
            }

            fn lift(item: &Item) -> State {
                let mut all = State::empty();
                $(all.extend(&Member::<$member, $at>::lift(item));)*
                all
            }

            fn combine(a: &State, b: &State) -> State {
                let mut all = State::empty();
                $(all.extend(&Member::<$member, $at>::combine(
                    &member_state(a, comptime!($at as usize)),
                    &member_state(b, comptime!($at as usize)),
                ));)*
                all
            }

            fn absorb(state: &State, tile: &Sequence<Item>) -> State {
                let mut all = State::empty();
                $(all.extend(&Member::<$member, $at>::absorb(
                    &member_state(state, comptime!($at as usize)),
                    tile,
                ));)*
                all
            }

            fn finish(state: &State, count: Indices) -> State {
                let mut all = State::empty();
                $(all.extend(&Member::<$member, $at>::finish(
                    &member_state(state, comptime!($at as usize)),
                    count,
                ));)*
                all
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
tuple!(A 0, B 1, C 2, D 3, E 4);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5);
