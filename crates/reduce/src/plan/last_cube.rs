//! Folding a small merging pass into the launch before it, for the last cube to run.

use cubecl::prelude::AddressType;

use super::bindings::{Binder, MergePorts};
use super::geometry::Geometry;
use super::pass::Destination;
use super::passes::Stage;
use super::tuning::gpu;
use super::{Binding, BufferId, Pass, Plan, Ports};
use crate::engine::PortSpec;
use crate::program::{Merging, Program};
use crate::{Result, dtype};

/// Has the last pass of `plan` also merge its states, by `stage` over `geometry`, if that suits.
pub(super) fn merge(
    plan: &mut Plan,
    stage: &Stage,
    geometry: Geometry,
    results: &Destination,
) -> Result<bool> {
    let (hardware, first) = (stage.hardware, plan.passes.last().expect("a pass made the states"));
    let layout = first.program.layout();
    let mut stage = stage.clone();
    stage.strategy.units = Some(layout.units);
    let draft = stage.draft(geometry)?;
    if draft.cutting.cuts.parts > 1 {
        return Ok(false);
    }
    let second = draft.finish(&stage, results)?;
    let (cubes, merging_cubes) = (first.cube_count(), second.cube_count());
    let states_per_unit =
        merging_cubes * draft.geometry.count().div_ceil(draft.crew.layout.team.size);
    let shared_bytes = first.shared_bytes() + second.shared_bytes();
    if merging_cubes > gpu::MERGING_CUBES
        || states_per_unit > gpu::MERGED_STATES
        || shared_bytes > hardware.max_shared_bytes
    {
        return Ok(false);
    }

    let mut binder = Binder::default();
    let mut rebind = |pass: &Pass, ports: &[PortSpec]| {
        ports.iter().map(|port| rebound(&mut binder, pass, port, &stage)).collect()
    };
    let (sources, sinks) = (rebind(first, &first.ports.sources), rebind(first, &first.ports.sinks));
    let (states, outputs) =
        (rebind(&second, &second.ports.sources), rebind(&second, &second.ports.sinks));
    if binder.buffers.len() >= hardware.max_bindings {
        return Ok(false);
    }
    let words = plan.add_scratch(1 + cubes, dtype::U64, hardware)?;
    let words =
        binder.bind(words, Binding { dtype: dtype::U64, width: 1, written: true, atomic: true });
    let arrivals =
        PortSpec { dtype: dtype::U64, operand: 0, layer: 0, scalars: Some(words), vectors: None };
    let merge = Some(Box::new(MergePorts { sources: states, sinks: outputs, arrivals }));

    let first = plan.passes.last_mut().expect("a pass made the states");
    first.ports = Ports { sources, sinks, merge, ..binder.ports };
    first.buffers = binder.buffers;
    if second.address == AddressType::U64 {
        first.address = AddressType::U64;
    }
    let (Program::Fold(producer), Program::Fold(folding)) = (&mut first.program, second.program)
    else {
        unreachable!("both passes fold")
    };
    producer.merge = Some(Box::new(Merging { folding, cubes, merging_cubes }));
    Ok(true)
}

/// `port` of `pass`, among the bindings of `binder`.
fn rebound(binder: &mut Binder, pass: &Pass, port: &PortSpec, merging: &Stage) -> PortSpec {
    let buffer: BufferId =
        pass.buffers[port.scalars.or(port.vectors).expect("a port has a binding")];
    // A buffer that is both written and read must be bound once, or its bindings would alias.
    if merging.sources.iter().any(|&(handed, _)| handed == buffer) {
        let binding =
            Binding { dtype: dtype::stored(port.dtype), width: 1, written: true, atomic: false };
        return PortSpec { scalars: Some(binder.bind(buffer, binding)), vectors: None, ..*port };
    }
    let mut bind = |at: usize| binder.bind(buffer, pass.ports.bindings[at]);
    PortSpec { scalars: port.scalars.map(&mut bind), vectors: port.vectors.map(bind), ..*port }
}
