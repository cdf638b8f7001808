//! The public call of scans.

use cubecl::client::Client;
use cubecl::ir::ElemType;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::Result;
use cubefold_reduce::op::{Arity, Op};
use cubefold_reduce::plan::{Hardware, Plan, ScanMode, Strategy};

#[cfg(feature = "cpu")]
use crate::api::host_operands::{HostInputs, HostOutputs, HostResults};
use crate::api::operands::Inputs;
use crate::api::reduction::{Reduction, reduce};
use crate::api::scan_stream::ScanStream;
use crate::api::segments::Segments;
#[cfg(feature = "cpu")]
use crate::{api::eval, host::view::HostViewMut, op::One};

/// Starts a scan along the last axis: each result is `op` of the elements up to its own.
///
/// ```
/// # use cubefold_kernels::prelude::*;
/// # fn example(client: &Client) -> Result<(), Error> {
/// let x = upload(client, &[4.0f32, 2.0, 6.0], [3])?;
/// let (sums, least) = scan((Sum, Min)).run(client, &x)?;
/// assert_eq!(download::<f32>(client, &sums)?, [4.0, 6.0, 12.0]);
/// assert_eq!(download::<f32>(client, &least)?, [4.0, 2.0, 2.0]);
/// # Ok(()) }
/// # #[cfg(feature = "cpu")]
/// # example(&Device::cpu().unwrap().client()).unwrap();
/// ```
pub fn scan<F: Op>(op: F) -> Scan<F> {
    Scan(reduce(op).axis(-1)).with_mode(|_| ())
}

/// A scan with its axis and options. It holds no tensor, so it can run many times.
///
/// Inputs are any strided view, and are never copied. The outputs have their shape.
#[derive(Clone, Debug)]
#[must_use = "a scan does nothing until it is run"]
pub struct Scan<F>(Reduction<F>);

/// The results of `F`: a `T`, or a tuple of them.
type Each<F, T> = <<F as Op>::Outputs as Arity>::Of<T>;

impl<F: Op> Scan<F> {
    /// Scans this axis. A negative axis counts from the end.
    pub fn axis(self, axis: isize) -> Self {
        Self(self.0.axis(axis))
    }

