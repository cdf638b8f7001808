//! The builder of cross-entropy.

use cubefold_reduce::ops::rowwise::{CrossEntropy, CrossEntropyBackward, Loss};

use crate::api::rowwise::Rowwise;

/// Starts the cross-entropy of inputs `[logits, targets]`, with the classes along the last axis.
///
/// The targets are integers, in the shape of the logits without that axis, and so is the loss. A
/// target that is neither a class nor ignored gives NaN. The probabilities are never stored.
///
/// ```
/// # use cubefold_kernels::prelude::*;
/// # fn example(client: &Client) -> Result<(), Error> {
/// let logits = upload(client, &[0.0f32, 50.0, 1.0, 2.0], [2, 2])?;
/// let targets = upload(client, &[0i32, -100], [2])?;
/// let loss = cross_entropy().run(client, [&logits, &targets])?;
/// assert_eq!(download::<f32>(client, &loss)?, [50.0, 0.0]);
/// # Ok(()) }
/// # #[cfg(feature = "cpu")]
/// # example(&Device::cpu().unwrap().client()).unwrap();
/// ```
pub fn cross_entropy() -> Rowwise<'static, CrossEntropy> {
    let op = CrossEntropy { ignore_index: -100, label_smoothing: 0.0, loss: Loss::PerRow };
    Rowwise::along_last_axis(op)
}

impl Rowwise<'static, CrossEntropy> {
    /// Gives a loss and a gradient of 0 to each row with this target, in place of -100.
    pub fn ignore_index(mut self, target: i64) -> Self {
        self.op.ignore_index = target;
        self
    }

    /// Spreads this share of each target's probability, from 0 to 1, evenly over all classes.
    pub fn label_smoothing(mut self, share: f64) -> Self {
        self.op.label_smoothing = share;
        self
    }

    /// Gives the sum of the losses, as a tensor with no axes.
    pub fn sum(mut self) -> Self {
        self.op.loss = Loss::Sum;
        self
    }

    /// Gives the mean of the losses of the rows that are not ignored: NaN if there are none.
    pub fn mean(mut self) -> Self {
        self.op.loss = Loss::Mean;
        self
    }

    /// The backward pass. Its inputs are the logits, the targets and the gradient of the loss, and
    /// it gives the gradient of the logits, which may overwrite them.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let (logits, targets) = (upload(client, &[3.0f32; 4], [2, 2])?, upload(client, &[0, 1], [2])?);
    /// let one = upload(client, &[1.0f32], [1])?;
    /// cross_entropy().mean().backward().run_into(client, [&logits, &targets, &one], &logits)?;
    /// assert_eq!(download::<f32>(client, &logits)?, [-0.25, 0.25, 0.25, -0.25]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    pub fn backward(&self) -> Rowwise<'static, CrossEntropyBackward> {
        Rowwise::new(CrossEntropyBackward(self.op), self.options.clone())
    }
}
