//! Calling a row op through the public API: forward, and backward too if it has a `grad`.

use anyhow::ensure;
use cubefold_kernels::op::{AnyOp, Arity, Method, Signature, Types};
use cubefold_kernels::ops::rowwise::{
    CrossEntropy, CrossEntropyBackward, Loss, Norm, NormBackward,
};
use cubefold_kernels::ops::rowwise::{NormPart, Softmax, SoftmaxBackward};
use cubefold_kernels::prelude::*;
use cubefold_kernels::{AnyTensor, Hardware, Plan, Result, Rowwise};
use cubefold_reduce::plan::{Problem, View, plan};

use crate::lane::Lane;
use crate::ops::{Args, Callable, Request, Target};

/// The name of every row op.
pub const ROW_OPS: [&str; 5] =
    ["softmax", "log_softmax", "layer_norm", "rms_norm", "cross_entropy"];

/// Checks that the row op `name` takes the operands that are `named`.
pub fn check_operands(name: &str, named: &[&str]) -> anyhow::Result<()> {
    let known: &[_] = match name {
        "softmax" | "log_softmax" => &["mask", "grad"],
        "cross_entropy" => &["targets", "grad"],
        _ => &["weight", "bias", "grad"],
    };
    ensure!(named.iter().all(|it| known.contains(it)), "`with` of `{name}` may have {known:?}");
    ensure!(name != "cross_entropy" || named.contains(&"targets"), "`{name}` needs `targets`");
    Ok(())
}

impl Args {
    pub fn scale(&self) -> f64 {
        self.scale.unwrap_or(1.0)
    }

    pub fn epsilon(&self) -> f64 {
        self.epsilon.unwrap_or(1e-5)
    }

    pub fn ignore_index(&self) -> i64 {
        self.ignore_index.unwrap_or(-100)
    }

    pub fn label_smoothing(&self) -> f64 {
        self.label_smoothing.unwrap_or(0.0)
    }
}

/// One launch sequence of a request: its op, and the names of its inputs.
pub struct Stage {
    op: Box<dyn AnyOp>,
    /// `x` is the input, and `y` the output of the forward pass.
    pub inputs: Vec<&'static str>,
}

impl Stage {
    /// The forward pass of `request`, and its backward pass if it has a `grad`.
    pub fn all(request: &Request) -> Vec<Self> {
        let (args, has) = (request.args, |name: &&str| request.with.contains_key(*name));
        let stage = |op, names: &[&'static str], optional: &[&'static str]| Self {
            op,
            inputs: names.iter().copied().chain(optional.iter().copied().filter(has)).collect(),
        };
        let parts = [("weight", NormPart::Weight), ("bias", NormPart::Bias)];
        let parts = || parts.into_iter().filter(|part| has(&part.0)).map(|part| part.1).collect();
        let norm = |forward: Box<dyn AnyOp>, backward: Box<dyn AnyOp>| {
            let operands = &["weight", "bias"];
            [stage(forward, &["x"], operands), stage(backward, &["x", "grad"], operands)]
        };
        let stages = match request.name.as_str() {
            "layer_norm" => {
                let op = Norm::<true> { epsilon: args.epsilon(), parts: parts() };
                norm(Box::new(op.clone()), Box::new(NormBackward(op)))
            }
            "rms_norm" => {
                let op = Norm::<false> { epsilon: args.epsilon(), parts: parts() };
                norm(Box::new(op.clone()), Box::new(NormBackward(op)))
            }
            "cross_entropy" => {
                let (ignore_index, label_smoothing) = (args.ignore_index(), args.label_smoothing());
                let op = CrossEntropy { ignore_index, label_smoothing, loss: Loss::PerRow };
                let backward = Box::new(CrossEntropyBackward(op));
                [
                    stage(Box::new(op), &["x", "targets"], &[]),
                    stage(backward, &["x", "targets", "grad"], &[]),
                ]
            }
            name => {
                let op =
                    Softmax { log: name != "softmax", scale: args.scale(), masked: has(&"mask") };
                [
                    stage(Box::new(op), &["x"], &["mask"]),
                    stage(Box::new(SoftmaxBackward(op)), &["y", "grad"], &[]),
                ]
            }
        };
        stages.into_iter().take(1 + usize::from(has(&"grad"))).collect()
    }

