//! The norm of a list of tensors. A case gives one flat input, and its `lengths` cut that up.

use anyhow::{Context, Result};
use cubefold_kernels::prelude::*;
use cubefold_reduce::plan::{ListMode, View};
use cubefold_testkit::case::Case;
use cubefold_testkit::lane::Lane;
use cubefold_testkit::ops::Request;
use cubefold_testkit::tensor::HostTensor;

/// The name of the op in a case.
pub const GLOBAL_NORM: &str = "global_norm";

/// The tensors of a case, each in an allocation of its own, and the call that folds them.
pub struct List {
    pub request: Request,
    pub tensors: Vec<HostTensor>,
    /// Copies on the device, which are used in turn.
    copies: Vec<Vec<TensorHandle>>,
}

impl List {
    /// The list, and a request whose offsets tell a peer where to cut `input`.
    pub fn new(
        lane: &Lane,
        case: &Case,
        input: &HostTensor,
        copies: usize,
    ) -> Result<(Self, Request)> {
        let cut = Case { op: "l2_norm".into(), ..case.clone() }.request()?;
        let mut request = cut.clone();
        let offsets = request.offsets.take().context("a list needs `lengths`")?;
        (request.axes, request.list) = (None, Some(ListMode::Together));
        let tensor = |ends: &[i64]| {
            let (start, end, size) = (ends[0] as usize, ends[1] as usize, case.dtype.size());
            let bytes = input.bytes[start * size..end * size].to_vec();
            HostTensor { view: View::dense(case.dtype, &[end - start]), bytes }
        };
        let tensors: Vec<_> = offsets.windows(2).map(tensor).collect();
        let upload = |_| tensors.iter().map(|tensor| tensor.upload(&lane.client)).collect();
        let copies = (0..if lane.host { 0 } else { copies }).map(upload).collect();
        Ok((Self { request, tensors, copies }, cut))
    }

    /// Queues the call on the next copy.
    pub fn queue(&mut self, lane: &Lane) -> Result<Vec<TensorHandle>> {
        self.copies.rotate_left(1);
        Ok(self.request.run_list(lane, &self.copies[0])?)
    }
}
