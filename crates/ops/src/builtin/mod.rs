//! The built-in ops. `docs/semantics.md` has the answer to every edge case.

mod arg_extremum;
mod count_nonzero;
mod extremum;
mod float_mean;
mod integer_mean;
mod l2_norm;
mod logic;
mod logsumexp;
mod max_abs;
mod mean;
mod power_sum;
mod product;
mod recurrence;
#[doc(hidden)]
pub mod rowwise;
mod selection;
mod sum;
mod variance;
mod weighted_mean;

pub use arg_extremum::*;
pub use count_nonzero::*;
pub use extremum::*;
pub use l2_norm::L2Norm;
pub use logic::*;
pub use logsumexp::LogSumExp;
pub use max_abs::*;
pub use mean::*;
pub use power_sum::*;
pub use product::*;
pub use recurrence::Recurrence;
pub use selection::*;
pub use sum::*;
pub use variance::{Std, Var, VarMean, Variance};
pub use weighted_mean::WeightedMean;