    /// Leaves each result's own element out, so that the first is that of no elements.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let counts = upload(client, &[3u32, 0, 4, 1], [4])?;
    /// let offsets = scan(Sum).exclusive().output_type(dtype::U32).run(client, &counts)?;
    /// assert_eq!(download::<u32>(client, &offsets)?, [0, 3, 3, 7]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    pub fn exclusive(self) -> Self {
        self.with_mode(|mode| mode.exclusive = true)
    }

    /// Runs from the far end. Indices still count from the start of the axis.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let rewards = upload(client, &[1.0f32, 2.0, 4.0], [3])?;
    /// let discount = upload(client, &[0.5f32], [1])?;
    /// let returns = scan(Recurrence).reverse().run(client, [&rewards, &discount])?;
    /// assert_eq!(download::<f32>(client, &returns)?, [3.0, 4.0, 4.0]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    pub fn reverse(self) -> Self {
        self.with_mode(|mode| mode.reverse = true)
    }

    /// Restarts at each offset of `segments`. What lies before the first offset is scanned as a
    /// segment too, and so is what lies after the last.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let x = upload(client, &[1.0f32, 2.0, 3.0, 4.0], [4])?;
    /// let sums = scan(Sum).segments(&Segments::from_host(client, &[0, 2, 4])?).run(client, &x)?;
    /// assert_eq!(download::<f32>(client, &sums)?, [1.0, 3.0, 3.0, 7.0]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    pub fn segments(self, segments: &Segments) -> Self {
        Self(self.0.segments(segments))
    }

    /// As [`Reduction::output_type`].
    pub fn output_type(self, dtype: ElemType) -> Self {
        Self(self.0.output_type(dtype))
    }

    /// As [`Reduction::index_type`].
    pub fn index_type(self, dtype: ElemType) -> Self {
        Self(self.0.index_type(dtype))
    }

    /// As [`Reduction::accumulator_type`].
    pub fn accumulator_type(self, dtype: ElemType) -> Self {
        Self(self.0.accumulator_type(dtype))
    }

    /// Forces the `reader`, `width`, `tile`, `sharing`, `units`, `split` or `wide_addresses` of the
    /// passes that read the elements. One that cannot run is an error.
    pub fn strategy(self, strategy: Strategy) -> Self {
        Self(self.0.strategy(strategy))
    }

    /// Plans for `hardware` in place of what the client reports.
    ///
    /// # Safety
    ///
    /// The client's device must have every feature and meet every limit that `hardware` claims.
    pub unsafe fn assume_hardware(self, hardware: Hardware) -> Self {
        // SAFETY: the caller vouches for the device.
        Self(unsafe { self.0.assume_hardware(hardware) })
    }

    /// The plan that [`Self::run`] would follow. Print it with `{}`.
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run`].
    pub fn plan(&self, client: &Client, inputs: impl Inputs) -> Result<Plan> {
        self.0.plan(client, inputs)
    }

    /// Scans into new, row-major tensors.
    ///
    /// # Errors
    ///
    /// It has those of [`Reduction::run`], except that an empty axis is no error.
    pub fn run(&self, client: &Client, inputs: impl Inputs) -> Result<Each<F, TensorHandle>> {
        self.0.run(client, inputs)
    }

    /// Scans into the caller's tensors, in their own types and strides. An output may be an input
    /// itself, with the same view and type.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let x = upload(client, &[1i32, 2, 3], [3])?;
    /// scan(Sum).run_into(client, &x, &x)?;
    /// assert_eq!(download::<i32>(client, &x)?, [1, 3, 6]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Reduction::run_into`]. An output that shares memory with an input in any
    /// other way is an [`Overlap`](crate::Error::Overlap).
    pub fn run_into(
        &self,
        client: &Client,
        inputs: impl Inputs,
        outputs: Each<F, &TensorHandle>,
    ) -> Result<()> {
        self.0.run_into(client, inputs, outputs)
    }

    /// Starts a stream of batches, each of which goes on from the one before.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # fn example(client: &Client) -> Result<(), Error> {
    /// let mut stream = scan(Mean).stream();
    /// stream.push(client, &upload(client, &[1.0f32, 3.0], [2])?)?;
    /// let means = stream.push(client, &upload(client, &[5.0f32, 7.0], [2])?)?;
    /// assert_eq!(download::<f32>(client, &means)?, [3.0, 4.0]);
    /// # Ok(()) }
    /// # #[cfg(feature = "cpu")]
    /// # example(&Device::cpu().unwrap().client()).unwrap();
    /// ```
    pub fn stream(self) -> ScanStream<F> {
        let Reduction { op, options } = self.with_mode(|mode| mode.streamed = true).0;
        ScanStream::new(op, options)
    }

    fn with_mode(mut self, change: impl FnOnce(&mut ScanMode)) -> Self {
        change(self.0.options.scan.get_or_insert_default());
        self
    }
}

/// Host calls, which scan the caller's own memory and need no client.
#[cfg(feature = "cpu")]
impl<F: Op> Scan<F> {
    /// Scans slices or `ndarray` arrays where they lie, into results of the type that is asked for.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// let offsets: Vec<usize> = scan(Sum).exclusive().eval(&[3u32, 0, 4, 1])?;
    /// assert_eq!(offsets, [0, 3, 3, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Reduction::eval`].
    pub fn eval<'a, R: HostResults<F::Outputs>>(&self, inputs: impl HostInputs<'a>) -> Result<R> {
        self.0.eval(inputs)
    }

    /// As [`Self::eval`], but into the caller's slices or arrays.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// let mut highs = [0.0; 3];
    /// scan(Max).eval_into(&[2.0, 1.0, 5.0], &mut highs)?;
    /// assert_eq!(highs, [2.0, 2.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Reduction::eval_into`].
    pub fn eval_into<'a, 'b>(
        &self,
        inputs: impl HostInputs<'a>,
        outputs: impl HostOutputs<'b, F::Outputs>,
    ) -> Result<()> {
        self.0.eval_into(inputs, outputs)
    }

    /// As [`Reduction::warm_up`].
    ///
    /// # Errors
    ///
    /// It has those of [`Self::run`].
    pub fn warm_up(
        &self,
        dtypes: &[ElemType],
        shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
    ) -> Result<()> {
        self.0.warm_up(dtypes, shapes)
    }
}

#[cfg(feature = "cpu")]
impl<F: Op<Outputs = One>> Scan<F> {
    /// As [`Self::eval`], but the results overwrite `data`, the op's one input.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// let mut counts = [3u32, 0, 4, 1];
    /// scan(Sum).exclusive().eval_in_place(&mut counts)?;
    /// assert_eq!(counts, [0, 3, 3, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::eval_into`].
    pub fn eval_in_place<'a>(&self, data: impl Into<HostViewMut<'a>>) -> Result<()> {
        let data = data.into();
        let inputs = [data.0.clone()];
        eval::eval_in_place(&self.0.op, &self.0.options, &inputs, data)
    }
}
