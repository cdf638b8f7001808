//! Seeded random calls of row ops, in any layout and under forced strategies.

use anyhow::{Context, Result, ensure};
use cubecl::ir::ElemType;
use cubefold_kernels::dtype::{BF16, BOOL, F16, F32, F64, I32, I64};
use cubefold_kernels::{Error, Hardware, Reader, Sharing, Strategy};

use super::{ROW_OPS, Stage};
use crate::case::hash;
use crate::number::Number;
use crate::ops::{Args, Request};
use crate::tensor::HostTensor;
use crate::trial::{Data, Layout, Trial};

/// Lengths around the edges of vectors, tiles and teams.
const LENS: [usize; 16] = [1, 2, 3, 4, 5, 8, 15, 16, 17, 32, 40, 64, 100, 131, 256, 1000];

/// A call of a row op, with its operands.
#[derive(Clone, Debug)]
pub struct RowTrial {
    /// The op and its input.
    pub call: Trial,
    /// Each further operand: its name, type, shape and layout.
    pub with: Vec<(&'static str, ElemType, Vec<usize>, Layout)>,
}

struct Dice {
    seed: u32,
    rolls: usize,
    /// Whether axes may run backwards.
    reverses: bool,
}

impl Dice {
    fn roll(&mut self, sides: usize) -> usize {
        self.rolls += 1;
        hash(self.rolls, self.seed) as usize % sides
    }

    fn one_in(&mut self, sides: usize) -> bool {
        self.roll(sides) == 0
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.roll(options.len())]
    }

    fn layout(&mut self) -> Layout {
        if self.one_in(2) {
            return Layout::default();
        }
        let axes =
            (0..4).map(|_| (self.roll(3) as u8, self.pick(&[0, 0, 3]), self.pick(&[1, 1, 1, 2])));
        let axes = axes.collect();
        let reversed = self.roll(16) as u8 * u8::from(self.reverses);
        Layout { axes, offset: self.pick(&[0, 1, 8]), slack: 0, reversed }
    }

    /// A shape that broadcasts to `shape`: that of a row, or any.
    fn part_of(&mut self, shape: &[usize], axes: &[isize]) -> Vec<usize> {
        let any = self.one_in(3);
        let mut has = |axis| if any { self.one_in(2) } else { axes.contains(&axis) };
        (0..).zip(shape).map(|(axis, &len)| if has(axis) { len } else { 1 }).collect()
    }
}

impl RowTrial {
    /// A call on a dense tensor. Its operands have one row's shape, and with `grad` it trains.
    pub fn dense(
        op: &'static str,
        dtype: ElemType,
        shape: &[usize],
        axis: usize,
        grad: bool,
    ) -> Self {
        let row =
            (0..).zip(shape).map(|(at, &len)| if at == axis { len } else { 1 }).collect::<Vec<_>>();
        let kept = [&shape[..axis], &shape[axis + 1..]].concat();
        let mut with = match op {
            "layer_norm" => vec![("weight", dtype, row.clone()), ("bias", dtype, row)],
            "rms_norm" => vec![("weight", dtype, row)],
            "cross_entropy" => vec![("targets", I32, kept.clone())],
            _ => Vec::new(),
        };
        with.extend(
            grad.then(|| ("grad", dtype, if op == "cross_entropy" { kept } else { shape.into() })),
        );
        let with =
            with.into_iter().map(|(name, dtype, shape)| (name, dtype, shape, Layout::default()));
        let call =
            Trial { args: Args::default(), ..Trial::dense(op, dtype, shape, &[axis as isize]) };
        Self { call, with: with.collect() }
    }

