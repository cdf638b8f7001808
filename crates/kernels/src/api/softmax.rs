//! The builders of softmax and its logarithm.

use cubefold_reduce::ops::rowwise::{Softmax, SoftmaxBackward};

use crate::api::any_tensor::AnyTensor;
use crate::api::rowwise::Rowwise;

/// Starts a softmax along the last axis.
///
/// An element of -inf gives exactly 0, and so does a row that is all -inf. NaN or +inf makes its
/// own row NaN.
///
/// ```
/// # use cubefold_kernels::prelude::*;
/// # fn example(client: &Client) -> Result<(), Error> {
/// let scores = upload(client, &[1.0f32, 9.0, 4.0, 4.0], [2, 2])?;
/// let causal = upload(client, &[true, false, true, true], [2, 2])?;
/// let p = softmax().scale(0.125).mask(&causal).run(client, &scores)?;
/// assert_eq!(download::<f32>(client, &p)?, [1.0, 0.0, 0.5, 0.5]);
/// # Ok(()) }
/// # #[cfg(feature = "cpu")]
/// # example(&Device::cpu().unwrap().client()).unwrap();
/// ```
pub fn softmax() -> Rowwise<'static, Softmax> {
    Rowwise::along_last_axis(Softmax { log: false, scale: 1.0, masked: false })
}

/// Starts the logarithm of a [`softmax`]. A row that is all -inf stays so.
///
/// ```
/// # use cubefold_kernels::prelude::*;
/// # fn example(client: &Client) -> Result<(), Error> {
/// let y = log_softmax().run(client, &upload(client, &[3e8f32, -200.0], [2])?)?;
/// assert_eq!(download::<f32>(client, &y)?, [0.0, -200.0 - 3e8]);
/// # Ok(()) }
/// # #[cfg(feature = "cpu")]
/// # example(&Device::cpu().unwrap().client()).unwrap();
/// ```
pub fn log_softmax() -> Rowwise<'static, Softmax> {
    Rowwise::along_last_axis(Softmax { log: true, scale: 1.0, masked: false })
}

impl<'a> Rowwise<'a, Softmax> {
    /// Multiplies the input by `scale` first. A new value compiles no new kernel.
    pub fn scale(mut self, scale: f64) -> Self {
        self.op.scale = scale;
        self
    }

    /// Masks the scaled input. A mask of floats is added to it. One of `bool` or of integers keeps
    /// the places where it is not 0, and the others count as -inf whatever they hold.
    pub fn mask(self, mask: impl Into<AnyTensor<'a>>) -> Self {
        self.changed(|op| Softmax { masked: true, ..op }, Some(mask.into()))
    }

    /// The backward pass. Its inputs are the output of this op and the gradient of that output, and
    /// it gives the gradient of the input.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let p = softmax().run(client, &upload(client, &[2.0f32, 2.0], [2])?)?;
    /// let grad = upload(client, &[1.0f32, 0.0], [2])?;
    /// let dx = softmax().backward().run(client, [&p, &grad])?;
    /// assert_eq!(download::<f32>(client, &dx)?, [0.25, -0.25]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    pub fn backward(&self) -> Rowwise<'static, SoftmaxBackward> {
        Rowwise::new(SoftmaxBackward(self.op), self.options.clone())
    }
}
