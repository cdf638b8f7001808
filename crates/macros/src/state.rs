//! `#[state]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, Fields, ItemStruct, Result};

pub fn expand(item: ItemStruct) -> Result<TokenStream> {
    if !matches!(item.fields, Fields::Named(_)) || !item.generics.params.is_empty() {
        let message = "a state is a struct with named fields and no generics";
        return Err(Error::new_spanned(&item.ident, message));
    }
    let (name, expanded) = (&item.ident, format_ident!("{}Expand", item.ident));
    let fields: Vec<_> = item.fields.iter().map(|field| &field.ident).collect();
    let types: Vec<_> = item.fields.iter().map(|field| &field.ty).collect();
    Ok(quote! {
        #[derive(CubeType, Clone, Copy)]
        #[expand(derive(Clone, Copy))]
        #item

        impl Slots for #name {
            fn list(types: __typed::SlotTypes, slots: &mut Vec<cubecl::ir::ElemType>) {
                #(<#types as Slots>::list(types, slots);)*
            }

            fn pack(scope: &Scope, value: &#expanded, state: &mut __typed::StateExpand) {
                #(<#types as Slots>::pack(scope, &value.#fields, state);)*
            }

            fn unpack(scope: &Scope, state: &__typed::StateExpand, next: &mut usize) -> #expanded {
                #expanded { #(#fields: <#types as Slots>::unpack(scope, state, next),)* }
            }
        }
    })
}
