//! The axes of a problem, with those of length 1 dropped, sorted by stride and merged.

use smallvec::SmallVec;

use super::view::magnitude;
use super::{AxisSplit, Problem, View};
use crate::op::{MAX_INPUTS, MAX_OUTPUTS};

/// One number for each operand: an offset, or a stride, which may be negative as in a [`View`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PerOperand {
    pub position: usize,
    pub inputs: [usize; MAX_INPUTS],
    pub outputs: [usize; MAX_OUTPUTS],
    /// The number of a segment, or of a slot for a piece of one.
    pub segment: usize,
}

impl PerOperand {
    /// The numbers of a pass that reads states.
    pub fn of_states(input: usize, outputs: [usize; MAX_OUTPUTS]) -> Self {
        let mut inputs = [0; MAX_INPUTS];
        inputs[0] = input;
        Self { inputs, outputs, ..Self::default() }
    }

    pub fn times(self, factor: usize) -> Self {
        let factor = isize::try_from(factor).unwrap_or(isize::MAX);
        self.join(self, |stride, _| (stride as isize).saturating_mul(factor) as usize)
    }

    pub fn join(self, other: Self, each: impl Fn(usize, usize) -> usize) -> Self {
        Self {
            position: each(self.position, other.position),
            inputs: std::array::from_fn(|at| each(self.inputs[at], other.inputs[at])),
            outputs: std::array::from_fn(|at| each(self.outputs[at], other.outputs[at])),
            segment: each(self.segment, other.segment),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dim {
    pub len: usize,
    pub strides: PerOperand,
}

impl Dim {
    /// An axis that adds nothing.
    pub fn single() -> Self {
        Self { len: 1, strides: PerOperand::default() }
    }
}

pub(crate) type Dims = SmallVec<[Dim; 3]>;

/// The kept and the reduced axes, the fastest first. Neither list is empty.
///
/// An output has a stride along a reduced axis wherever it has several results along it.
#[derive(Clone, Debug)]
pub(crate) struct Geometry {
    pub origin: PerOperand,
    pub kept: Dims,
    pub reduced: Dims,
    /// The input with the most memory behind it, whose layout decides.
    pub lead: usize,
}

impl Geometry {
    pub fn of(problem: &Problem, shape: &AxisSplit, outputs: &[View], positions: bool) -> Self {
        let position = if positions { problem.first_index } else { 0 };
        let mut origin = PerOperand { position, ..PerOperand::default() };
        origin.inputs = each(problem.inputs, |view| view.offset);
        origin.outputs = each(outputs, |view| view.offset);
        let (mut kept, mut reduced) = (Dims::new(), Dims::new());
        let mut dropped = PerOperand::default();
        let (mut position, mut output_axis) = (usize::from(positions), outputs[0].shape.len());
        let axes = shape.lens.iter().zip(&shape.reduced).rev();
        for (from_end, (&len, &is_reduced)) in axes.enumerate() {
            output_axis -= usize::from(!(is_reduced && shape.drops && !shape.per_element));
            let mut strides = PerOperand::default();
            if !is_reduced || shape.results > 1 || shape.per_element {
                strides.outputs = each(outputs, |view| view.strides[output_axis]);
            }
            if len == 1 || is_reduced && shape.count == 0 {
                dropped = if is_reduced { strides } else { dropped };
                continue;
            }
            strides.inputs = each(problem.inputs, |view| {
                let axis = view.shape.len().checked_sub(from_end + 1);
                axis.filter(|&axis| view.shape[axis] > 1).map_or(0, |axis| view.strides[axis])
            });
            if is_reduced {
                strides.position = position;
                position *= len;
                reduced.push(Dim { len, strides });
            } else {
                kept.push(Dim { len, strides });
            }
        }

        // What an input reaches depends on the size of the batch, which invariance must not ask.
        let size = |at: usize| match problem.batch_invariant {
            true => {
                let read = reduced.iter().filter(|dim| dim.strides.inputs[at] > 0);
                read.map(|dim| dim.len as u128).product()
            }
            false => problem.inputs[at].reach(),
        };
        let lead = (0..problem.inputs.len()).min_by_key(|&at| std::cmp::Reverse(size(at)));
        let lead = lead.unwrap_or(0);
        let mut geometry = Self::normalised(origin, kept, reduced, lead);
        if shape.count == 0 {
            geometry = geometry.without_elements();
        }
        // An axis with one element or none can still have many results, as of empty segments.
        if shape.count <= 1 {
            geometry.reduced[0].strides = dropped;
        }
        geometry
    }

    pub fn normalised(origin: PerOperand, kept: Dims, reduced: Dims, lead: usize) -> Self {
        Self { origin, kept: normalise(kept, lead), reduced: normalise(reduced, lead), lead }
    }

    /// The same elements, with each axis that runs backwards in the lead input turned round, so that
    /// it can be read as vectors. The reduced axes turn only if their order is `free`.
    pub fn forwards(mut self, free: bool) -> Self {
        let (lead, mut turned) = (self.lead, false);
        let reduced = self.reduced.iter_mut().filter(|_| free);
        for dim in self.kept.iter_mut().chain(reduced) {
            if (dim.strides.inputs[lead] as isize) < 0 {
                self.origin = self.origin.join(dim.strides.times(dim.len - 1), usize::wrapping_add);
                (dim.strides, turned) =
                    (PerOperand::default().join(dim.strides, usize::wrapping_sub), true);
            }
        }
        if turned { Self::normalised(self.origin, self.kept, self.reduced, lead) } else { self }
    }

    /// Cells of `len` states that lie `stride` apart.
    pub fn of_states(origin: PerOperand, kept: Dims, len: usize, stride: usize) -> Self {
        let span = Dim { len, strides: PerOperand::of_states(stride, Default::default()) };
        Self::normalised(origin, kept, Dims::from_elem(span, 1), 0)
    }

    /// The same cells, with nothing to read.
    pub fn without_elements(&self) -> Self {
        let blind = |numbers| PerOperand { inputs: Default::default(), ..numbers };
        let kept =
            self.kept.iter().map(|dim| Dim { strides: blind(dim.strides), ..*dim }).collect();
        Self::of_states(blind(self.origin), kept, 0, 0)
    }

    /// Points the cells at dense states, `per_cell` for each and `step` apart along the cell axis.
    ///
    /// Gives the origin and the kept axes that lead on from there to the outputs, and the number of
    /// states.
    pub fn divert(&mut self, step: usize, per_cell: usize) -> (PerOperand, Dims, usize) {
        let mut states = 1;
        let kept = self.kept.iter_mut().enumerate().map(|(at, dim)| {
            let stride = if at == 0 { step } else { states };
            states *= dim.len * if at == 0 { per_cell } else { 1 };
            let outputs = std::mem::take(&mut dim.strides.outputs);
            dim.strides.outputs[0] = stride;
            Dim { len: dim.len, strides: PerOperand::of_states(stride, outputs) }
        });
        let kept = kept.collect();
        (PerOperand::of_states(0, std::mem::take(&mut self.origin.outputs)), kept, states)
    }

    /// The stride of `dim` in the lead input.
    pub fn stride(&self, dim: &Dim) -> usize {
        dim.strides.inputs[self.lead]
    }

    /// Whether another axis is nearer in the lead input than `dim`.
    pub fn is_scattered(&self, dim: &Dim) -> bool {
        self.dims().any(|other| (1..self.stride(dim)).contains(&self.stride(other)))
    }

    /// The kept axis that blocks run along.
    pub fn cell_axis(&self) -> &Dim {
        &self.kept[0]
    }

    /// The reduced axis that tiles run along.
    pub fn span(&self) -> &Dim {
        &self.reduced[0]
    }

    pub fn batches(&self) -> usize {
        self.kept[1..].iter().map(|dim| dim.len).product()
    }

    pub fn lines(&self) -> usize {
        self.reduced[1..].iter().map(|dim| dim.len).product()
    }

    pub fn cells(&self) -> usize {
        self.cell_axis().len * self.batches()
    }

    /// The elements in each cell.
    pub fn count(&self) -> usize {
        self.span().len * self.lines()
    }

    /// Whether every stretch of `axis` in `input` starts at a multiple of `width`.
    pub fn starts_aligned(&self, input: usize, axis: &Dim, width: usize) -> bool {
        let others = self.dims().filter(|&dim| !std::ptr::eq(dim, axis));
        let mut starts =
            others.map(|dim| dim.strides.inputs[input]).chain([self.origin.inputs[input]]);
        starts.all(|start| start.is_multiple_of(width))
    }

    pub fn dims(&self) -> impl Iterator<Item = &Dim> {
        self.kept.iter().chain(&self.reduced)
    }
}

/// A number for each of `views`, and then zeros.
fn each<const N: usize>(views: &[View], number: impl Fn(&View) -> usize) -> [usize; N] {
    std::array::from_fn(|at| views.get(at).map_or(0, &number))
}

fn normalise(mut dims: Dims, lead: usize) -> Dims {
    dims.retain(|dim| dim.len != 1);
    // Wrapping puts a broadcast axis last: it gains nothing from being near the lanes.
    dims.sort_by_key(|dim| {
        (
            magnitude(dim.strides.inputs[lead]).wrapping_sub(1),
            dim.strides.outputs[0],
            dim.strides.position,
        )
    });
    dims.dedup_by(|outer, inner| {
        let continues = outer.strides == inner.strides.times(inner.len);
        if continues {
            inner.len *= outer.len;
        }
        continues
    });
    if dims.is_empty() {
        dims.push(Dim::single());
    }
    dims
}
