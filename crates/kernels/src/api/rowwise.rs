//! The call of a row op: one that folds each row, and then writes a value for each element.

use std::marker::PhantomData;

use cubecl::client::Client;
use cubecl::ir::ElemType;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::adapt::Elementwise;
use cubefold_reduce::op::{AnyOp, Arity, Map, One};
use cubefold_reduce::plan::{Hardware, Plan, Strategy};
use cubefold_reduce::{Operand, Result};
use smallvec::SmallVec;

use crate::api::any_tensor::AnyTensor;
use crate::api::call::{Call, Options};
#[cfg(feature = "cpu")]
use crate::api::eval;
#[cfg(feature = "cpu")]
use crate::api::host_operands::{HostInputs, HostOutputs, HostResults, HostViews};
use crate::api::operands::{Inputs, shaped};
#[cfg(feature = "cpu")]
use crate::host::view::HostViewMut;

/// Starts a map of each element. Several inputs broadcast together.
///
/// ```
/// # use cubefold_kernels::prelude::*;
/// # fn example(client: &Client) -> Result<(), Error> {
/// let (x, bias) = (upload(client, &[-3.0f32, 2.0], [2])?, upload(client, &[1.0f32], [1])?);
/// let y = elementwise(map!(|x, bias| max(x + bias, 0.0))).run(client, [&x, &bias])?;
/// assert_eq!(download::<f32>(client, &y)?, [0.0, 3.0]);
/// # Ok(()) }
/// # #[cfg(feature = "cpu")]
/// # example(&Device::cpu().unwrap().client()).unwrap();
/// ```
pub fn elementwise<M: Map>(map: M) -> Rowwise<'static, Elementwise<M>> {
    Rowwise::new(Elementwise(map), Options::default())
}

/// A row op with its axes, its options, and the operands that stay the same from call to call.
///
/// It gives tensors in the shape of `Results`, and its backward pass in that of `Gradients`.
#[derive(Clone, Debug)]
#[must_use = "a row op does nothing until it is run"]
pub struct Rowwise<'a, F, Results = One, Gradients = One> {
    pub(crate) op: F,
    pub(crate) options: Options,
    /// The inputs that follow those of a call.
    operands: Vec<AnyTensor<'a>>,
    arities: PhantomData<fn() -> (Results, Gradients)>,
}

impl<'a, F: AnyOp, Results: Arity, Gradients> Rowwise<'a, F, Results, Gradients> {
    pub(crate) fn new(op: F, options: Options) -> Self {
        Self { op, options, operands: Vec::new(), arities: PhantomData }
    }

    pub(crate) fn along_last_axis(op: F) -> Self {
        Self::new(op, Options::default()).axis(-1)
    }

