//! The builders of layer norm and RMS norm.

use cubefold_reduce::op::{Arity, One, Two};
use cubefold_reduce::ops::rowwise::{Norm, NormBackward, NormPart};

use crate::api::any_tensor::AnyTensor;
use crate::api::rowwise::Rowwise;

/// Starts `(x - mean) / sqrt(variance + epsilon)` along the last axis.
///
/// It is right whenever the result fits, and a constant row gives exactly the bias. Other axes make
/// it batch, group or instance norm.
///
/// ```
/// # use cubefold_kernels::prelude::*;
/// # fn example(client: &Client) -> Result<(), Error> {
/// let x = upload(client, &[1.0f32, 5.0, 7.0, 7.0], [2, 2])?;
/// let (w, b) = (upload(client, &[2.0f32, 3.0], [2])?, upload(client, &[0.5f32], [1])?);
/// let y = layer_norm(0.0).weight(&w).bias(&b).run(client, &x)?;
/// assert_eq!(download::<f32>(client, &y)?, [-1.5, 3.5, 0.5, 0.5]);
/// # Ok(()) }
/// # #[cfg(feature = "cpu")]
/// # example(&Device::cpu().unwrap().client()).unwrap();
/// ```
pub fn layer_norm(epsilon: f64) -> Rowwise<'static, Norm<true>> {
    Rowwise::along_last_axis(Norm { epsilon, parts: Default::default() })
}

/// Starts `x / sqrt(mean(x^2) + epsilon)` along the last axis. It is right whenever the result fits.
///
/// ```
/// # use cubefold_kernels::prelude::*;
/// # fn example(client: &Client) -> Result<(), Error> {
/// let (x, skip) = (upload(client, &[1.0f32, -5.0], [2])?, upload(client, &[3.0f32, 1.0], [2])?);
/// let (y, sum) = rms_norm(0.0).residual(&skip).run(client, &x)?;
/// assert_eq!(download::<f32>(client, &y)?, [1.0, -1.0]);
/// assert_eq!(download::<f32>(client, &sum)?, [4.0, -4.0]);
/// # Ok(()) }
/// # #[cfg(feature = "cpu")]
/// # example(&Device::cpu().unwrap().client()).unwrap();
/// ```
pub fn rms_norm(epsilon: f64) -> Rowwise<'static, Norm<false>> {
    Rowwise::along_last_axis(Norm { epsilon, parts: Default::default() })
}

/// Results to which a norm can add one.
pub trait Extendable: Arity {
    /// The results, and one more after them.
    type Longer: Arity;
}

impl Extendable for One {
    type Longer = Two;
}

impl Extendable for Two {
    type Longer = (One, One, One);
}

impl Extendable for (One, One, One) {
    type Longer = (One, One, One, One);
}

impl<'a, const CENTERED: bool, R: Arity, G> Rowwise<'a, Norm<CENTERED>, R, G> {
    fn with<Results, Gradients>(
        mut self,
        part: NormPart,
        operand: Option<AnyTensor<'a>>,
    ) -> Rowwise<'a, Norm<CENTERED>, Results, Gradients> {
        self.op.parts.push(part);
        self.changed(|op| op, operand)
    }

    /// Multiplies the result by `weight`, which broadcasts to the input.
    pub fn weight(
        self,
        weight: impl Into<AnyTensor<'a>>,
    ) -> Rowwise<'a, Norm<CENTERED>, R, G::Longer>
    where
        G: Extendable,
    {
        self.with(NormPart::Weight, Some(weight.into()))
    }

    /// Adds `bias` last, which broadcasts to the input.
    pub fn bias(self, bias: impl Into<AnyTensor<'a>>) -> Rowwise<'a, Norm<CENTERED>, R, G::Longer>
    where
        G: Extendable,
    {
        self.with(NormPart::Bias, Some(bias.into()))
    }

    /// Normalises `x + residual`, and gives that sum as one more result.
    pub fn residual(
        self,
        residual: impl Into<AnyTensor<'a>>,
    ) -> Rowwise<'a, Norm<CENTERED>, R::Longer, G>
    where
        R: Extendable,
    {
        self.with(NormPart::Residual, Some(residual.into()))
    }
}

impl<'a, R: Extendable<Longer: Extendable>, G> Rowwise<'a, Norm<true>, R, G> {
    /// Gives two more results, in the accumulator's type: each row's mean, and its
    /// `1 / sqrt(variance + epsilon)`.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let x = upload(client, &[1.0f32, 5.0], [2])?;
    /// let (_, mean, inverse) = layer_norm(0.0).statistics().run(client, &x)?;
    /// assert_eq!(download::<f32>(client, &mean)?, [3.0]);
    /// assert_eq!(download::<f32>(client, &inverse)?, [0.5]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    pub fn statistics(self) -> Rowwise<'a, Norm<true>, <R::Longer as Extendable>::Longer, G> {
        self.with(NormPart::Statistics, None)
    }
}

impl<'a, R: Extendable, G> Rowwise<'a, Norm<false>, R, G> {
    /// Gives one more result, in the accumulator's type: each row's `1 / sqrt(mean(x^2) + epsilon)`.
    pub fn statistics(self) -> Rowwise<'a, Norm<false>, R::Longer, G> {
        self.with(NormPart::Statistics, None)
    }
}

impl<'a, const CENTERED: bool, G: Arity + Clone> Rowwise<'a, Norm<CENTERED>, One, G> {
    /// The backward pass. Its inputs are the input of this op and the gradient of its output. It
    /// gives the gradient of the input, and then those of the weight and the bias, in the order in
    /// which they were set.
    ///
    /// After a norm with a residual, the input is the sum that it gave.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let (x, w) = (upload(client, &[2.0f32, -2.0], [2])?, upload(client, &[1.0f32, 1.0], [2])?);
    /// let grad = upload(client, &[4.0f32, 0.0], [2])?;
    /// let (dx, dw) = rms_norm(0.0).weight(&w).backward().run(client, [&x, &grad])?;
    /// assert_eq!(download::<f32>(client, &dx)?, [1.0, 1.0]);
    /// assert_eq!(download::<f32>(client, &dw)?, [4.0, 0.0]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    pub fn backward(&self) -> Rowwise<'a, NormBackward<CENTERED>, G> {
        self.clone().changed(NormBackward, None)
    }
}
