//! Calling the public API of scans with an op that is named at run time.

use cubefold_kernels::op::{AnyOp, Arity, Method, Op, Signature, Types};
use cubefold_kernels::prelude::*;
use cubefold_kernels::{Result, Scan};
use cubefold_reduce::plan::ScanMode;

use crate::lane::Lane;
use crate::ops::{Args, Callable, Request, Target, listed};

/// The fold that the scan `name` of a case runs, with `args` that say so. Any other name stays.
pub(crate) fn unaliased(name: &str, args: Args) -> (&str, Args) {
    let fold = match name {
        "cumsum" => "sum",
        "cumprod" => "prod",
        "cummin" => "min_with_index",
        "cummax" => "max_with_index",
        "logcumsumexp" => "logsumexp",
        "recurrence" => name,
        _ => return (name, args),
    };
    (fold, Args { scan: true, ..args })
}

impl Args {
    pub(crate) fn scan_mode(&self) -> Option<ScanMode> {
        let Self { exclusive, reverse, .. } = *self;
        self.scan.then_some(ScanMode { exclusive, reverse, streamed: false })
    }
}

/// `F`, to be scanned.
pub(crate) struct Scanned<F>(pub F);

impl<F: Op> AnyOp for Scanned<F> {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        self.0.describe(types)
    }
}

impl<F: Op + Clone> Scanned<F> {
    fn configure(&self, request: &Request, lane: &Lane) -> Result<Scan<F>> {
        let mut scan = lane.adapt_scan(scan(self.0.clone()).strategy(request.strategy));
        if let Some(segments) = request.segments(lane)? {
            scan = scan.segments(segments);
        }
        if let Some(&[axis]) = request.axes.as_deref() {
            scan = scan.axis(axis);
        }
        if let Some(dtype) = request.output_type {
            scan = scan.output_type(dtype);
        }
        let scan = if request.args.exclusive { scan.exclusive() } else { scan };
        Ok(if request.args.reverse { scan.reverse() } else { scan })
    }
}

impl<F: Op + Clone + Send + Sync> Callable for Scanned<F> {
    #[cfg(feature = "cpu")]
    fn host_call(&self, request: &Request, lane: &Lane) -> Result<crate::host::HostCall> {
        let scan = self.configure(request, lane)?;
        Ok(Box::new(move |inputs, given| match given {
            None => scan.eval(inputs),
            Some((outputs, _)) => scan.eval_into(inputs, outputs).map(|()| vec![]),
        }))
    }

    /// Gives the outputs of each batch in turn, along the axis.
    fn stream(
        &self,
        request: &Request,
        lane: &Lane,
        batches: &[TensorHandle],
    ) -> Result<Vec<TensorHandle>> {
        let mut stream = self.configure(request, lane)?.stream();
        let mut outputs = vec![Vec::new(); batches.len()];
        for step in 0..batches.len() {
            let at = if request.args.reverse { batches.len() - 1 - step } else { step };
            outputs[at] = listed::<F::Outputs>(stream.push(&lane.client, &batches[at])?);
        }
        Ok(outputs.concat())
    }

    fn call(
        &self,
        request: &Request,
        lane: &Lane,
        input: &TensorHandle,
        target: Target,
    ) -> Result<Vec<TensorHandle>> {
        let (scan, client) = (self.configure(request, lane)?, &lane.client);
        let inputs = Vec::from_iter([input].into_iter().chain(request.uploaded_second(client)));
        let (Target::Into(given) | Target::Onto(given)) = target else {
            return scan.run(client, inputs).map(listed::<F::Outputs>);
        };
        let mut each = given.iter();
        let outputs = F::Outputs::gather(&mut || each.next().expect("a tensor for each output"));
        scan.run_into(client, inputs, outputs).map(|()| given.to_vec())
    }
}
