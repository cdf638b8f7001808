//! The public call.

use cubecl::client::Client;
use cubecl::ir::ElemType;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::Result;
use cubefold_reduce::adapt::Broadcast;
use cubefold_reduce::op::{Arity, Map, Op, Reducer};
use cubefold_reduce::plan::{Hardware, ListMode, Plan, Strategy};
use cubefold_tile::InitFrom;
use smallvec::SmallVec;

use crate::api::call::{Call, Options};
#[cfg(feature = "cpu")]
use crate::api::eval;
#[cfg(feature = "cpu")]
use crate::api::host_operands::{HostInputs, HostOutputs, HostResults};
use crate::api::operands::{Inputs, shaped};
use crate::api::partial::Partial;
use crate::api::rowwise::Rowwise;
use crate::api::segments::Segments;
use crate::api::stream::Stream;

/// Starts a reduction of all axes with `op`.
///
/// ```
/// # use cubefold_kernels::prelude::*;
/// # fn example(client: &Client) -> Result<(), Error> {
/// let x = upload(client, &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
/// let (total, largest) = reduce((Sum, Max)).run(client, &x)?;
/// assert_eq!(download::<f32>(client, &total)?, [21.0]);
/// assert_eq!(download::<f32>(client, &largest)?, [6.0]);
/// # Ok(()) }
/// # #[cfg(feature = "cpu")]
/// # example(&Device::cpu().unwrap().client()).unwrap();
/// ```
pub fn reduce<F: Reducer>(op: F) -> Reduction<F> {
    Reduction { op, options: Options::default() }
}

/// An op with its axes and options. It holds no tensor, so it can run many times.
///
/// Inputs are any strided view, and are never copied. A call with a client returns once the work
/// is queued, and a host call once it is done.
#[derive(Clone, Debug)]
#[must_use = "a reduction does nothing until it is run"]
pub struct Reduction<F> {
    pub(super) op: F,
    pub(super) options: Options,
}

/// The results of `F`: a `T`, or a tuple of them.
type Each<F, T> = <<F as Reducer>::Results as Arity>::Of<T>;

