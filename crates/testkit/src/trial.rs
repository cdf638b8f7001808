//! One generated call, checked against the reference.

use anyhow::{Context, Result, ensure};
use cubecl::ir::ElemType;

use cubefold_kernels::{Error, Hardware, Plan, Strategy, dtype};
use cubefold_reduce::plan::View;
use cubefold_tile::InitFrom;

use crate::case::hash;
use crate::lane::Lane;
use crate::number::Number;
use crate::ops::{Args, Request};
use crate::reference;
use crate::scan_reference::joined;
use crate::tensor::HostTensor;

/// How a tensor lies in its buffer.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// For each axis, from the last: a sort key, the padding after it, and a factor on its stride.
    /// A factor of 0 broadcasts it. Axes beyond the list are dense.
    pub axes: Vec<(u8, usize, usize)>,
    pub offset: usize,
    /// Unused elements after the view.
    pub slack: usize,
    /// A bit for each axis, from the last, that runs backwards. Only the host takes those.
    pub reversed: u8,
}

impl Layout {
    pub fn view(&self, dtype: ElemType, shape: &[usize]) -> View {
        let mut view = View { offset: self.offset, ..View::dense(dtype, shape) };
        let given = self.axes.iter().copied().chain(std::iter::repeat((u8::MAX, 0, 1)));
        let mut axes: Vec<_> = (0..shape.len()).rev().zip(given).collect();
        axes.sort_by_key(|&(_, (key, ..))| key);
        let mut stride = 1;
        for (axis, (_, padding, factor)) in axes {
            view.strides[axis] = stride * factor;
            stride = stride * factor.max(1) * shape[axis].max(1) + padding;
        }
        view.buffer_len = (view.end() as usize).max(self.offset) + self.slack;
        for (bit, axis) in (0..u8::BITS).zip((0..shape.len()).rev()) {
            if self.reversed >> bit & 1 == 1 && !shape.contains(&0) {
                view.offset += (shape[axis] - 1) * view.strides[axis];
                view.strides[axis] = view.strides[axis].wrapping_neg();
            }
        }
        view
    }
}

/// What the elements are like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    Spread,
    /// Three values, so that ties are everywhere.
    Ties,
    /// With rare NaNs, infinities, zeros, subnormals and integer limits.
    Awkward,
    /// Near the type's limits: all huge, all tiny, or ordinary but for a few huge ones.
    Extreme,
    /// Rising through the buffer.
    Ascending,
    Descending,
    Constant,
    /// Neighbouring values, which differ only in their last bits.
    Narrow,
    /// Nearly all `-inf`, or the least integer.
    Masked,
}

/// Which public call is made.
#[derive(Clone, Debug)]
pub enum Call {
    Run,
    Into(Layout),
    Onto(Layout),
    /// A stream of batches, which start at these shares, in 256ths, of the first reduced axis.
    Stream(Vec<u8>),
}

/// A call and its data.
#[derive(Clone, Debug)]
pub struct Trial {
    pub op: &'static str,
    pub args: Args,
    pub dtype: ElemType,
    pub shape: Vec<usize>,
    pub axes: Vec<isize>,
    pub drop_axes: bool,
    pub layout: Layout,
    pub data: Data,
    pub seed: u32,
    pub call: Call,
    pub offsets: Option<Vec<i64>>,
    pub batch_invariant: bool,
    pub strategy: Strategy,
}

/// The views of a planned trial.
pub struct Planned {
    pub request: Request,
    pub input: View,
    pub init: InitFrom,
    pub plan: Plan,
}

impl Trial {
    /// A plain `run` on a dense tensor.
    pub fn dense(op: &'static str, dtype: ElemType, shape: &[usize], axes: &[isize]) -> Self {
        Self {
            op,
            args: Args { correction: Some(1.0), ..Args::default() },
            dtype,
            shape: shape.into(),
            axes: axes.into(),
            drop_axes: false,
            layout: Layout::default(),
            data: Data::Spread,
            seed: 1,
            call: Call::Run,
            offsets: None,
            batch_invariant: false,
            strategy: Strategy::default(),
        }
    }

