//! The built-in ops. `docs/semantics.md` has the answer to every edge case.

macro_rules! ops {
    ($($file:ident),*) => {
        $(mod $file; pub use $file::*;)*
    };
}

ops!(extremum, logic, max_abs, mean, position, total);
