//! Integer arithmetic that folds while the kernel is built.
//!
//! Constants stay constants, and `x + 0`, `x * 1`, `x * 0`, `x / 1` and `x % 1` emit nothing, so
//! one piece of index code serves both known and unknown dimensions at no cost to either. Results
//! wrap at the type's own width. On the host the same functions compute the same values.

use cubecl::ir::{ConstantValue, ElemType, ExpandValue};
use cubecl::prelude::*;

use crate::unit::wrapping;

/// The exact value of a constant operand.
fn known<I: Int>(value: &NativeExpand<I>) -> Option<i128> {
    value.constant().map(|constant| constant.as_i128())
}

/// `value` reduced to `bits` bits, as a signed or an unsigned number.
fn wrap(value: i128, bits: usize, signed: bool) -> i128 {
    let spare = 128 - bits;
    match signed {
        true => (value << spare) >> spare,
        false => ((value << spare) as u128 >> spare) as i128,
    }
}

fn constant<I: Int>(scope: &Scope, value: i128) -> NativeExpand<I> {
    let ty: ElemType = I::elem_type(scope);
    let value = wrap(value, I::__expand_size_bits(scope), ty.is_signed_int());
    let value = match ty.is_signed_int() {
        true => ConstantValue::Int(value as i64),
        false => ConstantValue::UInt(value as u64),
    };
    ExpandValue::Constant { value, ty }.into()
}

fn on_host<I: Int>(a: I, b: I, op: fn(i128, i128) -> Option<i128>) -> I {
    let exact = |value: I| value.to_i128().expect("kernel integers fit 128 bits");
    let value = op(exact(a), exact(b)).expect("division by zero");
    I::from_int_128(wrap(value, size_of::<I>() * 8, exact(I::min_value()) < 0))
}

/// What an operation with one known operand comes to.
enum Shortcut {
    Left,
    Right,
    Zero,
    Emit,
}

