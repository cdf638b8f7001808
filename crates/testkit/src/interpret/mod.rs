//! Running a plan's own IR on the host, as a described device would, with every access checked.
//!
//! Kernels check no bounds, and a device that is at hand hides a stray access or never gets the
//! plan that makes one. Here each is an error, as is a barrier or a plane operation that only some
//! units reach.

mod arithmetic;
mod launch;
mod program;

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Context, Result};
use cubecl::prelude::{KernelId, KernelMetadata};
use cubefold_kernels::{Plan, dtype};
use cubefold_reduce::plan::{BufferId, View};
use cubefold_tile::InitFrom;

use self::launch::{Buffers, POISON};
use self::program::Program;
use crate::codegen::{define, kernel};
use crate::described::Described;
use crate::number::Number;
use crate::ops::Request;
use crate::reference;
use crate::rowwise::Stage;
use crate::simulate::check_limits;
use crate::tensor::HostTensor;
use crate::trial::{Planned, Trial, poisoned};

/// A described device that runs plans.
pub struct Interpreter {
    device: Described,
    programs: RefCell<HashMap<KernelId, Program>>,
}

impl Interpreter {
    pub fn new(device: Described) -> Self {
        Self { device, programs: RefCell::default() }
    }

    /// Runs the planned trial on poisoned memory, and checks its results against the reference.
    pub fn check(&self, trial: &Trial, planned: &Planned) -> Result<()> {
        let Planned { request, init, plan, .. } = planned;
        let (input, before) = trial.tensors(planned);
        let offsets = request.offsets.as_ref().map(|offsets| {
            let view = View::dense(dtype::U32, &[offsets.len()]);
            HostTensor::from_fn(view, |at| Number::Int(offsets[at].into()))
        });
        let mut outputs = before.clone();
        self.run(plan, &input, offsets.as_ref(), &mut outputs)?;
        let onto = before.first().filter(|_| *init == InitFrom::Cell);
        reference::check(request, &input, onto, &outputs).with_context(|| plan.to_string())
    }

    /// The outputs of the row op of `request`, forward and then backward.
    pub fn row_results(&self, request: &Request, input: &HostTensor) -> Result<Vec<HostTensor>> {
        let (hardware, mut results) = (self.device.hardware(), Vec::<HostTensor>::new());
        for stage in Stage::all(request) {
            let plan = stage.plan(request, &hardware, &input.view)?;
            check_limits(&plan, &hardware)?;
            let tensor = |name: &&str| match *name {
                "x" => input,
                "y" => &results[0],
                name => request.with[name].tensor(),
            };
            let mut outputs: Vec<_> = plan.outputs.iter().map(poisoned).collect();
            self.run_all(
                &plan,
                &stage.inputs.iter().map(tensor).cloned().collect::<Vec<_>>(),
                None,
                &mut outputs,
            )?;
            results.extend(outputs);
        }
        Ok(results)
    }

    /// Runs `plan`, which writes `outputs`. Scratch memory starts as poison.
    pub fn run(
        &self,
        plan: &Plan,
        input: &HostTensor,
        offsets: Option<&HostTensor>,
        outputs: &mut [HostTensor],
    ) -> Result<()> {
        self.run_all(plan, std::slice::from_ref(input), offsets, outputs)
    }

    /// The same with any number of inputs.
    pub fn run_all(
        &self,
        plan: &Plan,
        inputs: &[HostTensor],
        offsets: Option<&HostTensor>,
        outputs: &mut [HostTensor],
    ) -> Result<()> {
        let mut buffers: Buffers =
            (0..).map(BufferId::Input).zip(inputs.iter().map(|it| it.bytes.clone())).collect();
        if !self.device.hardware().types.contains(dtype::U8) {
            // Such a device binds whole words.
            for bytes in buffers.values_mut() {
                bytes.resize(bytes.len().next_multiple_of(4), POISON as u8);
            }
        }
        buffers.extend(offsets.map(|offsets| (BufferId::Offsets, offsets.bytes.clone())));
        for (at, output) in outputs.iter().enumerate() {
            buffers.insert(BufferId::Output(at), output.bytes.clone());
        }
        for (at, &len) in plan.scratch.iter().enumerate() {
            buffers.insert(BufferId::Scratch(at), vec![POISON as u8; len]);
        }

        let mut programs = self.programs.borrow_mut();
        for (number, pass) in (1..).zip(&plan.passes) {
            let program = match programs.entry(kernel(pass, &self.device.hardware()).id()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Program::of(&define(pass, self.device))?),
            };
            launch::run(program, pass, &mut buffers)
                .with_context(|| format!("in pass {number} of {plan}"))?;
        }
        for (at, output) in outputs.iter_mut().enumerate() {
            output.bytes.clone_from(&buffers[&BufferId::Output(at)]);
        }
        Ok(())
    }
}
