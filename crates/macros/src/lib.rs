//! The macros that cubefold's ops and maps are written with.
//!
//! They only rewrite syntax, and hand the result to CubeCL's `#[cube]`. The code that they give
//! needs `op::prelude::*` in scope.

mod formula;
mod literals;
mod op;
mod state;

use proc_macro::TokenStream;
use syn::parse::Nothing;
use syn::parse_macro_input;

/// Marks the kernel code of an op or a map: an `impl` block, or a helper function.
///
/// It is `#[cube]` with plain literals. A float with no suffix is that number in every lane, so
/// `x * 2.0` works, and so do `item.input(1)` and `param(0)`. Write `2.0f32` for a scalar.
#[proc_macro_attribute]
pub fn op(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as Nothing);
    op::expand(parse_macro_input!(item)).into()
}

/// Makes a struct the state of a `TypedFold`.
///
/// Each field is `Lanes`, `Keys`, `Indices` or another such struct.
#[proc_macro_attribute]
pub fn state(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as Nothing);
    state::expand(parse_macro_input!(item)).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// The body of `map!`, which first gives it the path of the prelude.
#[doc(hidden)]
#[proc_macro]
pub fn formula(input: TokenStream) -> TokenStream {
    formula::expand(parse_macro_input!(input)).into()
}
