//! How many tensors an op returns.

/// The shape of an op's results: [`One`], or a tuple of arities.
pub trait Arity {
    /// The number of results.
    const COUNT: usize;

    /// That shape, with a `T` for each result.
    type Of<T>;

    /// Builds the shape from `next`, called once for each result in order.
    fn gather<T>(next: &mut impl FnMut() -> T) -> Self::Of<T>;

    /// Hands each result to `each` in order.
    fn scatter<T>(results: Self::Of<T>, each: &mut impl FnMut(T));
}

/// A single result.
#[derive(Clone, Copy, Debug)]
pub struct One;

/// A pair of results.
pub type Two = (One, One);

impl Arity for One {
    const COUNT: usize = 1;
    type Of<T> = T;

    fn gather<T>(next: &mut impl FnMut() -> T) -> T {
        next()
    }

    fn scatter<T>(result: T, each: &mut impl FnMut(T)) {
        each(result);
    }
}

macro_rules! tuple_arity {
    ($($member:ident $at:tt),*) => {
        impl<$($member: Arity),*> Arity for ($($member,)*) {
            const COUNT: usize = 0 $(+ $member::COUNT)*;
            type Of<T> = ($($member::Of<T>,)*);

            fn gather<T>(next: &mut impl FnMut() -> T) -> Self::Of<T> {
                ($($member::gather(next),)*)
            }

            fn scatter<T>(results: Self::Of<T>, each: &mut impl FnMut(T)) {
                $($member::scatter(results.$at, each);)*
            }
        }
    };
}

tuple_arity!(A 0, B 1);
tuple_arity!(A 0, B 1, C 2);
tuple_arity!(A 0, B 1, C 2, D 3);
tuple_arity!(A 0, B 1, C 2, D 3, E 4);
tuple_arity!(A 0, B 1, C 2, D 3, E 4, F 5);