impl<F: Reducer> Reduction<F> {
    /// Reduces one axis. A negative axis counts from the end.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let x = upload(client, &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
    /// let sums = reduce(Sum).axis(-1).run(client, &x)?;
    /// assert_eq!(sums.shape()[..], [2, 1]);
    /// assert_eq!(download::<f32>(client, &sums)?, [6.0, 15.0]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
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
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let x = upload(client, &[1.0f32, 2.0, 3.0], [3])?;
    /// let segments = Segments::from_host(client, &[0, 2, 2, 3])?;
    /// let sums = reduce(Sum).segments(&segments).run(client, &x)?;
    /// assert_eq!(download::<f32>(client, &sums)?, [3.0, 0.0, 3.0]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    pub fn segments(mut self, segments: &Segments) -> Self {
        self.options.segments = Some(segments.clone());
        self
    }

    /// Takes its inputs as a list of tensors of any shapes, and folds all their elements into one
    /// result, in a few launches.
    ///
    /// An index counts through the tensors in turn. An op of several inputs takes a list for each,
    /// one after another.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let gradients = vec![upload(client, &[1.0f32; 24], [4, 6])?, upload(client, &[5.0f32], [])?];
    /// let norm = reduce(L2Norm).together().run(client, &gradients)?;
    /// assert_eq!(download::<f32>(client, &norm)?, [7.0]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// A call refuses [`MixedTypes`](crate::Error::MixedTypes), and lists of unequal
    /// [length](crate::Error::ListLength). A selection, chosen axes, segments and batch invariance
    /// are [`Unsupported`](crate::Error::Unsupported).
    pub fn together(mut self) -> Self {
        self.options.list = Some(ListMode::Together);
        self
    }

    /// As [`Self::together`], but it folds each tensor alone. The outputs have one axis, with a
    /// result for each tensor.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let (a, b) = (upload(client, &[1.0f32; 16], [4, 4])?, upload(client, &[-5.0f32], [1])?);
    /// let norms = reduce(L2Norm).each().run(client, [&a, &b])?;
    /// assert_eq!(download::<f32>(client, &norms)?, [4.0, 5.0]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::together`], and it gives no partial result.
    pub fn each(mut self) -> Self {
        self.options.list = Some(ListMode::Each);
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
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run`], and it refuses a batch-invariant reduction.
    #[cfg(feature = "autotune")]
    pub fn autotune(self, client: &Client, inputs: impl Inputs) -> Result<Self> {
        let fastest = crate::api::autotune::fastest(self.call(client, &inputs.tensors()))?;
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

    /// Maps each element together with the results of its cell, which gives a tensor of the input's
    /// shape. `map` takes the input tensors, and then each result of the op.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let x = upload(client, &[1.0f32, 2.0, 5.0], [3])?;
    /// let unit = reduce(MinMax).broadcast(map!(|x, low, high| (x - low) / (high - low)));
    /// assert_eq!(download::<f32>(client, &unit.run(client, &x)?)?, [0.0, 0.25, 1.0]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    pub fn broadcast<M: Map>(self, map: M) -> Rowwise<'static, Broadcast<F, M>>
    where
        F: Op,
    {
        Rowwise::new(Broadcast(self.op, map), self.options)
    }

    /// The plan that [`Self::run`] would follow. Print it with `{}`.
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run`].
    pub fn plan(&self, client: &Client, inputs: impl Inputs) -> Result<Plan> {
        Ok(self.call(client, &inputs.tensors()).prepare()?.0)
    }

    /// Reduces into new, row-major tensors.
    ///
    /// # Errors
    ///
    /// A bad request is refused before anything is launched. The usual causes are an axis that is
    /// [`AxisOutOfRange`](crate::Error::AxisOutOfRange) or a
    /// [`DuplicateAxis`](crate::Error::DuplicateAxis), an [`EmptyAxis`](crate::Error::EmptyAxis)
    /// for an op such as `Max`, inputs that do not [`Broadcast`](crate::Error::Broadcast), a view
    /// that is [`OutOfBounds`](crate::Error::OutOfBounds), and an
    /// [`UnsupportedType`](crate::Error::UnsupportedType). A failure of the device appears later,
    /// when a result is read.
    pub fn run(&self, client: &Client, inputs: impl Inputs) -> Result<Each<F, TensorHandle>> {
        self.call(client, &inputs.tensors()).run().map(shaped::<F::Results>)
    }

    /// Reduces into the caller's tensors, in their own types and strides. Memory outside their
    /// views is untouched.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let x = upload(client, &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
    /// let means = upload(client, &[0.0f32; 3], [3])?;
    /// reduce(Mean).axis(0).drop_axes().run_into(client, &x, &means)?;
    /// assert_eq!(download::<f32>(client, &means)?, [2.5, 3.5, 4.5]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run`]. It also refuses an output with the wrong
    /// [`OutputShape`](crate::Error::OutputShape) or [`OutputType`](crate::Error::OutputType), and
    /// one that has an [`Overlap`](crate::Error::Overlap) with another tensor. Nothing is written
    /// then.
    pub fn run_into(
        &self,
        client: &Client,
        inputs: impl Inputs,
        outputs: Each<F, &TensorHandle>,
    ) -> Result<()> {
        self.run_with(client, &inputs.tensors(), outputs, InitFrom::Identity)
    }

    /// Folds onto what the caller's tensor holds: for a sum, `output += sum(input)`.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let total = upload(client, &[10.0f32], [1])?;
    /// reduce(Sum).accumulate_into(client, &upload(client, &[1.0f32, 2.0], [2])?, &total)?;
    /// assert_eq!(download::<f32>(client, &total)?, [13.0]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run_into`]. An op whose output is not its state, such as a mean, is
    /// [`NotResumable`](crate::Error::NotResumable).
    pub fn accumulate_into(
        &self,
        client: &Client,
        inputs: impl Inputs,
        outputs: Each<F, &TensorHandle>,
    ) -> Result<()> {
        self.run_with(client, &inputs.tensors(), outputs, InitFrom::Cell)
    }

    /// Stops before the finish, and returns the state, which can merge with others.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let (first, second) = (upload(client, &[1.0f32], [1])?, upload(client, &[2.0f32, 6.0], [2])?);
    /// let mut state = reduce(Mean).partial(client, &first)?;
    /// state.merge(client, &reduce(Mean).partial(client, &second)?)?;
    /// assert_eq!(download::<f32>(client, &state.finish(client)?)?, [3.0]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run`], and it refuses `Median` and segments.
    pub fn partial(&self, client: &Client, inputs: impl Inputs) -> Result<Partial<F::Results>> {
        Partial::of(self.call(client, &inputs.tensors()))
    }

    /// Starts a stream of batches, which follow each other along the first reduced axis.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let mut stream = reduce(Max).stream();
    /// for batch in [[1.0f32, 7.0], [3.0, 2.0]] {
    ///     stream.push(client, &upload(client, &batch, [2])?)?;
    /// }
    /// assert_eq!(download::<f32>(client, &stream.finish(client)?)?, [7.0]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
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