    /// The same call of the op that `change` makes, with one more `operand` if there is any.
    pub(crate) fn changed<Other, R, G>(
        mut self,
        change: impl FnOnce(F) -> Other,
        operand: Option<AnyTensor<'a>>,
    ) -> Rowwise<'a, Other, R, G> {
        self.operands.extend(operand);
        let Self { op, options, operands, .. } = self;
        Rowwise { op: change(op), options, operands, arities: PhantomData }
    }

    /// Makes rows along one axis. A negative axis counts from the end.
    pub fn axis(self, axis: isize) -> Self {
        self.axes([axis])
    }

    /// Makes a row of all the elements along these axes.
    pub fn axes(mut self, axes: impl IntoIterator<Item = isize>) -> Self {
        self.options.axes = Some(axes.into_iter().collect());
        self
    }

    /// Chooses the type of the outputs.
    pub fn output_type(mut self, dtype: ElemType) -> Self {
        self.options.types.output = Some(dtype);
        self
    }

    /// Chooses the type to compute in, of 32 or 64 bits.
    pub fn accumulator_type(mut self, dtype: ElemType) -> Self {
        self.options.types.accumulator = Some(dtype);
        self
    }

    /// Gives a row the same bits whatever the size of its batch and its place in it.
    pub fn batch_invariant(mut self) -> Self {
        self.options.batch_invariant = true;
        self
    }

    /// Forces parts of the plan. A `split` above 1 gives each fold and each map its own launch.
    pub fn strategy(mut self, strategy: Strategy) -> Self {
        self.options.strategy = strategy;
        self
    }

    /// Plans for `hardware` in place of what the client reports.
    ///
    /// # Safety
    ///
    /// The client's device must have every feature and meet every limit that `hardware` claims.
    pub unsafe fn assume_hardware(mut self, hardware: Hardware) -> Self {
        self.options.hardware = Some(hardware);
        self
    }

    /// The plan that [`Self::run`] would follow. Print it with `{}`.
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run`].
    pub fn plan(&self, client: &Client, inputs: impl Inputs) -> Result<Plan> {
        let inputs = self.on_device(&inputs.tensors())?;
        Ok(Call::new(client, &self.op, &self.options, &inputs).prepare()?.0)
    }

    /// Runs it into new, row-major tensors.
    ///
    /// # Errors
    ///
    /// A bad request is refused before anything is launched. It has the errors of
    /// [`Reduction::run`](crate::Reduction::run). An operand must
    /// [`Broadcast`](crate::Error::Broadcast) to the input and be on the same device, and a number
    /// such as a negative epsilon is a [`BadArgument`](crate::Error::BadArgument).
    pub fn run(&self, client: &Client, inputs: impl Inputs) -> Result<Results::Of<TensorHandle>> {
        let inputs = self.on_device(&inputs.tensors())?;
        Call::new(client, &self.op, &self.options, &inputs).run().map(shaped::<Results>)
    }

    /// Runs it into the caller's tensors, in their own types and strides. An output with a value
    /// for each element may be one of the inputs.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let x = upload(client, &[7.0f32, 7.0], [2])?;
    /// softmax().run_into(client, &x, &x)?;
    /// assert_eq!(download::<f32>(client, &x)?, [0.5, 0.5]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run`]. It also refuses an output with the wrong
    /// [`OutputShape`](crate::Error::OutputShape) or [`OutputType`](crate::Error::OutputType), and
    /// one that has an [`Overlap`](crate::Error::Overlap) with a tensor that it is not. Nothing is
    /// written then.
    pub fn run_into(
        &self,
        client: &Client,
        inputs: impl Inputs,
        outputs: Results::Of<&TensorHandle>,
    ) -> Result<()> {
        let (inputs, mut flat) = (self.on_device(&inputs.tensors())?, SmallVec::<[_; 4]>::new());
        Results::scatter(outputs, &mut |output| flat.push(output));
        let call = Call::new(client, &self.op, &self.options, &inputs);
        Call { outputs: Some(&flat), ..call }.run().map(drop)
    }

    fn on_device<'b>(&self, inputs: &[&'b TensorHandle]) -> Result<SmallVec<[&'b TensorHandle; 4]>>
    where
        'a: 'b,
    {
        let operands = (inputs.len()..).zip(&self.operands);
        let operands = operands.map(|(at, operand)| operand.on_device(Operand::Input(at)));
        inputs.iter().copied().map(Ok).chain(operands).collect()
    }
}

/// Host calls, which work on the caller's own memory and need no client.
#[cfg(feature = "cpu")]
impl<'a, F: AnyOp, Results: Arity, Gradients> Rowwise<'a, F, Results, Gradients> {
    /// Runs it on slices or `ndarray` arrays, into results of the type that is asked for.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// let y: Vec<f32> = rms_norm(0.0).weight(&[1.0f32, 3.0]).eval(&[2.0f32, -2.0])?;
    /// assert_eq!(y, [1.0, -3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run`] and of [`Reduction::eval`](crate::Reduction::eval).
    pub fn eval<'b, R: HostResults<Results>>(&self, inputs: impl HostInputs<'b>) -> Result<R>
    where
        'a: 'b,
    {
        eval::eval(&self.op, &self.options, &self.on_host(inputs.views())?)
    }

    /// As [`Self::eval`], but into the caller's slices or arrays.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// let mut p = [0.0; 2];
    /// softmax().eval_into(&[3.0, 3.0], &mut p)?;
    /// assert_eq!(p, [0.5, 0.5]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run_into`].
    pub fn eval_into<'b, 'c>(
        &self,
        inputs: impl HostInputs<'b>,
        outputs: impl HostOutputs<'c, Results>,
    ) -> Result<()>
    where
        'a: 'b,
    {
        let (inputs, init) = (self.on_host(inputs.views())?, cubefold_tile::InitFrom::Identity);
        eval::eval_into(&self.op, &self.options, &inputs, outputs, init)
    }

    /// As [`Self::eval`], for an op of one input and one result, which overwrites the input.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// let mut x = [1.0, 5.0];
    /// layer_norm(0.0).eval_in_place(&mut x)?;
    /// assert_eq!(x, [-1.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run_into`].
    pub fn eval_in_place<'b>(&self, data: impl Into<HostViewMut<'b>>) -> Result<()>
    where
        'a: 'b,
    {
        let data = data.into();
        let inputs = self.on_host(smallvec::smallvec![data.0.clone()])?;
        eval::eval_in_place(&self.op, &self.options, &inputs, data)
    }

    fn on_host<'b>(&self, mut inputs: HostViews<'b>) -> Result<HostViews<'b>>
    where
        'a: 'b,
    {
        for operand in &self.operands {
            inputs.push(operand.on_host(Operand::Input(inputs.len()))?);
        }
        Ok(inputs)
    }
}