    /// Its plan for `hardware`, made with no device.
    pub fn plan(&self, request: &Request, hardware: &Hardware, x: &View) -> Result<Plan> {
        let view = |name: &&str| match *name {
            "x" => x.clone(),
            "y" => View::dense(dtype::of_result(x.dtype), &x.shape),
            name => request.with[name].view.clone(),
        };
        let inputs: Vec<_> = self.inputs.iter().map(view).collect();
        let problem = Problem {
            axes: request.axes.as_deref(),
            batch_invariant: request.batch_invariant,
            ..Problem::new(&*self.op, &inputs)
        };
        plan(&problem, hardware, &request.strategy)
    }
}

/// A call with a client, or a host call.
trait Way {
    type Output;

    fn call<'a, F: AnyOp, R: Arity, G>(
        &self,
        op: &Rowwise<'a, F, R, G>,
        inputs: &[AnyTensor<'a>],
    ) -> Result<Vec<Self::Output>>;

    fn lend(output: &Self::Output) -> AnyTensor<'_>;
}

impl Way for Client {
    type Output = TensorHandle;

    fn call<'a, F: AnyOp, R: Arity, G>(
        &self,
        op: &Rowwise<'a, F, R, G>,
        inputs: &[AnyTensor<'a>],
    ) -> Result<Vec<TensorHandle>> {
        let inputs = inputs.iter().map(|it| it.on_device(cubefold_kernels::Operand::Input(0)));
        op.run(self, &inputs.collect::<Result<Vec<_>>>()?[..]).map(crate::ops::listed::<R>)
    }

    fn lend(output: &TensorHandle) -> AnyTensor<'_> {
        output.into()
    }
}

#[cfg(feature = "cpu")]
struct Host;

#[cfg(feature = "cpu")]
impl Way for Host {
    type Output = HostArray;

    fn call<'a, F: AnyOp, R: Arity, G>(
        &self,
        op: &Rowwise<'a, F, R, G>,
        inputs: &[AnyTensor<'a>],
    ) -> Result<Vec<HostArray>> {
        let inputs = inputs.iter().map(|it| it.on_host(cubefold_kernels::Operand::Input(0)));
        op.eval(&inputs.collect::<Result<Vec<_>>>()?[..])
    }

    fn lend(output: &HostArray) -> AnyTensor<'_> {
        HostView::from_bytes(output.dtype(), output.as_bytes(), output.shape())
            .expect("it is dense")
            .into()
    }
}

/// A request with its tensors at hand.
struct Bound<'a, W> {
    way: &'a W,
    request: &'a Request,
    lane: &'a Lane,
    x: AnyTensor<'a>,
    rank: usize,
    with: &'a dyn Fn(&str) -> Option<AnyTensor<'a>>,
}

impl<'a, W: Way> Bound<'a, W> {
    fn run(&self) -> Result<Vec<W::Output>> {
        let args = self.request.args;
        match self.request.name.as_str() {
            "softmax" => self.softmax(softmax()),
            "log_softmax" => self.softmax(log_softmax()),
            "layer_norm" => self.norm(layer_norm(args.epsilon())),
            "rms_norm" => self.norm(rms_norm(args.epsilon())),
            _ => {
                let op = cross_entropy().ignore_index(args.ignore_index());
                let op = self.configured(op.label_smoothing(args.label_smoothing()));
                let inputs: Vec<_> =
                    [self.x.clone()].into_iter().chain((self.with)("targets")).collect();
                let loss = self.way.call(&op, &inputs)?;
                self.then(loss, |_, grad| {
                    self.way.call(&op.backward(), &[&inputs[..], &[grad]].concat())
                })
            }
        }
    }

