//! What a launch runs: the part that is compiled in, and the numbers that are passed.

use cubecl::prelude::*;
use cubefold_tile::CubeLayout;

use crate::engine::{self, Blueprint, Declarer, Port, PortSpec, Walk, WalkExpand};
use crate::plan::Ports;
use crate::select::{self, Recipe, Sweep, SweepExpand};

/// A pass of a fold.
#[derive(Clone, Debug)]
pub struct Folding {
    /// What is compiled in.
    pub blueprint: Blueprint,
    /// The number of operands that are read.
    pub inputs: usize,
    /// The lengths and strides.
    pub walk: Walk,
    /// The distance between slots that share a buffer, in the sources and in the sinks.
    pub pitches: [usize; 2],
}

/// What a launch runs.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a box would allocate on every launch")]
pub enum Program {
    /// A pass of a fold.
    Fold(Folding),
    /// A step of a selection.
    Select(Recipe, Sweep),
}

/// What selects a program's kernel, beside its ports and its fixed numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::large_enum_variant, reason = "a box would allocate on every launch")]
pub enum Code {
    /// The blueprint, and the number of outer kept and outer reduced axes.
    Fold(Blueprint, [usize; 2]),
    /// The recipe, and the number of kept axes.
    Select(Recipe, usize),
}

/// A program whose numbers are kernel values.
#[expect(clippy::large_enum_variant, reason = "a box would allocate on every launch")]
pub enum Declared {
    /// A pass of a fold, and its pitches.
    Fold(Blueprint, WalkExpand, [NativeExpand<usize>; 2]),
    /// A step of a selection.
    Select(Recipe, SweepExpand),
}

impl Program {
    /// The fold, if it is one.
    pub fn folding(&self) -> Option<&Folding> {
        match self {
            Self::Fold(folding) => Some(folding),
            Self::Select(..) => None,
        }
    }

    /// How the cube is arranged.
    pub fn layout(&self) -> CubeLayout {
        match self {
            Self::Fold(folding) => folding.blueprint.layout(),
            Self::Select(recipe, _) => recipe.layout,
        }
    }

    /// What selects its kernel.
    pub fn code(&self) -> Code {
        match self {
            Self::Fold(Folding { blueprint, walk, .. }) => {
                Code::Fold(*blueprint, [walk.batches.len(), walk.lines.len()])
            }
            Self::Select(recipe, sweep) => Code::Select(*recipe, sweep.axes.len()),
        }
    }

    /// Hands each of its numbers to `to`.
    pub fn declare(&self, to: &mut Declarer) -> Declared {
        match self {
            Self::Fold(Folding { blueprint, inputs, walk, pitches }) => Declared::Fold(
                *blueprint,
                walk.declare(blueprint, *inputs, to),
                pitches.map(|pitch| to.number(pitch, false)),
            ),
            Self::Select(recipe, sweep) => Declared::Select(*recipe, sweep.declare(recipe, to)),
        }
    }
}

impl Declared {
    /// Writes the kernel's body. `open` makes a port, given the distance between its layers.
    pub fn expand(
        self,
        scope: &Scope,
        ports: &Ports,
        open: impl Fn(PortSpec, NativeExpand<usize>) -> <Port as CubeType>::ExpandType,
    ) {
        let open_all = |specs: &[PortSpec], pitch| {
            let mut opened = Sequence::<Port>::__expand_new(scope);
            specs.iter().for_each(|&spec| opened.__expand_push_method(scope, open(spec, pitch)));
            opened
        };
        let open_sides = |[source_pitch, sink_pitch]: [_; 2]| {
            (open_all(&ports.sources, source_pitch), open_all(&ports.sinks, sink_pitch))
        };
        match self {
            Self::Fold(blueprint, walk, pitches) => {
                let (sources, sinks) = open_sides(pitches);
                engine::run_pass::expand(scope, &sources, &sinks, &walk, blueprint)
            }
            Self::Select(recipe, sweep) => {
                let (sources, sinks) = open_sides([0usize.into(); 2]);
                select::run_step::expand(scope, &sources, &sinks, &sweep, recipe)
            }
        }
    }
}
