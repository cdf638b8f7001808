//! Seeded combinations of tuples, maps, `skip_nan`, segments, `accumulate_into` and chosen types, on
//! extreme values of mixed types. Each member must give what the reference gives for it alone.

use std::sync::Arc;

use cubefold_kernels::dtype::{BF16, F16, F32, F64, I32, I64, U32};
use cubefold_kernels::op::prelude::*;
use cubefold_kernels::op::{AnyOp, HasCode};
use cubefold_reduce::plan::View;
use cubefold_testkit::case::hash;
use cubefold_testkit::number::Number;
use cubefold_testkit::ops::{Args, Request};
use cubefold_testkit::reference::{self, Expected};
use cubefold_testkit::tensor::HostTensor;
use cubefold_testkit::trial::extreme;

use crate::maps::{Distance, Minus};
use crate::prelude::*;
use crate::{LANE, client};

const TRIALS: u32 = 70;

/// An op of one output that is put together at run time.
#[derive(Clone)]
struct Composed(Arc<dyn AnyOp>);

impl HasCode for Composed {}

impl Op for Composed {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(self.0.describe(types)?.0)
    }
}

fn erased(op: impl Op<Outputs = One>) -> Composed {
    Composed(Arc::new(op))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mapping {
    None,
    Minus,
    Distance,
    Product,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Skipping {
    Never,
    /// `op.skip_nan().of(map)`.
    Inside,
    /// `op.of(map).skip_nan()`.
    Outside,
}

#[derive(Clone, Copy, Debug)]
struct Member {
    name: &'static str,
    mapping: Mapping,
    skipping: Skipping,
    /// Whether its result goes through a map that changes nothing.
    then: bool,
}

impl Member {
    fn op(self) -> Composed {
        let op = match self.name {
            "sum" => erased(Sum),
            "prod" => erased(Prod),
            "mean" => erased(Mean),
            "max" => erased(Max),
            "min" => erased(Min),
            "max_abs" => erased(MaxAbs),
            "argmax" => erased(ArgMax),
            "any" => erased(Any),
            "count_nonzero" => erased(CountNonzero),
            _ => erased(Std::population()),
        };
        let skipping =
            |op: Composed, at| if self.skipping == at { erased(op.skip_nan()) } else { op };
        let op = skipping(op, Skipping::Inside);
        let op = match self.mapping {
            Mapping::None => op,
            Mapping::Minus => erased(op.of(Minus)),
            Mapping::Distance => erased(op.of(Distance)),
            Mapping::Product => erased(op.of(Product)),
        };
        let op = skipping(op, Skipping::Outside);
        if self.then { erased(op.then(Scale(1.0))) } else { op }
    }

    /// The type of what the op sees, by the rule in the manual.
    fn element_type(self, [x, y]: [ElemType; 2], output: Option<ElemType>) -> ElemType {
        let is_wide = |it: ElemType| it == F64 || it.is_int() && it.size() >= 4;
        let unsigned = !x.is_signed_int() && !y.is_signed_int();
        match self.mapping {
            Mapping::None => x,
            Mapping::Product if x.is_int() && y.is_int() && unsigned => dtype::U64,
            _ if x.is_int() && y.is_int() => I64,
            _ if (is_wide(x) || is_wide(y) || output == Some(F64)) && supported(F64) => F64,
            _ => F32,
        }
    }

    fn element(self, x: Number, y: Number, dtype: ElemType) -> Number {
        let (a, b) = (x.stored_as(dtype), y.stored_as(dtype));
        let value = match (self.mapping, dtype.is_int()) {
            (Mapping::None, _) => x,
            (Mapping::Minus, true) => Number::Int(x.int() - y.int()),
            (Mapping::Distance, true) => Number::Int((x.int() - y.int()).abs()),
            (Mapping::Product, true) => Number::Int(x.int() * y.int()),
            (Mapping::Minus, false) => Number::Float(a.float() - b.float()),
            (Mapping::Distance, false) => Number::Float((a.float() - b.float()).abs()),
            (Mapping::Product, false) => Number::Float(a.float() * b.float()),
        };
        value.stored_as(dtype)
    }
}

fn supported(dtype: ElemType) -> bool {
    LANE.hardware.types.contains(dtype)
}

struct Dice(u32, usize);

impl Dice {
    fn roll(&mut self, end: usize) -> usize {
        self.1 += 1;
        hash(self.1, self.0) as usize % end
    }

    fn pick<T: Copy>(&mut self, from: &[T]) -> T {
        from[self.roll(from.len())]
    }
}

/// Values near the limits of `dtype`, and some NaNs. A `tame` tensor keeps every map in range.
fn input(dice: &mut Dice, dtype: ElemType, shape: &[usize], tame: bool) -> HostTensor {
    // Huge, square-root huge, and ordinary with markers; tiny products could flush on a GPU.
    let (regime, nans) = (dice.pick(&[0, 1, 5]), dice.pick(&[0, 0, 1, 9]));
    HostTensor::from_fn(View::dense(dtype, shape), |_| match dtype.is_float() {
        true if dice.roll(10) < nans => Number::Float(f64::NAN),
        _ if tame => Number::Int(dice.pick(&[0, 1, 2, 3])),
        true => extreme(dtype, regime, dice.roll(1 << 32) as u32, dice.roll(20) == 0),
        false => {
            let top = 1i128 << (dtype.size_bits() - usize::from(dtype.is_signed_int())).min(60);
            let least = if dtype.is_signed_int() { -top } else { 0 };
            Number::Int(dice.pick(&[top - 1, top - 2, least, least + 1, 0, 5]))
        }
    })
}

#[derive(Debug)]
struct Scene {
    members: [Member; 2],
    dtypes: [ElemType; 2],
    shape: [usize; 2],
    axis: usize,
    offsets: Option<Vec<usize>>,
    output: Option<ElemType>,
}

impl Scene {
    fn draw(dice: &mut Dice) -> Self {
        let types: Vec<_> =
            dtype::ALL.into_iter().chain([F32, F32, I32]).filter(|&it| supported(it)).collect();
        let dtypes = [dice.pick(&types), dice.pick(&types)];
        let mut member = || {
            let mapping = dice.pick(&[
                Mapping::None,
                Mapping::None,
                Mapping::Minus,
                Mapping::Distance,
                Mapping::Product,
            ]);
            let floats = dtypes[0].is_float() || mapping != Mapping::None && dtypes[1].is_float();
            let names = [
                "sum",
                "mean",
                "max",
                "min",
                "max_abs",
                "argmax",
                "any",
                "count_nonzero",
                "prod",
                "std",
            ];
            Member {
                name: dice.pick(&names[..if floats { 10 } else { 9 }]),
                mapping,
                skipping: dice.pick(&[
                    Skipping::Never,
                    Skipping::Never,
                    Skipping::Inside,
                    Skipping::Outside,
                ]),
                then: dice.roll(5) == 0,
            }
        };
        let members = [member(), member()];
        let (shape, axis) = dice.pick(&[([3, 5], 1), ([2, 700], 1), ([40, 19], 0)]);
        let offsets = (dice.roll(2) == 0).then(|| vec![0, 0, 1, 3, 3, shape[axis]]);
        let output = Some(F64).filter(|&it| dice.roll(3) == 0 && supported(it));
        Self { members, dtypes, shape, axis, offsets, output }
    }

    fn reduction<F: Op>(&self, op: F) -> cubefold_kernels::Reduction<F> {
        let mut reduction = reduce(op).axis(self.axis as isize);
        if let Some(offsets) = &self.offsets {
            reduction = reduction.segments(&Segments::from_host(client(), offsets).unwrap());
        }
        self.output.into_iter().fold(reduction, |it, dtype| it.output_type(dtype))
    }

    /// Checks `got`, the results of `member`, each of which started from `old` if there is one.
    fn check(
        &self,
        member: Member,
        [x, y]: &[HostTensor; 2],
        got: &TensorHandle,
        old: Option<Number>,
    ) {
        let got = HostTensor::download(client(), got).unwrap();
        let output = if old.is_some() { Some(got.view.dtype) } else { self.output };
        let dtype = member.element_type(self.dtypes, output);
        let args = Args {
            correction: Some(0.0),
            skip_nan: member.skipping != Skipping::Never,
            ..Args::default()
        };
        let request = Request::new(member.name, args).unwrap();
        let (len, cells) = (self.shape[self.axis], self.shape[1 - self.axis]);
        let offsets = self.offsets.clone().unwrap_or(vec![0, len]);
        let place =
            |cell, at, len| if self.axis == 1 { cell * len + at } else { at * cells + cell };
        for cell in 0..cells {
            let element = |at| {
                member.element(x.get(place(cell, at, len)), y.get(place(cell, at, len)), dtype)
            };
            let elements: Vec<_> = (0..len).map(element).collect();
            for (segment, ends) in offsets.windows(2).enumerate() {
                let own = &elements[ends[0]..ends[1]];
                let mut want = match old {
                    Some(old) => reference::cell(&request, dtype, &[&[old], own].concat())[0],
                    None => reference::segment(&request, dtype, &elements, ends[0]..ends[1])[0],
                };
                let (wraps, size) =
                    (["sum", "prod"].contains(&member.name), own.iter().map(|it| it.float().abs()));
                let limit = if dtype == F64 { f64::MAX } else { f32::MAX.into() };
                if dtype.is_int() && wraps {
                    want.value =
                        want.value.stored_as(if dtype.is_signed_int() { I64 } else { dtype::U64 });
                } else if member.name == "sum"
                    && size.filter(|it| !it.is_nan()).sum::<f64>() > limit / 2.0
                {
                    // A float sum may overflow on the way.
                    continue;
                }
                if member.then || got.view.dtype.is_float() && dtype != got.view.dtype {
                    // The last conversion rounds, and to 16 bits it does so through `f32`.
                    let rounding = if [F16, BF16].contains(&got.view.dtype) { 1e-6 } else { 1e-7 };
                    let size = want.value.float().abs();
                    want = Expected { error: want.error + rounding * size, ..want };
                }
                let (value, dtype) =
                    (got.get(place(cell, segment, offsets.len() - 1)), got.view.dtype);
                assert!(
                    want.admits(value, dtype),
                    "{member:?} [{cell}][{segment}] is {value:?} of {dtype}, expected {want:?}, in {self:?}"
                );
            }
        }
    }
}

/// Whether the device lacks the 64-bit integers that a member needs.
fn needs_more(error: &Error) -> bool {
    !supported(I64) && matches!(error, Error::NoWideIntegers { .. } | Error::UnsupportedType { .. })
}

#[test]
fn each_member_gives_what_it_would_give_alone() {
    let (mut tuples, mut accumulated) = (0, 0);
    for trial in 0..TRIALS {
        // Lanes that differ in their planes draw different calls.
        let dice = &mut Dice(1000 * LANE.hardware.planes.size as u32 + trial, 0);
        let scene = Scene::draw(dice);
        let tame = scene.dtypes.iter().any(|it| it.is_int() && it.size() == 8) || dice.roll(3) == 0;
        let x = input(dice, scene.dtypes[0], &scene.shape, false);
        let hosts = [x, input(dice, scene.dtypes[1], &scene.shape, tame)];
        let [x, y] = hosts.each_ref().map(|host| host.upload(client()));

        // The last member reads both inputs, whatever the others do.
        let [first, second] = scene.members;
        let all =
            scene.reduction((first.op(), second.op(), CountNonzero.of(Scale(1.0)).of(Second)));
        let natural = match all.run(client(), [&x, &y]) {
            Ok((a, b, _)) => {
                scene.check(first, &hosts, &a, None);
                scene.check(second, &hosts, &b, None);
                tuples += 1;
                a
            }
            Err(error) if needs_more(&error) => continue,
            Err(error) => panic!("{error}, in {scene:?}"),
        };

        let alone = Member { skipping: Skipping::Never, then: false, ..first };
        if ["sum", "prod", "max", "min", "any"].contains(&alone.name)
            && !first.then
            && scene.output.is_none()
        {
            let wider = if natural.dtype.is_float() {
                F64
            } else if natural.dtype.is_signed_int() {
                I64
            } else {
                U32
            };
            let widens =
                supported(wider) && wider.size() > natural.dtype.size() && dice.roll(2) == 0;
            let dtype = if widens { wider } else { natural.dtype };
            let old = Number::Int(if alone.name == "any" {
                0
            } else if widens {
                1000
            } else {
                3
            })
            .stored_as(dtype);
            let held =
                HostTensor::from_fn(View::dense(dtype, natural.shape()), |_| old).upload(client());
            let onto = scene.reduction(alone.op());
            match alone.mapping {
                Mapping::None => onto.accumulate_into(client(), &x, &held),
                _ => onto.accumulate_into(client(), [&x, &y], &held),
            }
            .unwrap_or_else(|error| panic!("{error}, in {scene:?}"));
            scene.check(alone, &hosts, &held, Some(old));
            accumulated += 1;
        }
    }
    assert!(
        2 * tuples >= TRIALS && accumulated >= 5,
        "only {tuples} tuples and {accumulated} folds onto an output ran"
    );
}