    /// Trial `seed` for `hardware`, of at most `most` elements. It `reverses` axes only if told to.
    pub fn random(seed: u32, hardware: &Hardware, most: usize, reverses: bool) -> Self {
        let dice = &mut Dice { seed, rolls: 0, reverses };
        let supported = |dtype| if hardware.types.contains(dtype) { dtype } else { F32 };
        let (op, dtype) =
            (dice.pick(&ROW_OPS), supported(dice.pick(&[F32, F32, F32, F16, BF16, F64])));
        let mut shape: Vec<_> =
            (0..=dice.roll(3) + dice.roll(2)).map(|_| dice.pick(&LENS)).collect();
        while shape.iter().product::<usize>() > most {
            let axis = dice.roll(shape.len());
            shape[axis] = shape[axis].div_ceil(4);
        }
        let first = if dice.one_in(2) { shape.len() - 1 } else { dice.roll(shape.len()) };
        let mut trial = Self::dense(op, dtype, &shape, first, dice.one_in(2));
        let Self { call, with } = &mut trial;
        if op != "cross_entropy" {
            call.axes = (0..shape.len())
                .filter(|&it| it == first || dice.one_in(4))
                .map(|it| it as isize)
                .collect();
        }

        let mut data = vec![Data::Spread, Data::Spread, Data::Ties, Data::Awkward, Data::Constant];
        match op {
            "cross_entropy" => {
                call.args.label_smoothing = Some(0.2).filter(|_| dice.one_in(3));
                call.args.ignore_index = Some(0).filter(|_| dice.one_in(3));
                with[0].1 = if hardware.types.contains(I64) { dice.pick(&[I32, I64]) } else { I32 };
            }
            "layer_norm" | "rms_norm" => {
                call.args.epsilon = Some(dice.pick(&[1e-12, 1e-5, 0.5]));
                with.retain(|operand| operand.0 == "grad" || !dice.one_in(3));
                for operand in with.iter_mut().filter(|operand| operand.0 != "grad") {
                    operand.2 = dice.part_of(&shape, &call.axes);
                }
                // The reference cannot square what is extreme in its own type.
                data.extend(
                    [Data::Narrow].into_iter().chain((dtype != F64).then_some(Data::Extreme)),
                );
            }
            _ => {
                call.args.scale = Some(0.3).filter(|_| dice.one_in(3));
                let mask = (
                    "mask",
                    dice.pick(&[dtype, BOOL]),
                    dice.part_of(&shape, &call.axes),
                    Layout::default(),
                );
                with.extend(dice.one_in(3).then_some(mask));
                data.extend([Data::Masked, Data::Ascending]);
            }
        }
        with.iter_mut().for_each(|operand| operand.3 = dice.layout());
        (call.data, call.seed, call.layout) = (dice.pick(&data), seed, dice.layout());
        call.batch_invariant = dice.one_in(8);
        let base = Strategy::default();
        call.strategy = match dice.roll(10) {
            0 | 1 => Strategy { split: Some(2), ..base },
            2 => Strategy {
                reader: Some(dice.pick(&[Reader::Parallel, Reader::Perpendicular])),
                ..base
            },
            3 if hardware.is_cpu() => Strategy { units: Some(2), ..base },
            3 => Strategy { sharing: Some(Sharing::Group(dice.pick(&[2, 8, 64]))), ..base },
            _ => base,
        };
        trial
    }

    /// The call, with its operands, and its input.
    pub fn request(&self) -> (Request, HostTensor) {
        let Self { call, with } = self;
        let mut request = Request::new(call.op, call.args).expect("trials name known ops");
        (request.axes, request.strategy) = (Some(call.axes.clone()), call.strategy);
        request.batch_invariant = call.batch_invariant;
        let plain = Trial { data: Data::Spread, ..call.clone() };
        let classes = call.shape[call.axes[0] as usize] as i128;
        for (seed, (name, dtype, shape, layout)) in (call.seed + 1..).zip(with) {
            let value = |noise: Number| match (*name, noise.int().rem_euclid(20)) {
                ("targets", 0) => Number::Int(-100),
                ("targets", 1) => Number::Int(classes),
                ("targets", _) => Number::Int(noise.int().rem_euclid(classes)),
                (_, rest) if *dtype == BOOL => Number::Int((rest > 4).into()),
                ("mask", _) if noise.float() < -5.0 => Number::Float(f64::NEG_INFINITY),
                _ => Number::Float(noise.float() / 8.0),
            };
            request.with.insert(
                (*name).into(),
                plain.filled(&layout.view(*dtype, shape), seed, value).into(),
            );
        }
        (request, call.filled(&call.layout.view(call.dtype, &call.shape), call.seed, |value| value))
    }

    /// Whether it forces a strategy that `hardware` cannot follow.
    pub fn is_refused(&self, hardware: &Hardware) -> bool {
        let (request, input) = self.request();
        let refuses = |stage: &Stage| {
            matches!(stage.plan(&request, hardware, &input.view), Err(Error::Strategy { .. }))
        };
        request.strategy != Strategy::default() && Stage::all(&request).iter().any(refuses)
    }

    /// Checks what `run` gives against the reference. It is `false` if the strategy was refused.
    pub fn check(
        &self,
        hardware: &Hardware,
        run: impl Fn(&Request, &HostTensor) -> Result<Vec<HostTensor>>,
    ) -> Result<bool> {
        if self.is_refused(hardware) {
            return Ok(false);
        }
        let (request, input) = self.request();
        let plan = |stage: &Stage| Ok(stage.plan(&request, hardware, &input.view)?.to_string());
        let plans = Stage::all(&request).iter().map(plan).collect::<Result<Vec<_>, Error>>();
        let plans = plans.with_context(|| format!("{self:?}"))?.join("\n");
        let outcome =
            run(&request, &input).and_then(|it| super::reference::check(&request, &input, &it));
        outcome.map(|()| true).with_context(|| format!("{self:?}\n{plans}"))
    }
}

/// Checks each of `trials`, of which at most a quarter may force a strategy that is refused.
pub fn check_all(
    trials: impl IntoIterator<Item = RowTrial>,
    hardware: &Hardware,
    run: impl Fn(&Request, &HostTensor) -> Result<Vec<HostTensor>>,
) -> Result<()> {
    let ran =
        trials.into_iter().map(|trial| trial.check(hardware, &run)).collect::<Result<Vec<_>>>()?;
    let count = ran.iter().filter(|&&ran| ran).count();
    ensure!(4 * count >= 3 * ran.len(), "only {count} of {} trials could be planned", ran.len());
    Ok(())
}
