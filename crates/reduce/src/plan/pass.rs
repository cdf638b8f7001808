//! One launch: its kernel, its numbers and its grid.

use cubecl::prelude::{AddressType, Sequence};
use cubefold_tile::{Accumulation, Bounds, InitFrom, WriteMode};
use smallvec::SmallVec;

use super::bindings::{Access, Binder, Side};
use super::cuts::Cutting;
use super::geometry::{Dim, Geometry, PerOperand};
use super::lanes::{Lanes, starts_aligned};
use super::passes::Stage;
use super::strategy::require;
use super::team::Crew;
use super::{BufferId, Ports, prefetch};
use crate::Result;
use crate::engine::{Arrangement, Axis, Blueprint, Offsets, Reader, Reading, Walk};
use crate::error::within;

/// With 32-bit addresses, numbers stay below this, which leaves room to step past an end.
const NARROW_LIMIT: usize = 1 << 31;

/// One launch of the pipeline.
#[derive(Clone, Debug)]
pub struct Pass {
    /// What is compiled in.
    pub blueprint: Blueprint,
    /// The bindings and ports, which are compiled in too.
    pub ports: Ports,
    /// The width of addresses.
    pub address: AddressType,
    /// The buffer behind each binding.
    pub buffers: SmallVec<[BufferId; 6]>,
    /// The number of operands that are read.
    pub inputs: usize,
    /// The lengths and strides.
    pub walk: Walk,
    /// The distance between slots that share a scratch buffer, in the sources and in the sinks.
    pub pitches: [usize; 2],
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

impl Draft {
    pub fn finish(&self, stage: &Stage, to: &Destination) -> Result<Pass> {
        let Self { geometry, lanes, crew, cutting } = self;
        let hardware = stage.hardware;
        let bounds = stage.strategy.bounds.unwrap_or(Bounds::Mask);
        let edgeless = self.lane_axis().len.is_multiple_of(lanes.width)
            && lanes.arrangement == Arrangement::Plain;
        require(bounds != Bounds::Unchecked || edgeless, "unchecked reads need whole vectors")?;
        let reading = Reading {
            reader: lanes.reader,
            arrangement: lanes.arrangement,
            width: lanes.width,
            tile: lanes.tile,
            streams: lanes.streams,
            leftovers_first: !hardware.is_cpu(),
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
        within(
            "the number of buffers in a launch",
            binder.buffers.len() as u128,
            hardware.max_bindings,
        )?;

        let mut cuts = cutting.cuts;
        let mut cubes = cuts.tasks.div_ceil(crew.layout.teams());
        if hardware.is_cpu() {
            cuts.tasks_per_team = std::mem::replace(&mut cubes, 1);
        }
        let rows = within(
            "the number of rows of cubes",
            cubes.div_ceil(hardware.max_cubes[0]) as u128,
            hardware.max_cubes[1],
        )?;

        let largest = stage.largest.max(2 * cuts.tasks).max(to.pitch.unwrap_or(0) * to.side.len());
        let wide = hardware.is_cpu() && hardware.wide_addresses
            || stage.strategy.wide_addresses
            || largest >= NARROW_LIMIT;
        if !hardware.wide_addresses {
            within(
                "a length or an offset, with 32-bit addresses,",
                largest as u128,
                NARROW_LIMIT - 1,
            )?;
            require(!wide, "this device has no 64-bit addresses")?;
        }

        let outputs = if to.pitch.is_some() { 1 } else { to.side.len() };
        let offsets = |numbers: &PerOperand| {
            let mut operands = Sequence::new();
            let all =
                [&[numbers.position], &numbers.inputs[..stage.inputs], &numbers.outputs[..outputs]];
            all.into_iter().flatten().for_each(|&number| operands.push(number));
            Offsets { operands }
        };
        let axis = |dim: &Dim| Axis { len: dim.len, strides: offsets(&dim.strides) };
        // Padding to 1, 3, 7, ... axes lets many ranks share a kernel.
        let padded = |dims: &[Dim], least: usize| {
            let mut axes = Sequence::new();
            let len = (dims.len().max(least) + 1).next_power_of_two() - 1;
            (0..len).for_each(|at| axes.push(axis(dims.get(at).unwrap_or(&Dim::single()))));
            axes
        };
        let mut part_strides = PerOperand::default();
        part_strides.outputs[0] = to.part_stride;
        let walk = Walk {
            origin: offsets(&geometry.origin),
            cells: axis(geometry.cell_axis()),
            batches: padded(&geometry.kept[1..], 1),
            span: axis(geometry.span()),
            lines: padded(&geometry.reduced[1..], 0),
            part_strides: offsets(&part_strides),
            ahead: offsets(&if lanes.prefetches {
                prefetch::distance(self, stage.element_bytes)
            } else {
                PerOperand::default()
            }),
            cuts,
            flat: lanes.flat,
            count: stage.count,
        };
        Ok(Pass {
            blueprint,
            ports: binder.ports,
            address: if wide { AddressType::U64 } else { AddressType::U32 },
            buffers: binder.buffers,
            inputs: stage.inputs,
            walk,
            pitches: [stage.pitch, to.pitch.unwrap_or(0)],
            cubes: [cubes.div_ceil(rows), rows],
        })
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
        let width = self.lanes.width;
        binder.add(&stage.sources, |port| {
            let input = if stage.table.lifts { port } else { 0 };
            let vectors = (vector_reads && width > 1 && self.reads_aligned(input)).then_some(width);
            Access { operand: 1 + input, scalars: true, vectors, written: false, atomic: false }
        });
        let width = blueprint.cells_per_commit();
        let atomic = to.mode == WriteMode::Accumulate;
        binder.add(&to.side, |port| {
            let output = if to.pitch.is_some() { 0 } else { port };
            // A CPU merges adjacent stores by itself.
            let wanted = !stage.hardware.is_cpu() && !atomic && width > 1;
            let fits = width * to.side[port].1.size() <= super::tuning::gpu::LOAD_BYTES;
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

    fn reads_aligned(&self, input: usize) -> bool {
        let (geometry, axis, width) = (&self.geometry, self.lane_axis(), self.lanes.width);
        match self.lanes.arrangement {
            Arrangement::Peeled => true,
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
