//! Plans as text.

use std::fmt::{self, Display, Formatter};

use cubefold_tile::{CellRead, DrainPlan};

use super::{Pass, Plan};
use crate::engine::{Arrangement, Axis, POSITION, PortSpec};
use crate::program::{Folding, Program};
use crate::select::{Recipe, Sweep};

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let slots: Vec<_> = self.signature.slots.iter().map(ToString::to_string).collect();
        let scratch: usize = self.scratch.iter().sum();
        write!(
            f,
            "{}: state [{}], {scratch} bytes of scratch",
            self.signature.full_name(),
            slots.join(", ")
        )?;
        for (number, pass) in (1..).zip(&self.passes) {
            write!(f, "\npass {number}: {pass}")?;
        }
        Ok(())
    }
}

/// Axes as `length:stride` in the first input, the fastest first.
fn axes(first: &Axis, rest: &[Axis]) -> String {
    let shown = [first].into_iter().chain(rest.iter().filter(|axis| axis.len != 1));
    let text = shown.map(|axis| format!("{}:{}", axis.len, axis.strides.operands[POSITION + 1]));
    text.collect::<Vec<_>>().join(" ")
}

impl Display for Pass {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.program {
            Program::Fold(folding) => describe_fold(folding, &self.ports.sources, f)?,
            Program::Select(
                Recipe { step, width, layout, .. },
                Sweep { rows, len, k, tasks, .. },
            ) => write!(
                f,
                "{step:?} for {k} of {len} in {rows} rows\n  read   {width} at a time\n  share  {} per task; {tasks} tasks",
                layout.team.size
            )?,
        }
        let ([x, y], units) = (self.cubes, self.program.layout().units);
        write!(f, "\n  launch {x} x {y} cubes of {units} units, {:?} addresses", self.address)
    }
}

fn describe_fold(folding: &Folding, sources: &[PortSpec], f: &mut Formatter<'_>) -> fmt::Result {
    let Folding { blueprint, walk, .. } = folding;
    if let Some(ragged) = blueprint.ragged {
        write!(f, "{ragged:?} segments, in pieces of {}: ", 1u64 << walk.segments.piece_bits)?;
    }
    let (reading, how, layout) = (blueprint.reading, blueprint.accumulation, blueprint.layout());
    writeln!(
        f,
        "keep [{}], reduce [{}]",
        axes(&walk.cells, &walk.batches),
        axes(&walk.span, &walk.lines)
    )?;

    write!(f, "  read   {:?}", reading.reader)?;
    if reading.arrangement != Arrangement::Plain {
        write!(f, ", {:?}", reading.arrangement)?;
    }
    write!(f, ", tiles of {} x {} lanes", reading.tile, reading.width)?;
    if reading.streams {
        write!(f, " in streams")?;
    }
    let aligned = sources.iter().all(|port| port.vectors.is_some());
    writeln!(f, "{}, {:?} at edges", if aligned { ", aligned" } else { "" }, reading.bounds)?;

    write!(f, "  share  {} per cell, {:?}", layout.team.size, layout.plane_drain())?;
    if layout.plan != DrainPlan::Direct {
        write!(f, ", {:?}", layout.plan)?;
    }
    writeln!(f, "; {} parts; {} cells per task", walk.cuts.parts, walk.cuts.block_len)?;

    write!(
        f,
        "  write  {}, {:?}",
        if blueprint.table.finishes { "outputs" } else { "states" },
        how.mode()
    )?;
    if how.cell_read() != CellRead::Never {
        write!(f, ", old value {:?}", how.cell_read())?;
    }
    Ok(())
}
