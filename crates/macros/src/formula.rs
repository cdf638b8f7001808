//! `map!`.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::visit_mut::VisitMut;
use syn::{ExprClosure, Ident, Path, Result, Token, bracketed, token};

use crate::literals::Literals;

/// `prelude; [parameters] |inputs| body`.
pub struct Formula {
    prelude: Path,
    params: Punctuated<Ident, Token![,]>,
    closure: ExprClosure,
}

impl Parse for Formula {
    fn parse(input: ParseStream) -> Result<Self> {
        let prelude = input.parse()?;
        input.parse::<Token![;]>()?;
        let mut params = Punctuated::new();
        if input.peek(token::Bracket) {
            let list;
            bracketed!(list in input);
            params = Punctuated::parse_terminated(&list)?;
        }
        Ok(Self { prelude, params, closure: input.parse()? })
    }
}

pub fn expand(Formula { prelude, params, closure }: Formula) -> TokenStream {
    let (mut body, inputs) = (closure.body, closure.inputs);
    Literals { integers: true }.visit_expr_mut(&mut body);
    let (input_count, param_count) = (inputs.len(), params.len());
    let (input_at, param_at) = (0..input_count, 0..param_count);
    let (inputs, params) = (inputs.iter(), params.iter().collect::<Vec<_>>());
    let apply = in_one_context(quote! {
        fn apply(__item: &Item) -> Lanes {
            #(let #params = param(#param_at);)*
            #(let #inputs = __item.input(#input_at);)*
            #body
        }
    });
    quote!({
        #[derive(Clone, Copy, Debug)]
        struct Formula([f64; #param_count]);

        const _: () = {
            use #prelude::*;

            #[cube]
            impl Map for Formula {
                const INPUTS: usize = #input_count;
                const FLOAT: bool = true;
                const PARAMS: fn(&Self) -> Vec<f64> = |formula| formula.0.to_vec();

                #apply
            }
        };
        Formula([#(f64::from(#params)),*])
    })
}

/// `#[cube]` declares a variable that it then names with the span of the caller's tokens.
fn in_one_context(tokens: TokenStream) -> TokenStream {
    let resolve = |token: TokenTree| {
        let span = token.span().resolved_at(Span::call_site());
        let mut token = match token {
            TokenTree::Group(it) => Group::new(it.delimiter(), in_one_context(it.stream())).into(),
            other => other,
        };
        token.set_span(span);
        token
    };
    tokens.into_iter().map(resolve).collect()
}
