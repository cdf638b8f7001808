//! A plan that lacks only the addresses of its tensors.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::Arc;

use cubecl::InfoBuilder;
use cubecl::ir::ElemType;
use cubecl::prelude::InputScalar;
use cubecl_llvm::{PlironData, PlironEngine};
use cubefold_reduce::Result;
use cubefold_reduce::plan::{BufferId, Pass, Plan, View};
use smallvec::SmallVec;

use super::{compile, threads};
use crate::exec::kernel::Numbers;
use crate::exec::launch::LEAST_BYTES;
use crate::host::array::{Allocation, HostArray};
use crate::host::view::HostView;

/// Each scratch buffer starts on a cache line.
const SCRATCH_ALIGNMENT: usize = 64;

/// What stands in for an input with no elements.
static NOTHING: [u64; LEAST_BYTES / 8] = [0; _];

/// The caller's tensors. With no outputs, they are allocated.
#[derive(Clone, Copy)]
pub(crate) struct HostBuffers<'a> {
    pub inputs: &'a [HostView<'a>],
    pub outputs: Option<&'a [HostView<'a>]>,
    pub offsets: Option<&'a HostView<'a>>,
}

impl HostBuffers<'_> {
    fn given(&self, buffer: BufferId) -> Option<&HostView<'_>> {
        match buffer {
            BufferId::Input(at) => Some(&self.inputs[at]),
            BufferId::Output(at) => self.outputs.map(|outputs| &outputs[at]),
            BufferId::Offsets => self.offsets,
            BufferId::Scratch(_) => None,
        }
    }
}

/// Where a binding's memory comes from.
#[derive(Clone, Copy)]
enum Place {
    Given(BufferId),
    Result(usize),
    /// This many bytes into the scratch memory.
    Scratch(usize),
    Nothing,
}

struct Launch {
    engine: PlironEngine,
    places: SmallVec<[Place; 6]>,
    /// The arguments, whose addresses each run fills in.
    data: RefCell<PlironData>,
    units: usize,
    sharing: threads::Recurring,
}

/// A compiled plan, with its arguments packed.
pub(crate) struct Prepared {
    launches: Vec<Launch>,
    /// The outputs to allocate.
    results: SmallVec<[View; 2]>,
    scratch_bytes: usize,
}

impl Prepared {
    /// Prepares `plan` for tensors that are laid out as `buffers` are.
    pub fn new(plan: &Plan, buffers: HostBuffers) -> Result<Self> {
        let mut scratch_bytes = 0;
        let starts = plan.scratch.iter().map(|bytes| {
            let start = scratch_bytes;
            scratch_bytes += bytes.next_multiple_of(SCRATCH_ALIGNMENT);
            start
        });
        let starts: SmallVec<[_; 4]> = starts.collect();
        let locate = |buffer| match (buffers.given(buffer), buffer) {
            (Some(given), _) if given.view.end() == 0 => (Place::Nothing, LEAST_BYTES),
            (Some(given), _) => (Place::Given(buffer), loadable_bytes(given)),
            (None, BufferId::Scratch(at)) => (Place::Scratch(starts[at]), plan.scratch[at]),
            (None, BufferId::Output(at)) => {
                (Place::Result(at), plan.outputs[at].buffer_len * plan.outputs[at].dtype.size())
            }
            (None, _) => unreachable!("a plan binds only what its call has"),
        };
        let launch = |(pass, (engine, numbers)): (&Pass, _)| {
            let (places, sizes): (_, SmallVec<[_; 6]>) =
                pass.buffers.iter().map(|&buffer| locate(buffer)).unzip();
            let ([x, y], units) = (pass.cubes.map(|n| n as u32), pass.routine.layout().units);
            let data = PlironData::new(vec![], info(pass, &numbers, &sizes), [x, y, 1], vec![]);
            Launch { engine, places, data: RefCell::new(data), units, sharing: Default::default() }
        };
        let launches = plan.passes.iter().zip(compile::compile(plan.passes.iter())?).map(launch);
        let results =
            if buffers.outputs.is_none() { plan.outputs.clone() } else { SmallVec::new() };
        Ok(Self { launches: launches.collect(), results, scratch_bytes })
    }

    /// Runs the passes, and returns the outputs that it allocated.
    ///
    /// # Safety
    ///
    /// `buffers` must be laid out as those that it was prepared for, and the plan must have been
    /// made for their views. Nothing else may use the elements of the outputs meanwhile.
    pub unsafe fn run(&self, buffers: HostBuffers) -> Result<SmallVec<[HostArray; 2]>> {
        let mut results = SmallVec::<[HostArray; 2]>::new();
        for view in &self.results {
            // SAFETY: a plan writes every element of its outputs, and nothing fails after this.
            results.push(unsafe { HostArray::uninitialised(view.dtype, &view.shape) }?);
        }
        let scratch = Allocation::new(self.scratch_bytes, SCRATCH_ALIGNMENT)?;
        let address = |place: &Place| match *place {
            Place::Given(buffer) => buffers.given(buffer).expect("as prepared").base as *mut c_void,
            Place::Result(at) => results[at].start().cast(),
            Place::Scratch(start) => scratch.start().wrapping_add(start).cast(),
            Place::Nothing => NOTHING.as_ptr() as *mut c_void,
        };
        for Launch { engine, places, data, units, sharing } in &self.launches {
            let data = &mut *data.borrow_mut();
            let shared = Arc::get_mut(&mut data.shared).expect("no unit outlives its launch");
            shared.buffer_ptrs.clear();
            shared.buffer_ptrs.extend(places.iter().map(address));
            if *units == 1 {
                engine.run_kernel(data);
            } else {
                sharing.for_each(*units, &|unit| {
                    let mut data = data.clone();
                    data.set_unit_pos([unit as u32, 0, 0]);
                    engine.run_kernel(&mut data);
                });
            }
        }
        Ok(results)
    }
}

/// The length that a kernel is told. It loads lanes outside a view only within that length, and
/// only where it takes later elements to lie at higher addresses.
fn loadable_bytes(tensor: &HostView) -> usize {
    let may_overread = tensor.owns_gaps && !tensor.view.runs_backwards();
    if may_overread { tensor.view.buffer_len * tensor.view.dtype.size() } else { 0 }
}

/// The numbers of `pass` and the lengths of its buffers, as CubeCL packs them.
fn info(pass: &Pass, numbers: &Numbers, buffer_bytes: &[usize]) -> Vec<u64> {
    let mut info = InfoBuilder::default();
    for (bytes, binding) in buffer_bytes.iter().zip(&pass.tensors.bindings) {
        let len = bytes / (binding.dtype.size() * binding.width);
        info.metadata.register_buffer(len as u64, pass.address);
    }
    for &number in numbers {
        let number = InputScalar::new(number, pass.address.unsigned_type());
        info.scalars.push_raw(number.as_bytes(), ElemType::Index);
    }
    for (param, dtype) in pass.signature.all_params() {
        info.scalars.push_raw(InputScalar::new(param, dtype).as_bytes(), dtype);
    }
    info.finish(pass.address).data
}