    fn configured<'b, F: AnyOp>(&self, op: Rowwise<'b, F>) -> Rowwise<'b, F> {
        let Request { axes, strategy, batch_invariant, .. } = self.request;
        let op = self.lane.adapt_rows(op.strategy(*strategy));
        let op = if *batch_invariant { op.batch_invariant() } else { op };
        match axes {
            Some(axes) => op.axes(axes.iter().copied()),
            None => op.axes(0..self.rank as isize),
        }
    }

    /// The `outputs` of a forward pass, and the gradients if there is a `grad`.
    fn then(
        &self,
        mut outputs: Vec<W::Output>,
        backward: impl FnOnce(&W::Output, AnyTensor<'a>) -> Result<Vec<W::Output>>,
    ) -> Result<Vec<W::Output>> {
        if let Some(grad) = (self.with)("grad") {
            let gradients = backward(&outputs[0], grad)?;
            outputs.extend(gradients);
        }
        Ok(outputs)
    }

    fn softmax(&self, op: Rowwise<'static, Softmax>) -> Result<Vec<W::Output>> {
        let op = self.configured(op.scale(self.request.args.scale()));
        let op = if let Some(mask) = (self.with)("mask") { op.mask(mask) } else { op };
        let y = self.way.call(&op, std::slice::from_ref(&self.x))?;
        self.then(y, |y, grad| self.way.call(&op.backward(), &[W::lend(y), grad]))
    }

    fn norm<const CENTERED: bool>(
        &self,
        op: Rowwise<'static, Norm<CENTERED>>,
    ) -> Result<Vec<W::Output>> {
        let op = self.configured(op);
        match ((self.with)("weight"), (self.with)("bias")) {
            (None, None) => self.trained(op),
            (Some(weight), None) => self.trained(op.weight(weight)),
            (None, Some(bias)) => self.trained(op.bias(bias)),
            (Some(weight), Some(bias)) => self.trained(op.weight(weight).bias(bias)),
        }
    }

    fn trained<const CENTERED: bool, G: Arity + Clone>(
        &self,
        op: Rowwise<'a, Norm<CENTERED>, cubefold_kernels::op::One, G>,
    ) -> Result<Vec<W::Output>> {
        let y = self.way.call(&op, std::slice::from_ref(&self.x))?;
        self.then(y, |_, grad| self.way.call(&op.backward(), &[self.x.clone(), grad]))
    }
}

/// Any row op. Its request says which.
pub(crate) struct RowOp;

impl AnyOp for RowOp {
    fn describe(&self, _: &Types) -> Result<(Signature, Method)> {
        Err(unsupported())
    }
}

impl Callable for RowOp {
    fn call(
        &self,
        request: &Request,
        lane: &Lane,
        x: &TensorHandle,
        target: Target,
    ) -> Result<Vec<TensorHandle>> {
        if !matches!(target, Target::New) {
            return Err(unsupported());
        }
        let uploaded = request.uploaded(&lane.client);
        let with =
            |name: &str| Some((&uploaded[request.with.keys().position(|it| it == name)?]).into());
        Bound { way: &lane.client, request, lane, x: x.into(), rank: x.shape().len(), with: &with }
            .run()
    }

    fn stream(&self, _: &Request, _: &Lane, _: &[TensorHandle]) -> Result<Vec<TensorHandle>> {
        Err(unsupported())
    }

    #[cfg(feature = "cpu")]
    fn host_call(&self, request: &Request, lane: &Lane) -> Result<crate::host::HostCall> {
        let (request, lane) = (request.clone(), lane.clone());
        Ok(Box::new(move |inputs, given| {
            let with = |name: &str| {
                Some(inputs[1 + request.with.keys().position(|it| it == name)?].clone().into())
            };
            let bound = Bound {
                way: &Host,
                request: &request,
                lane: &lane,
                x: inputs[0].clone().into(),
                rank: inputs[0].shape().len(),
                with: &with,
            };
            if given.is_none() { bound.run() } else { Err(unsupported()) }
        }))
    }
}

fn unsupported() -> Error {
    Error::Unsupported { op: "a case of a row op", what: "do more than give new outputs" }
}
