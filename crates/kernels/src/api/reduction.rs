//! The public call.

use cubecl::client::Client;
use cubecl::ir::ElemType;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::Result;
use cubefold_reduce::op::{Arity, Reducer};
use cubefold_reduce::plan::{Hardware, Plan, Strategy};
use cubefold_tile::InitFrom;
use smallvec::SmallVec;

use crate::api::call::{Call, Options};
use crate::api::operands::{Inputs, shaped};
use crate::api::partial::Partial;
use crate::api::segments::Segments;
use crate::api::stream::Stream;

/// Starts a reduction of all axes with `op`.
pub fn reduce<F: Reducer>(op: F) -> Reduction<F> {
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

/// The results of `F`: a `T`, or a tuple of them.
type Each<F, T> = <<F as Reducer>::Results as Arity>::Of<T>;

impl<F: Reducer> Reduction<F> {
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

    /// Reduces each of `segments` of the one reduced axis, which then has a result for each.
    ///
    /// An empty segment gives the op's value for no elements. An op that has none gives its
    /// identity, and the length of the axis as its index.
    pub fn segments(mut self, segments: &Segments) -> Self {
        self.options.segments = Some(segments.clone());
        self
    }

    /// Counts indices from `first_index`, for an input that is a later part of a larger one.
    pub fn starting_at(mut self, first_index: usize) -> Self {
        self.options.first_index = first_index;
        self
    }

    /// Gives a row the same bits whatever the size of its batch and its place in it.
    pub fn batch_invariant(mut self) -> Self {
        self.options.batch_invariant = true;
        self
    }

    /// Forces parts of the plan. One that cannot run is an error.
    pub fn strategy(mut self, strategy: Strategy) -> Self {
        self.options.strategy = strategy;
        self
    }

    /// Forces the strategy that is fastest on `inputs`, for use on inputs of that shape.
    ///
    /// The candidates are timed once for each op and class of shape, so the bits of a result can
    /// differ from one process to the next.
    #[cfg(feature = "autotune")]
    pub fn autotune(self, client: &Client, inputs: impl Inputs) -> Result<Self> {
        let fastest = crate::api::autotune::fastest(self.call(client, inputs.tensors()))?;
        Ok(self.strategy(fastest))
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
        Ok(self.call(client, inputs.tensors()).prepare()?.0)
    }

    /// Reduces into new, row-major tensors.
    pub fn run(&self, client: &Client, inputs: impl Inputs) -> Result<Each<F, TensorHandle>> {
        self.call(client, inputs.tensors()).run().map(shaped::<F::Results>)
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

    /// Stops before the finish, and returns the state, which can merge with others.
    pub fn partial(&self, client: &Client, inputs: impl Inputs) -> Result<Partial<F::Results>> {
        Partial::of(self.call(client, inputs.tensors()))
    }

    /// Starts a stream of batches, which follow each other along the first reduced axis.
    pub fn stream(self) -> Stream<F> {
        Stream::new(self.op, self.options)
    }

    fn run_with(
        &self,
        client: &Client,
        inputs: &[&TensorHandle],
        outputs: Each<F, &TensorHandle>,
        init: InitFrom,
    ) -> Result<()> {
        let mut flat = SmallVec::<[_; 2]>::new();
        F::Results::scatter(outputs, &mut |output| flat.push(output));
        Call { outputs: Some(&flat), init, ..self.call(client, inputs) }.run().map(drop)
    }

    fn call<'a>(&'a self, client: &'a Client, inputs: &'a [&'a TensorHandle]) -> Call<'a> {
        Call::new(client, &self.op, &self.options, inputs)
    }
}
