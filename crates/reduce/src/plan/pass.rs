//! One launch: its kernel, its numbers and its grid.

use cubecl::prelude::{AddressType, ElemType, Sequence};
use cubefold_tile::{Accumulation, Bounds, InitFrom, WriteMode};
use smallvec::SmallVec;

use super::bindings::{Access, Binder, Side};
use super::cuts::Cutting;
use super::geometry::{Dim, Geometry, PerOperand};
use super::lanes::{Lanes, starts_aligned};
use super::passes::Stage;
use super::strategy::require;
use super::team::Crew;
use super::tuning::{cpu, gpu};
use super::{BufferId, Ports, View, grid, prefetch};
use crate::Result;
use crate::engine::{
    Arrangement, Axis, Blueprint, Offsets, Ragged, Reader, Reading, Segmenting, Walk,
};
use crate::op::Signature;
use crate::program::{Folding, Program};

/// One launch.
#[derive(Clone, Debug)]
pub struct Pass {
    /// What it runs.
    pub program: Program,
    /// The types of the op that it runs.
    pub signature: Signature,
    /// The type of positions and counts in the kernel.
    pub index: ElemType,
    /// The bindings and ports.
    pub ports: Ports,
    /// The width of addresses.
    pub address: AddressType,
    /// The buffer behind each binding.
    pub buffers: SmallVec<[BufferId; 6]>,
    /// The cubes along x and y.
    pub cubes: [usize; 2],
}

/// The choices for a pass, before its destination is known.
#[derive(Clone)]
pub(super) struct Draft {
    pub geometry: Geometry,
    pub lanes: Lanes,
    pub crew: Crew,
    pub cutting: Cutting,
}

/// Where a pass writes.
pub(super) struct Destination {
    pub side: Side,
    /// For states, the elements in each slot; `None` for outputs.
    pub pitch: Option<usize>,
    /// The distance between the states of consecutive parts.
    pub part_stride: usize,
    pub mode: WriteMode,
    pub init: InitFrom,
}

impl Destination {
    /// The outputs, which start from `init`.
    pub fn outputs(outputs: &[View], init: InitFrom) -> Self {
        let side = outputs.iter().enumerate().map(|(at, view)| (BufferId::Output(at), view.dtype));
        Self { side: side.collect(), pitch: None, part_stride: 0, mode: WriteMode::Replace, init }
    }

    /// States, whose slots lie `pitch` apart where they share a buffer.
    pub fn states(side: Side, pitch: usize) -> Self {
        Self { side, pitch: Some(pitch), ..Self::outputs(&[], InitFrom::Identity) }
    }
}

impl Draft {
    pub fn finish(&self, stage: &Stage, to: &Destination) -> Result<Pass> {
        let Self { geometry, lanes, crew, cutting } = self;
        let hardware = stage.hardware;
        let bounds = stage.strategy.bounds.unwrap_or(Bounds::Mask);
        let edgeless = self.lane_axis().len.is_multiple_of(lanes.width)
            && lanes.arrangement == Arrangement::Plain
            && stage.ragged.is_none();
        require(bounds != Bounds::Unchecked || edgeless, "unchecked reads need whole vectors")?;
        let reading = Reading {
            reader: lanes.reader,
            arrangement: lanes.arrangement,
            width: lanes.width,
            tile: lanes.tile,
            streams: lanes.streams,
            leftovers_first: !hardware.is_cpu(),
            brief: self.brief_vectors(stage),
            run: cutting.run,
            span_ways: crew.span_ways,
            line_ways: crew.line_ways,
            bounds,
        };
        let shared = to.pitch.is_none() && cutting.cuts.parts > 1;
        let blueprint = Blueprint {
            table: stage.table.stage(stage.table.lifts, to.pitch.is_none()),
            reading,
            strip: cutting.strip,
            ragged: stage.ragged,
            accumulation: Accumulation::new(
                stage.table.combiner,
                crew.layout,
                shared,
                to.mode,
                to.init,
            )?,
        };

        // A CPU loads vectors from any address, so one kernel serves every alignment.
        let mut binder = self.bind(stage, to, &blueprint, !hardware.is_cpu());
        if binder.buffers.len() > hardware.max_bindings {
            binder = self.bind(stage, to, &blueprint, false);
        }
        let (ports, buffers) = binder.finish(hardware)?;

        let mut cuts = cutting.cuts;
        let (cubes, turns) = grid::cubes(hardware, cuts.tasks, crew.layout)?;
        let turn_bits =
            if stage.ragged.is_some() { (turns / cpu::RAGGED_TURNS).max(1).ilog2() } else { 0 };
        cuts.tasks_per_team = turns.next_multiple_of(1 << turn_bits);
        let largest = stage.largest.max(2 * cuts.tasks).max(to.pitch.unwrap_or(0) * to.side.len());
        let address = grid::address(hardware, &stage.strategy, largest)?;

        let outputs = if to.pitch.is_some() { 1 } else { to.side.len() };
        let offsets = |numbers: &PerOperand| {
            let mut operands = Sequence::new();
            let all = [
                &[numbers.position],
                &numbers.inputs[..stage.inputs],
                &numbers.outputs[..outputs],
                &[numbers.segment][..usize::from(stage.ragged.is_some())],
            ];
            all.into_iter().flatten().for_each(|&number| operands.push(number));
            Offsets { operands }
        };
        let axis = |dim: &Dim| Axis { len: dim.len, strides: offsets(&dim.strides) };

        let padded = |dims: &[Dim], least: usize| {
            let mut axes = Sequence::new();
            let len = grid::padded_len(dims.len().max(least));
            (0..len).for_each(|at| axes.push(axis(dims.get(at).unwrap_or(&Dim::single()))));
            axes
        };
        let mut part_strides = PerOperand::default();
        part_strides.outputs[0] = to.part_stride;
        // One cell has any stride, so it may as well share the kernel of adjacent cells.
        let mut cells = *geometry.cell_axis();
        if cells.len == 1 && hardware.is_cpu() {
            cells.strides.outputs.fill(1);
        }
        let level = &stage.level;
        let walk = Walk {
            origin: offsets(&geometry.origin),
            cells: axis(&cells),
            batches: padded(&geometry.kept[1..], 1),
            span: axis(geometry.span()),
            lines: padded(&geometry.reduced[1..], 0),
            part_strides: offsets(&part_strides),
            ahead: offsets(&if lanes.prefetches {
                PerOperand {
                    inputs: prefetch::distance(self, stage).inputs,
                    ..PerOperand::default()
                }
            } else {
                PerOperand::default()
            }),
            cuts,
            flat: lanes.flat,
            segments: Segmenting {
                count: level.segments,
                first: level.first_offset,
                stride: level.offset_stride,
                level_bits: level.bits,
                piece_bits: level.piece_bits,
                result_strides: offsets(&if stage.ragged == Some(Ragged::Long) {
                    level.result_strides
                } else {
                    PerOperand::default()
                }),
                turn_bits: turn_bits as usize,
            },
            first_index: stage.first_index,
            count: stage.count,
        };
        let pitches = [stage.pitch, to.pitch.unwrap_or(0)];
        Ok(Pass {
            program: Program::Fold(Folding { blueprint, inputs: stage.inputs, walk, pitches }),
            signature: stage.signature.clone(),
            index: stage.index,
            ports,
            address,
            buffers,
            cubes,
        })
    }

