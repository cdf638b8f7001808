//! What a launch runs: the part that is compiled in, and the numbers that are passed.

use cubecl::prelude::*;
use cubefold_tile::CubeLayout;

use crate::engine::{self, Blueprint, Declarer, HandoffExpand, Port, PortSpec, Walk, WalkExpand};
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
    /// The pass that the last cube to finish goes on to.
    pub merge: Option<Box<Merging>>,
}

/// A pass that merges states in the launch that made them.
#[derive(Clone, Debug)]
pub struct Merging {
    /// The pass.
    pub folding: Folding,
    /// The cubes of the launch.
    pub cubes: usize,
    /// The cubes that the pass would have as a launch of its own.
    pub merging_cubes: usize,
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
    /// The blueprint, the number of outer kept and outer reduced axes, and the same of its merge.
    Fold(Blueprint, [usize; 2], Option<Box<Code>>),
    /// The recipe, and the number of kept axes.
    Select(Recipe, usize),
}

/// A program whose numbers are kernel values.
#[expect(clippy::large_enum_variant, reason = "a box would allocate on every launch")]
pub enum Declared {
    /// A fold, and its merge.
    Fold(DeclaredFold, Option<Box<(HandoffExpand, DeclaredFold)>>),
    /// A step of a selection.
    Select(Recipe, SweepExpand),
}

/// A fold whose numbers are kernel values.
pub struct DeclaredFold {
    blueprint: Blueprint,
    walk: WalkExpand,
    pitches: [NativeExpand<usize>; 2],
}

impl Folding {
    fn code(&self) -> Code {
        let merge = self.merge.as_ref().map(|merge| Box::new(merge.folding.code()));
        Code::Fold(self.blueprint, [self.walk.batches.len(), self.walk.lines.len()], merge)
    }

    fn declare(&self, to: &mut Declarer) -> DeclaredFold {
        DeclaredFold {
            blueprint: self.blueprint,
            walk: self.walk.declare(&self.blueprint, self.inputs, to),
            pitches: self.pitches.map(|pitch| to.number(pitch, false)),
        }
    }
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
            Self::Fold(folding) => folding.code(),
            Self::Select(recipe, sweep) => Code::Select(*recipe, sweep.axes.len()),
        }
    }

    /// Hands each of its numbers to `to`.
    pub fn declare(&self, to: &mut Declarer) -> Declared {
        match self {
            Self::Fold(folding) => {
                let merge = folding.merge.as_ref().map(|merge| {
                    Box::new((
                        to.handoff(merge.cubes, merge.merging_cubes),
                        merge.folding.declare(to),
                    ))
                });
                Declared::Fold(folding.declare(to), merge)
            }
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
        let open_sides = |sources, sinks, pitches: [_; 2]| {
            (open_all(sources, pitches[0]), open_all(sinks, pitches[1]))
        };
        match self {
            Self::Fold(fold, merge) => {
                let (sources, sinks) = open_sides(&ports.sources, &ports.sinks, fold.pitches);
                engine::run_pass::expand(scope, &sources, &sinks, &fold.walk, fold.blueprint);
                let Some((merge, ports)) = merge.zip(ports.merge.as_ref()) else { return };
                let (handoff, DeclaredFold { blueprint, walk, pitches }) = *merge;
                let (sources, sinks) = open_sides(&ports.sources, &ports.sinks, pitches);
                let arrivals = open(ports.arrivals, 0usize.into());
                engine::run_merge::expand(
                    scope, &handoff, &arrivals, &sources, &sinks, &walk, blueprint,
                );
            }
            Self::Select(recipe, sweep) => {
                let (sources, sinks) = open_sides(&ports.sources, &ports.sinks, [0usize.into(); 2]);
                select::run_step::expand(scope, &sources, &sinks, &sweep, recipe)
            }
        }
    }
}
