//! Giving bare literals the types that an op's code needs.

use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprLit, ExprUnary, Lit, LitInt, UnOp, parse_quote_spanned};

/// The functions and methods whose last argument picks an input, a parameter, an item or a slot.
const PICKERS: [&str; 7] = ["input", "input_as", "raw_input", "param", "index", "value", "get"];

/// Rewrites the literals that have no suffix. It leaves constants, types and macros alone.
pub struct Literals {
    /// Whether an integer too is a number in every lane.
    pub integers: bool,
}

impl Literals {
    fn number(&self, expr: &Expr) -> Option<f64> {
        match expr {
            Expr::Lit(ExprLit { lit: Lit::Float(it), .. }) if it.suffix().is_empty() => {
                it.base10_parse().ok()
            }
            Expr::Lit(ExprLit { lit: Lit::Int(it), .. }) if it.suffix().is_empty() => {
                it.base10_parse().ok().filter(|_| self.integers)
            }
            Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => Some(-self.number(expr)?),
            _ => None,
        }
    }
}

fn as_usize(argument: Option<&mut Expr>) {
    if let Some(Expr::Lit(ExprLit { lit: Lit::Int(it), .. })) = argument
        && it.suffix().is_empty()
    {
        *it = LitInt::new(&format!("{}usize", it.base10_digits()), it.span());
    }
}

impl VisitMut for Literals {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let Some(value) = self.number(expr).filter(|value| value.is_finite()) {
            let span = syn::spanned::Spanned::span(expr);
            *expr = parse_quote_spanned!(span=> number(comptime!(#value)));
            return;
        }
        match expr {
            Expr::MethodCall(call) if PICKERS.iter().any(|it| call.method == it) => {
                as_usize(call.args.last_mut());
            }
            Expr::Call(call) => {
                let Expr::Path(function) = &*call.func else { return };
                let name = &function.path.segments.last().expect("a path has a name").ident;
                if name == "number" {
                    return;
                }
                if PICKERS.iter().any(|it| name == it) {
                    as_usize(call.args.last_mut());
                }
            }
            _ => {}
        }
        visit_mut::visit_expr_mut(self, expr);
    }

    fn visit_impl_item_const_mut(&mut self, _: &mut syn::ImplItemConst) {}

    fn visit_item_const_mut(&mut self, _: &mut syn::ItemConst) {}

    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}

    fn visit_attribute_mut(&mut self, _: &mut syn::Attribute) {}
}
