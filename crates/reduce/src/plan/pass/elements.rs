//! A pass whose outputs have a value for each element.

use super::builder::PassSpec;
use crate::plan::model::{Dim, Geometry, PerOperand};

impl Geometry {
    /// Gives vectors of `width` lanes along `axis`, one of its own, to each operand of `spec` in
    /// which they are dense, aligned and of at most `most_bytes`.
    pub fn prove_vectors(&self, spec: &mut PassSpec, axis: &Dim, width: usize, most_bytes: usize) {
        let others = || self.dims().filter(|&dim| !std::ptr::eq(dim, axis)).map(|dim| &dim.strides);
        let aligned = |size: usize, own: &dyn Fn(&PerOperand) -> usize| {
            let mut starts = others().chain([&self.origin]).map(own);
            let fits = width > 1 && width * size <= most_bytes;
            fits && own(&axis.strides) == 1 && starts.all(|start| start.is_multiple_of(width))
        };
        for source in &mut spec.sources {
            let proved = aligned(source.dtype.size(), &|all| all.inputs[source.follows]);
            source.vectors = proved.then_some(width);
        }
        // A written buffer is bound once, so it has vectors only where it has no edge.
        for sink in spec.sinks.iter_mut().filter(|_| axis.len.is_multiple_of(width)) {
            let proved = aligned(sink.dtype.size(), &|all| all.outputs[sink.follows]);
            sink.vectors = proved.then_some(width);
        }
    }
}
