//! The public call.

use cubecl::client::Client;
use cubecl::ir::ElemType;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::Result;
use cubefold_reduce::op::{Arity, Op};
use cubefold_reduce::plan::{Hardware, Plan, Strategy};
use cubefold_tile::InitFrom;
use smallvec::SmallVec;

use crate::launch::{Call, Options};

/// Starts a reduction of all axes with `op`.
pub fn reduce<F: Op>(op: F) -> Reduction<F> {
    Reduction { op, options: Options::default() }
}

/// An op with its axes and options. It holds no tensor, so it can run many times.
///
/// Inputs are any strided view, and are never copied. Calls return once the work is queued.
#[derive(Clone, Debug)]
#[must_use = "a reduction does nothing until it is run"]
pub struct Reduction<F> {
    op: F,
    options: Options,
}

/// The inputs of an op: `&x`, or `[&x, &y]` for one that takes several.
pub trait Inputs {
    /// The tensors, in order.
    fn tensors(&self) -> &[&TensorHandle];
}

impl Inputs for &TensorHandle {
    fn tensors(&self) -> &[&TensorHandle] {
        std::slice::from_ref(self)
    }
}

impl<const N: usize> Inputs for [&TensorHandle; N] {
    fn tensors(&self) -> &[&TensorHandle] {
        self
    }
}

/// The results of `F`: a `T`, or a tuple of them.
type Each<F, T> = <<F as Op>::Outputs as Arity>::Of<T>;

impl<F: Op> Reduction<F> {
    /// Reduces one axis. A negative axis counts from the end.
    pub fn axis(self, axis: isize) -> Self {
        self.axes([axis])
    }

    /// Reduces these axes. An empty list reduces nothing.
    pub fn axes(mut self, axes: impl IntoIterator<Item = isize>) -> Self {
        self.options.axes = Some(axes.into_iter().collect());
        self
    }

    /// Drops the reduced axes from the outputs. By default they stay, with length 1.
    pub fn drop_axes(mut self) -> Self {
        self.options.drop_axes = true;
        self
    }

    /// Chooses the type of value outputs. An integer sum or product wraps at its width.
    pub fn output_type(mut self, dtype: ElemType) -> Self {
        self.options.types.output = Some(dtype);
        self
    }

    /// Chooses the type of index and count outputs. One that is too narrow is an error.
    pub fn index_type(mut self, dtype: ElemType) -> Self {
        self.options.types.index = Some(dtype);
        self
    }

    /// Chooses the type to accumulate in, of 32 or 64 bits.
    pub fn accumulator_type(mut self, dtype: ElemType) -> Self {
        self.options.types.accumulator = Some(dtype);
        self
    }

    /// Forces parts of the plan. One that cannot run is an error.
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
    pub fn plan(&self, client: &Client, inputs: impl Inputs) -> Result<Plan> {
        self.call(client, inputs.tensors()).plan()
    }

    /// Reduces into new, row-major tensors.
    pub fn run(&self, client: &Client, inputs: impl Inputs) -> Result<Each<F, TensorHandle>> {
        let mut outputs = self.call(client, inputs.tensors()).run()?.into_iter();
        Ok(F::Outputs::gather(&mut || outputs.next().expect("the planner counted the outputs")))
    }

    /// Reduces into the caller's tensors, in their own types and strides. Memory outside their
    /// views is untouched.
    pub fn run_into(
        &self,
        client: &Client,
        inputs: impl Inputs,
        outputs: Each<F, &TensorHandle>,
    ) -> Result<()> {
        self.run_with(client, inputs.tensors(), outputs, InitFrom::Identity)
    }

    /// Folds onto what the caller's tensor holds: for a sum, `output += sum(input)`.
    ///
    /// It is refused for an op whose output is not its state, such as a mean.
    pub fn accumulate_into(
        &self,
        client: &Client,
        inputs: impl Inputs,
        outputs: Each<F, &TensorHandle>,
    ) -> Result<()> {
        self.run_with(client, inputs.tensors(), outputs, InitFrom::Cell)
    }

    fn run_with(
        &self,
        client: &Client,
        inputs: &[&TensorHandle],
        outputs: Each<F, &TensorHandle>,
        init: InitFrom,
    ) -> Result<()> {
        let mut flat = SmallVec::<[_; 2]>::new();
        F::Outputs::scatter(outputs, &mut |output| flat.push(output));
        Call { outputs: Some(&flat), init, ..self.call(client, inputs) }.run().map(drop)
    }

    fn call<'a>(&'a self, client: &'a Client, inputs: &'a [&'a TensorHandle]) -> Call<'a> {
        Call {
            client,
            op: &self.op,
            options: &self.options,
            inputs,
            outputs: None,
            init: InitFrom::Identity,
        }
    }
}