macro_rules! folding {
    ($(#[$doc:meta])* $name:ident, $exact:expr, $emit:expr, $($known:pat => $short:ident),*) => {
        $(#[$doc])*
        pub fn $name<I: Int>(a: I, b: I) -> I {
            on_host(a, b, $exact)
        }

        #[doc(hidden)]
        pub mod $name {
            use super::*;

            pub fn expand<I: Int>(
                scope: &Scope,
                a: NativeExpand<I>,
                b: NativeExpand<I>,
            ) -> NativeExpand<I> {
                let exact: fn(i128, i128) -> Option<i128> = $exact;
                let operands = (known(&a), known(&b));
                if let (Some(a), Some(b)) = operands && let Some(value) = exact(a, b) {
                    return constant(scope, value);
                }
                let shortcut = match operands {
                    $($known => Shortcut::$short,)*
                    _ => Shortcut::Emit,
                };
                match shortcut {
                    Shortcut::Left => snapshot(scope, a),
                    Shortcut::Right => snapshot(scope, b),
                    Shortcut::Zero => constant(scope, 0),
                    Shortcut::Emit => $emit(scope, a.expand, b.expand).into(),
                }
            }
        }
    };
}

type Single<I> = NativeExpand<Vector<I, Const<1>>>;

/// An operation of [`wrapping`] on scalars, which the IR does not tell from vectors of one lane.
fn wrapped<I: Int>(
    op: fn(&Scope, Single<I>, Single<I>) -> Single<I>,
) -> impl Fn(&Scope, ExpandValue, ExpandValue) -> ExpandValue {
    move |scope, a, b| op(scope, a.into(), b.into()).expand
}

/// A `mut` operand must be read now, or the result would follow its later assignments.
fn snapshot<I: Int>(scope: &Scope, value: NativeExpand<I>) -> NativeExpand<I> {
    match value.constant() {
        Some(_) => value,
        None => value.read_value(scope).into(),
    }
}

folding!(
    /// `a + b`.
    add, |a, b| Some(a + b), wrapped::<I>(wrapping::add::expand),
    (_, Some(0)) => Left, (Some(0), _) => Right
);
folding!(
    /// `a - b`.
    sub, |a, b| Some(a - b), wrapped::<I>(wrapping::sub::expand),
    (_, Some(0)) => Left
);
folding!(
    /// `a * b`.
    mul, |a, b| Some(a.wrapping_mul(b)), wrapped::<I>(wrapping::mul::expand),
    (_, Some(1)) => Left, (Some(1), _) => Right, (Some(0), _) | (_, Some(0)) => Zero
);
folding!(
    /// `a / b`, rounded towards zero.
    div, i128::checked_div, I::__expand_native_div,
    (_, Some(1)) => Left, (Some(0), _) => Zero
);
folding!(
    /// `a % b`, with the sign of `a`.
    rem, i128::checked_rem, I::__expand_native_rem,
    (_, Some(1)) | (Some(0), _) => Zero
);
folding!(
    /// The smaller of `a` and `b`.
    min, |a, b| Some(a.min(b)), I::__expand_native_min,
);
folding!(
    /// The larger of `a` and `b`.
    max, |a, b| Some(a.max(b)), I::__expand_native_max,
);

/// `value` as another integer type, wrapping where it does not fit.
#[cube]
pub fn cast<From: Int, To: Int>(value: From) -> To {
    intrinsic!(|scope| match known(&value) {
        Some(value) => constant(scope, value),
        None => To::__expand_cast_from(scope, value),
    })
}

/// The value, if it is known while the kernel is built.
#[cube]
pub fn as_constant<I: Int>(value: I) -> comptime_type!(Option<i128>) {
    intrinsic!(|_scope| known(&value))
}

/// `a / b` rounded up, for non-negative `a` and positive `b`.
#[cube]
pub fn div_ceil<I: Int>(a: I, b: I) -> I {
    div::<I>(add::<I>(a, sub::<I>(b, I::new(1))), b)
}

/// `a - b`, or zero where `b` is larger.
#[cube]
pub fn saturating_sub<I: Int>(a: I, b: I) -> I {
    sub::<I>(max::<I>(a, b), b)
}

/// The sum of the entries whose bit is set in `picks`; zero if there are none.
///
/// Unlike indexing, it keeps a constant entry constant.
pub fn sum_picked<I: Int>(entries: &Sequence<I>, picks: u64) -> I {
    picked(entries.iter().copied(), picks).fold(I::new(0), add)
}

#[doc(hidden)]
pub mod sum_picked {
    use super::*;

    pub fn expand<I: Int>(
        scope: &Scope,
        entries: &SequenceExpand<I>,
        picks: u64,
    ) -> NativeExpand<I> {
        picked(entries.iter_cloned(), picks)
            .fold(constant(scope, 0), |sum, entry| add::expand(scope, sum, entry))
    }
}

fn picked<T>(entries: impl Iterator<Item = T>, picks: u64) -> impl Iterator<Item = T> {
    entries.zip(0..u64::BITS).filter(move |(_, at)| picks >> at & 1 == 1).map(|(entry, _)| entry)
}

/// 1, in a form that no compiler folds.
///
/// As the step of a loop it stops unrolling. Where the body is unrolled enough already, more makes
/// ptxas spill and LLVM take longer. It reads nothing that differs within a cube, so a browser
/// accepts a barrier in such a loop.
#[cube]
pub fn opaque_one() -> usize {
    1 + usize::cast_from(CUBE_POS_X >= CUBE_COUNT_X + CUBE_COUNT_Y)
}

/// `value`, in a form that a CPU's compiler cannot compute again.
///
/// It may otherwise repeat the divisions behind an address in the innermost loop that uses it.
pub fn settled(value: usize) -> usize {
    value
}

#[doc(hidden)]
pub mod settled {
    use super::*;
    use crate::unit::target::{Target, current_target};

    #[cube]
    fn obscured(value: usize) -> usize {
        value ^ (opaque_one() - 1)
    }

    pub fn expand(scope: &Scope, value: NativeExpand<usize>) -> NativeExpand<usize> {
        let hides = known(&value).is_none() && current_target::expand(scope) == Target::Cpu;
        if hides { obscured::expand(scope, value) } else { value }
    }
}