    /// The vectors that cover most segments, if those are few.
    fn brief_vectors(&self, stage: &Stage) -> usize {
        let (width, typical) = (self.lanes.width, self.geometry.span().len);
        let light = stage.signature.is_light();
        let reach = if light { (2 * typical).max(2 * width) } else { 3 * typical / 2 };
        let vectors = reach.div_ceil(width).next_power_of_two();
        let applies = stage.ragged == Some(Ragged::Short)
            && self.lanes.reader == Reader::Parallel
            && (2..=32).contains(&self.cutting.strip)
            && vectors <= cpu::BRIEF_VECTORS
            && stage.table.takes_padding()
            && stage.strategy.bounds != Some(Bounds::Branch);
        if applies { vectors } else { 0 }
    }

    fn lane_axis(&self) -> &Dim {
        match self.lanes.reader {
            Reader::Parallel => self.geometry.span(),
            Reader::Perpendicular => self.geometry.cell_axis(),
        }
    }

    fn bind(
        &self,
        stage: &Stage,
        to: &Destination,
        blueprint: &Blueprint,
        vector_reads: bool,
    ) -> Binder {
        let mut binder = Binder::default();
        let read =
            Access { operand: 0, scalars: true, vectors: None, written: false, atomic: false };
        let width = self.lanes.width;
        binder.add(&stage.sources, |port| {
            let input = if stage.table.lifts { port } else { 0 };
            let vectors =
                (vector_reads && width > 1 && self.reads_aligned(stage, input)).then_some(width);
            Access { operand: 1 + input, vectors, ..read }
        });
        if let Some(dtype) = stage.level.dtype {
            binder.add(&Side::from_elem((BufferId::Offsets, dtype), 1), |_| read);
        }
        let width = blueprint.cells_per_commit();
        let atomic = to.mode == WriteMode::Accumulate;
        binder.add(&to.side, |port| {
            let output = if to.pitch.is_some() { 0 } else { port };
            // A CPU merges adjacent stores by itself.
            let wanted = !stage.hardware.is_cpu() && !atomic && width > 1;
            let fits = width * to.side[port].1.size() <= gpu::LOAD_BYTES;
            let vectors = (wanted && fits && self.writes_aligned(output, width)).then_some(width);
            Access {
                operand: 1 + stage.inputs + output,
                scalars: vectors.is_none(),
                vectors,
                written: true,
                atomic,
            }
        });
        binder
    }

    fn reads_aligned(&self, stage: &Stage, input: usize) -> bool {
        let (geometry, axis, width) = (&self.geometry, self.lane_axis(), self.lanes.width);
        match self.lanes.arrangement {
            Arrangement::Peeled => true,
            _ if stage.ragged.is_some() && self.lanes.reader == Reader::Parallel => false,
            Arrangement::Packed => {
                let mut starts =
                    geometry.kept[1..].iter().map(|dim| &dim.strides).chain([&geometry.origin]);
                starts.all(|start| start.inputs[input].is_multiple_of(width))
            }
            Arrangement::Plain | Arrangement::Flat => {
                axis.strides.inputs[input] == 1 && starts_aligned(geometry, input, axis, width)
            }
        }
    }

    fn writes_aligned(&self, output: usize, width: usize) -> bool {
        let (geometry, cells) = (&self.geometry, self.geometry.cell_axis());
        let mut starts =
            geometry.kept[1..].iter().map(|dim| &dim.strides).chain([&geometry.origin]);
        cells.strides.outputs[output] == 1
            && cells.len.is_multiple_of(width)
            && starts.all(|start| start.outputs[output].is_multiple_of(width))
    }
}
