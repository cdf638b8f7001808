//! The built-in ops. `docs/semantics.md` has the answer to every edge case.

mod count_nonzero;
mod extremum;
mod float_mean;
mod integer_mean;
mod l2_norm;
mod logic;
mod logsumexp;
mod max_abs;
mod mean;
mod position;
mod power_sum;
mod product;
mod selection;
mod sum;
mod variance;
mod weighted_mean;

pub use count_nonzero::*;
pub use extremum::*;
pub use l2_norm::*;
pub use logic::*;
pub use logsumexp::*;
pub use max_abs::*;
pub use mean::*;
pub use position::*;
pub use power_sum::*;
pub use product::*;
pub use selection::*;
pub use sum::*;
pub use variance::*;
pub use weighted_mean::*;