    /// Plans it, with no device.
    pub fn plan(&self, hardware: &Hardware) -> Result<Planned, Error> {
        let mut request = Request::new(self.op, self.args).expect("trials name known ops");
        request.axes = Some(self.axes.clone());
        request.drop_axes = self.drop_axes;
        request.offsets.clone_from(&self.offsets);
        request.batch_invariant = self.batch_invariant;
        let input = self.layout.view(self.dtype, &self.shape);
        let natural = match request.plan_new(hardware, &input) {
            Err(Error::NoWideIntegers { .. }) => {
                request.output_type = Some(dtype::widened(self.dtype));
                request.plan_new(hardware, &input)?
            }
            natural => natural?,
        };
        request.strategy = self.strategy;
        let (layout, init) = match &self.call {
            Call::Run | Call::Stream(_) => (None, InitFrom::Identity),
            Call::Into(layout) => (Some(layout), InitFrom::Identity),
            Call::Onto(layout) => (Some(layout), InitFrom::Cell),
        };
        let outputs = layout.map(|layout| {
            natural.outputs.iter().map(|it| layout.view(it.dtype, &it.shape)).collect::<Vec<_>>()
        });
        let plan = request.plan(hardware, &input, outputs.as_deref(), init)?;
        Ok(Planned { request, input, init, plan })
    }

    /// Runs the planned trial on poisoned memory, and checks the results and the gaps between them.
    pub fn check(&self, lane: &Lane, planned: &Planned) -> Result<()> {
        let Planned { request, init, plan, .. } = planned;
        let client = &lane.client;
        let (input, before) = self.tensors(planned);
        let outputs = match &self.call {
            Call::Run => request.results(lane, &input, None),
            Call::Into(_) | Call::Onto(_) => request.results(lane, &input, Some((&before, *init))),
            Call::Stream(shares) => {
                let batches = request.batches(&input.upload(client), shares);
                let outputs = request.run_stream(lane, &batches)?;
                let outputs = outputs.iter().map(|output| HostTensor::download(client, output));
                outputs.collect::<Result<Vec<_>>>().map(|outputs| match self.axes[..] {
                    [axis] if self.args.scan => joined(&outputs, before.len(), axis as usize),
                    _ => outputs,
                })
            }
        }?;
        let onto = before.first().filter(|_| *init == InitFrom::Cell);
        reference::check(request, &input, onto, &outputs).with_context(|| plan.to_string())?;

        let outputs =
            outputs.into_iter().filter(|_| matches!(self.call, Call::Into(_) | Call::Onto(_)));
        for (mut after, mut before) in outputs.zip(before) {
            for offset in before.view.clone().offsets() {
                after.set(offset, Number::Int(0));
                before.set(offset, Number::Int(0));
            }
            ensure!(after.bytes == before.bytes, "memory outside an output's view changed\n{plan}");
        }
        Ok(())
    }

    /// The input alone.
    pub fn input(&self) -> HostTensor {
        self.filled(&self.layout.view(self.dtype, &self.shape), self.seed, |value| value)
    }

    /// The input, and the outputs as they are before the call.
    pub fn tensors(&self, planned: &Planned) -> (HostTensor, Vec<HostTensor>) {
        let outputs = planned.plan.outputs.iter().map(|view| match planned.init {
            InitFrom::Identity => poisoned(view),
            InitFrom::Cell => self.filled(view, !self.seed, |value| self.as_result(value)),
        });
        (self.filled(&planned.input, self.seed, |value| value), outputs.collect())
    }

    /// A tensor with poison between its elements, so that a stray read shows.
    pub(crate) fn filled(
        &self,
        view: &View,
        seed: u32,
        map: impl Fn(Number) -> Number,
    ) -> HostTensor {
        let mut tensor = poisoned(view);
        let count = view.offsets().count();
        for offset in view.offsets() {
            tensor.set(offset, map(self.element(view, offset, hash(offset, seed), count)));
        }
        tensor
    }

    /// A value that the op could have written.
    fn as_result(&self, value: Number) -> Number {
        match (self.op, value) {
            ("any" | "all", _) => Number::Int(value.int() & 1),
            ("max_abs" | "l1_norm" | "sum_squares", Number::Float(value)) => {
                Number::Float(value.abs())
            }
            _ => value,
        }
    }

