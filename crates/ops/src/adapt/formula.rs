//! Maps that are written in place.

/// A [`Map`](crate::contract::Map) in floats, written as a closure with one argument for each input.
///
/// `map!(|x, y| max(1.0 - x * y, 0.0))` is the hinge loss. Variables listed in brackets first are
/// passed at launch, so a new value compiles nothing: `map!([limit] |x| min(x, limit))`. Each is
/// an `f64`, or converts to one exactly.
#[macro_export]
macro_rules! map {
    ($($formula:tt)*) => {
        $crate::contract::formula!($crate::contract::prelude; $($formula)*)
    };
}
