//! The built-in ops. `docs/semantics.md` has the answer to every edge case.

macro_rules! ops {
    ($($file:ident),*) => {
        $(mod $file; pub use $file::*;)*
    };
}

ops!(
    count_nonzero,
    extremum,
    l2_norm,
    logic,
    logsumexp,
    max_abs,
    mean,
    position,
    power_sum,
    selection,
    total,
    variance
);