    fn element(&self, view: &View, offset: usize, noise: u32, count: usize) -> Number {
        let dtype = view.dtype;
        let ramp = 100.0 * offset as f64 / view.buffer_len as f64;
        // About six in the whole tensor.
        let rare = (noise >> 8) as usize % count.max(8) < 6;
        let pick = |values: &[f64]| Number::Float(values[noise as usize % values.len()]);
        match (self.data, dtype.is_float()) {
            // A sum may overflow on the way.
            (Data::Extreme, true) if self.op != "sum" => extreme(dtype, self.seed, noise, rare),
            (Data::Extreme, false) => {
                let least = i128::from(dtype.is_signed_int()) << (dtype.size_bits() - 1);
                Number::Int(least + [0, 1, -1, -2, -7][noise as usize % 5])
            }
            (Data::Awkward, true) if rare && self.op == "prod" => pick(&[f64::NAN, 0.0, -0.0]),
            // Products must not depend on where they overflow.
            (_, true) if self.op == "prod" => {
                if rare {
                    pick(&[1.5, 0.75, -1.25])
                } else {
                    pick(&[1.0, -1.0])
                }
            }
            (_, false) if self.op == "prod" => pick(&[1.0, 3.0, -1.0, 5.0]),
            (Data::Awkward, true) if rare => {
                let tiny = smallest_subnormal(dtype);
                pick(&[
                    f64::NAN,
                    -f64::NAN,
                    f64::INFINITY,
                    f64::NEG_INFINITY,
                    -0.0,
                    tiny,
                    -tiny,
                    2.0 * tiny,
                ])
            }
            (Data::Awkward, true) if self.seed.is_multiple_of(2) => pick(&[0.0, -0.0]),
            (Data::Awkward, false) if rare => {
                let half = 1i128 << (dtype.size_bits() - 1);
                Number::Int([half, half - 1, -1, 0][noise as usize % 4])
            }
            (Data::Ascending, _) => Number::Float(ramp),
            (Data::Descending, _) => Number::Float(100.0 - ramp),
            (Data::Constant, _) => Number::Float(7.0),
            (Data::Narrow, _) => {
                let mut bytes = [0; 8];
                Number::Float(1.0).write(dtype, &mut bytes);
                Number::read(
                    dtype,
                    &(u64::from_le_bytes(bytes) + u64::from(noise % 100)).to_le_bytes(),
                )
            }
            (Data::Masked, true) if !rare => Number::Float(f64::NEG_INFINITY),
            (Data::Masked, false) if !rare => {
                Number::Int(i128::from(dtype.is_signed_int()) << (dtype.size_bits() - 1))
            }
            (Data::Ties, _) => pick(&[-1.0, 0.0, 2.0]),
            (_, true) => Number::Float(f64::from(noise) / 2f64.powi(28) - 8.0),
            (_, false) => Number::Int(i128::from(noise >> 12) - (1 << 19)),
        }
    }
}

/// A float of `dtype` near one of its limits; `seed` chooses which, for a whole tensor.
pub fn extreme(dtype: ElemType, seed: u32, noise: u32, rare: bool) -> Number {
    let (least, greatest) = match dtype {
        dtype::F16 => (half::f16::MIN_POSITIVE.into(), half::f16::MAX.into()),
        dtype::F64 => (f64::MIN_POSITIVE, f64::MAX),
        _ => (f32::MIN_POSITIVE.into(), half::bf16::MAX.into()),
    };
    let share = 0.5 + f64::from(noise >> 1) / 2f64.powi(32);
    let sign = if noise & 1 == 0 { 1.0 } else { -1.0 };
    Number::Float(match seed % 6 {
        0 => greatest * share,
        1 => greatest.sqrt() * share * sign,
        2 => least * 4096.0 * share * sign,
        3 => least.sqrt() / 256.0 * share * f64::from(noise >> 1 & 1),
        4 => greatest.powf(0.9 * sign) * share,
        _ if rare => -greatest,
        _ => share,
    })
}

fn smallest_subnormal(dtype: ElemType) -> f64 {
    Number::read(dtype, &1u64.to_le_bytes()).float()
}

/// NaN for floats, and for integers a value that no trial gives.
pub(crate) fn poisoned(view: &View) -> HostTensor {
    let poison = if view.dtype.is_float() {
        Number::Float(f64::NAN)
    } else {
        Number::Int(0x7B7B_7B7B_7B7B_7B7B)
    };
    HostTensor::from_fn(view.clone(), |_| poison)
}