/// Host calls, which reduce the caller's own memory and need no client.
#[cfg(feature = "cpu")]
impl<F: Reducer> Reduction<F> {
    /// Reduces slices or `ndarray` arrays where they lie, into results of the type that is asked for.
    ///
    /// A small input runs on the calling thread, and a large one also on rayon's current pool.
    ///
    /// ```
    /// use cubefold_kernels::ndarray::{Array1, array};
    /// # use cubefold_kernels::prelude::*;
    ///
    /// let total: f32 = reduce(Sum).eval(&[1.0f32, 2.0, 3.0])?;
    /// assert_eq!(total, 6.0);
    /// let x = array![[1.0, 5.0, 2.0], [9.0, 4.0, 3.0]];
    /// let (best, at): (Array1<f64>, Vec<usize>) = reduce(MaxWithIndex).axis(1).eval(&x)?;
    /// assert_eq!((best, at), (array![5.0, 9.0], vec![1, 0]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run`]. An element type that cannot hold its result is an
    /// [`OutputType`](crate::Error::OutputType). A number for several results, or an array whose rank
    /// fits neither with the reduced axes nor without, is a [`ResultShape`](crate::Error::ResultShape).
    pub fn eval<'a, R: HostResults<F::Results>>(&self, inputs: impl HostInputs<'a>) -> Result<R> {
        inputs.with_views(|inputs| eval::eval(&self.op, &self.options, inputs))
    }

    /// As [`Self::eval`], but into the caller's slices or arrays, with the reduced axes or without.
    /// Nothing but their own elements is touched.
    ///
    /// ```
    /// # use cubefold_kernels::ndarray::array;
    /// # use cubefold_kernels::prelude::*;
    /// let mut means = [0.0; 2];
    /// reduce(Mean).axis(0).eval_into(&array![[1.0, 2.0], [3.0, 6.0]], &mut means)?;
    /// assert_eq!(means, [2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run_into`].
    pub fn eval_into<'a, 'b>(
        &self,
        inputs: impl HostInputs<'a>,
        outputs: impl HostOutputs<'b, F::Results>,
    ) -> Result<()> {
        inputs.with_views(|inputs| {
            eval::eval_into(&self.op, &self.options, inputs, outputs, InitFrom::Identity)
        })
    }

    /// As [`Self::accumulate_into`], on the host: for a sum, `output += sum(input)`.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// let mut total = [10.0];
    /// reduce(Sum).eval_onto(&[1.0, 2.0], &mut total)?;
    /// assert_eq!(total, [13.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::accumulate_into`].
    pub fn eval_onto<'a, 'b>(
        &self,
        inputs: impl HostInputs<'a>,
        outputs: impl HostOutputs<'b, F::Results>,
    ) -> Result<()> {
        inputs.with_views(|inputs| {
            eval::eval_into(&self.op, &self.options, inputs, outputs, InitFrom::Cell)
        })
    }

    /// Compiles the kernels of host calls on row-major inputs of each of `shapes`, side by side, so
    /// that those calls need not wait. `dtypes` has the type of each input.
    ///
    /// It is for results of the default types, or of those that [`Self::output_type`] and
    /// [`Self::index_type`] chose. Any thread may call it, as all share the kernels.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// let norms = reduce(L2Norm).axis(-1);
    /// norms.warm_up(&[dtype::F32], [[1, 768], [4096, 768]])?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run`].
    pub fn warm_up(
        &self,
        dtypes: &[ElemType],
        shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
    ) -> Result<()> {
        eval::warm_up(&self.op, &self.options, dtypes, &mut shapes.into_iter())
    }
}
