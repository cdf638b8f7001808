//! Allocating what a plan needs, and queueing its passes.

use cubecl::client::Client;
use cubecl::server::Handle;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::plan::{BufferId, Plan, View};
use smallvec::SmallVec;

use crate::backend::ordering::in_order;
use crate::exec::kernel;

/// No back end can bind an empty buffer, so none is smaller than the widest vector.
pub(crate) const LEAST_BYTES: usize = 128;

pub(crate) type Tensors = SmallVec<[TensorHandle; 2]>;

/// The buffers of a plan. With no outputs, they are allocated.
#[derive(Clone, Default)]
pub(crate) struct Buffers {
    pub inputs: SmallVec<[Handle; 2]>,
    pub outputs: SmallVec<[Handle; 2]>,
    pub offsets: Option<Handle>,
}

/// A new tensor for a dense view.
pub(crate) fn allocate(client: &Client, view: &View) -> TensorHandle {
    let buffer = client.empty(view.buffer_len * view.dtype.size());
    TensorHandle::new(buffer, view.shape.clone(), view.strides.clone(), view.dtype)
}

/// Queues the passes of `plan`, and returns the outputs that it allocated.
///
/// # Safety
///
/// `plan` must have been made for the client's device, and for views that lie within `buffers`.
pub(crate) unsafe fn execute(client: &Client, plan: &Plan, mut buffers: Buffers) -> Tensors {
    let mut allocated = Tensors::new();
    if buffers.outputs.is_empty() {
        allocated.extend(plan.outputs.iter().map(|view| allocate(client, view)));
        buffers.outputs.extend(allocated.iter().map(|output| output.handle.clone()));
    }
    let scratch: SmallVec<[_; 4]> = plan.scratch.iter().map(|&bytes| client.empty(bytes)).collect();
    let given = buffers.inputs.iter().chain(&buffers.outputs).chain(&buffers.offsets);
    in_order(client, given, || {
        for pass in &plan.passes {
            let bound = pass.buffers.iter().map(|&buffer| match buffer {
                BufferId::Input(at) => &buffers.inputs[at],
                BufferId::Output(at) => &buffers.outputs[at],
                BufferId::Offsets => buffers.offsets.as_ref().expect("the plan has segments"),
                BufferId::Scratch(at) => &scratch[at],
            });
            // SAFETY: the caller vouches for its buffers, and the rest have the plan's sizes.
            unsafe { kernel::launch(client, pass, bound) };
        }
    });
    allocated
}
