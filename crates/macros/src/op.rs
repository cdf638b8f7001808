//! `#[op]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit_mut::VisitMut;
use syn::{Item, ItemImpl};

use crate::literals::Literals;

pub fn expand(mut item: Item) -> TokenStream {
    Literals { integers: false }.visit_item_mut(&mut item);
    let code = match &item {
        Item::Impl(block) => code_of_typed_fold(block),
        _ => None,
    };
    quote!(#[cube] #item #code)
}

/// Tells the engine where the code of a `TypedFold` is. A blanket `impl` would overlap `Fold`'s.
fn code_of_typed_fold(block: &ItemImpl) -> Option<TokenStream> {
    let (_, implemented, _) = block.trait_.as_ref()?;
    let (op, (generics, _, bounds)) = (&block.self_ty, block.generics.split_for_impl());
    (implemented.segments.last()?.ident == "TypedFold").then(|| {
        quote! {
            impl #generics __typed::HasCode for #op #bounds {
                fn code() -> Option<(__typed::Code, Option<Monoid>)> {
                    Some((__typed::code_of::<Self>(), None))
                }
            }
        }
    })
}
