//! A row op: folds of each row, and maps of its elements and of the folds' results.
//!
//! Where a row stays in registers or in a cache, one launch runs all the phases over it. Otherwise
//! each phase is a pass of its own, with the results of rows in scratch memory: a fold fills the
//! device as any fold does, and a map is a launch with one visit. Sums across rows, such as a
//! weight's gradient, are always folds. The one launch can leave partial sums for them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cubefold_tile::InitFrom;

use super::fold;
use crate::error::within;
use crate::memory::Role;
use crate::op::{Domain, FoldTable, Graph, MAX_OUTPUTS, Signature, Value};
use crate::plan::model::{AxisSplit, BufferId, FoldOperands, Geometry, Operands, PassContext};
use crate::plan::model::{PassOperand, Place, Plan, Problem, RowCall, Strategy, View};
use crate::plan::pass::{Destination, PassBuilder, PassSpec, RowPass};
use crate::routines::rowwise::{Action, MAX_VISITS, Visit};
use crate::{Error, Result};

/// The values in a scratch buffer start at a multiple of this, so that any vector stays aligned.
const ALIGNMENT: usize = 16;

pub(crate) fn plan(call: &RowCall) -> Result<Plan> {
    let is_whole = call.shape.output_len() > 0 && call.strategy.split.is_none_or(|it| it == 1);
    let has_totals = call.graph().values.iter().any(|value| matches!(value.0, Domain::Like(_)));
    for partial_sums in [true, false].into_iter().filter(|&it| is_whole && (has_totals || !it)) {
        match Planner::new(call, call.graph().clone()).in_one_launch(partial_sums) {
            // Separate passes bind fewer buffers.
            Ok(None) | Err(Error::TooLarge { .. }) => {}
            Ok(Some(plan)) => return Ok(plan),
            Err(error) => return Err(error),
        }
    }
    let mut planner = Planner::new(call, call.graph().clone().for_long_rows());
    let phases = planner.graph.schedule(&planner.wanted(), &[]);
    planner.separately(phases)?;
    Ok(planner.builder.finish())
}

/// Values, and where a pass reads or writes each.
type Placed = Vec<(Value, Place)>;

/// The operands of a pass, in the order that a row op's kernel takes them.
struct Layout {
    sources: Placed,
    sinks: Placed,
    element_sources: usize,
    element_sinks: usize,
    totals: usize,
    row_sinks: Vec<u8>,
}

struct Planner<'a> {
    call: &'a RowCall<'a>,
    builder: PassBuilder,
    graph: Graph,
    /// Where each value can be read.
    places: BTreeMap<Value, Place>,
}

impl<'a> Planner<'a> {
    fn new(call: &'a RowCall, mut graph: Graph) -> Self {
        let plan = Plan::new(call.signature.clone(), call.index, call.views.clone());
        let mut builder = PassBuilder::new(call.hardware, plan);
        builder.allow_in_place(call.problem);
        // Only an output of elements is written after the last read.
        let of_elements = |&at: &u8| graph.domain(graph.outputs[at as usize]) == Domain::Element;
        builder.plan.in_place = builder.plan.in_place.map(|output| output.filter(of_elements));
        // Sums into the same shape share a pass.
        for (domain, _) in &mut graph.values {
            if let Domain::Like(input) = *domain {
                let alike = |&other: &usize| call.lens(Domain::Like(other)) == call.lens(*domain);
                *domain = Domain::Like((0..input).find(alike).unwrap_or(input));
            }
        }
        Self { call, builder, graph, places: call.inputs.iter().cloned().enumerate().collect() }
    }

    /// The values of the outputs that have elements.
    fn wanted(&self) -> Vec<Value> {
        let outputs = self.graph.outputs.iter().zip(&self.call.outputs);
        outputs.filter(|(_, place)| place.view.end() > 0).map(|(&value, _)| value).collect()
    }

    fn signatures(&self, phases: Range<usize>) -> Vec<Signature> {
        let graph = Arc::new(self.graph.clone());
        phases.map(|phase| self.call.signature.in_phase(&graph, phase)).collect()
    }

    fn placed(&self, values: &[Value]) -> Placed {
        values.iter().map(|&value| (value, self.places[&value].clone())).collect()
    }

    /// Puts `values` in new scratch memory, each in a view like `view`. Those of one type share a
    /// buffer, since a launch may have as few as seven.
    fn in_scratch(&mut self, values: &[Value], view: View) -> Result<Placed> {
        let pitch = view.buffer_len.max(1).next_multiple_of(ALIGNMENT);
        for (at, &value) in values.iter().enumerate() {
            let dtype = self.graph.values[value].1;
            let alike = |&&other: &&Value| self.graph.values[other].1 == dtype;
            let buffer_len = pitch * values.iter().filter(alike).count();
            let (first, layer) =
                (values[..at].iter().find(alike), values[..at].iter().filter(alike));
            let offset = pitch * layer.count();
            let buffer = match first {
                Some(first) => self.places[first].buffer,
                None => self.builder.scratch(buffer_len, dtype)?,
            };
            let view = View { dtype, offset, buffer_len, ..view.clone() };
            self.places.insert(value, Place { buffer, view });
        }
        Ok(self.placed(values))
    }

    /// Where `values` of `domain` go: to their outputs, and to scratch memory if `later` phases
    /// read them.
    fn sinks(&mut self, values: &[Value], domain: Domain, later: Range<usize>) -> Result<Placed> {
        let outputs = self.graph.outputs.iter().copied().zip(self.call.outputs.iter().cloned());
        let mut sinks: Placed = outputs.filter(|(value, _)| values.contains(value)).collect();
        let phases = &self.graph.phases[later];
        let is_read = |value: &Value| phases.iter().any(|phase| phase.reads.contains(value));
        let kept: Vec<_> = values.iter().copied().filter(is_read).collect();
        sinks.extend(self.in_scratch(&kept, self.call.dense(&self.call.lens(domain)))?);
        Ok(sinks)
    }

    /// The axes of a pass over the shape `lens`, which folds those that are `reduced`.
    fn geometry(
        &self,
        lens: &[usize],
        reduced: &[bool],
        pass: &Layout,
        positions: bool,
    ) -> Geometry {
        let product = |wanted| {
            lens.iter().zip(reduced).filter(|axis| *axis.1 == wanted).map(|axis| axis.0).product()
        };
        let (cells, count) = (product(false), product(true));
        let (lens, reduced) = (lens.into(), reduced.into());
        let shape =
            AxisSplit { lens, reduced, cells, count, drops: false, results: 1, per_element: true };
        let views = |placed: &Placed| placed.iter().map(|it| it.1.view.clone()).collect::<Vec<_>>();
        let problem = Problem { inputs: &views(&pass.sources), ..*self.call.problem };
        Geometry::of(&problem, &shape, &views(&pass.sinks), positions)
    }

    fn context<'b>(&self, signature: &'b Signature, pass: &Layout, count: usize) -> PassContext<'b>
    where
        'a: 'b,
    {
        let RowCall { problem, hardware, strategy, shape, .. } = self.call;
        let ends = pass.sources.iter().chain(&pass.sinks).map(|it| it.1.view.end() as usize);
        let sources = FoldOperands::Tensors(operands(&pass.sources));
        let of_elements = |source: &(Value, Place)| self.graph.domain(source.0) == Domain::Element;
        let small =
            pass.sources.iter().rev().fold(0, |bits, it| 2 * bits + u32::from(!of_elements(it)));
        PassContext {
            small_sources: if pass.sources.iter().any(of_elements) { small } else { 0 },
            strategy: **strategy,
            largest: ends.fold(shape.count.max(shape.cells), usize::max),
            invariant: problem.batch_invariant,
            ..PassContext::new(hardware, signature, sources, 0..count)
        }
    }

    /// Adds a pass, or a chain of them, for each of `phases`.
    fn separately(&mut self, phases: Range<usize>) -> Result<()> {
        phases.clone().try_for_each(|at| self.alone(at, phases.end))
    }

    /// The operands of phase `at` as a pass of its own, which the phases up to `end` follow.
    fn bind_alone(&mut self, at: usize, end: usize) -> Result<Layout> {
        let phase = self.graph.phases[at].clone();
        let sinks = self.sinks(&phase.gives, phase.domain, at + 1..end.max(at + 1))?;
        self.graph.phases[at].gives = sinks.iter().map(|sink| sink.0).collect();
        let (element_sources, element_sinks) = (phase.reads.len(), sinks.len());
        let (sources, row_sinks) = (self.placed(&phase.reads), Vec::new());
        Ok(Layout { sources, sinks, element_sources, element_sinks, totals: 0, row_sinks })
    }

    /// Adds the passes of phase `at`, which those up to `end` follow.
    fn alone(&mut self, at: usize, end: usize) -> Result<()> {
        let (pass, phase) = (self.bind_alone(at, end)?, &self.graph.phases[at]);
        let over = match phase.domain {
            Domain::Whole => Domain::Row,
            Domain::Row if !phase.folds() => Domain::Row,
            _ => Domain::Element,
        };
        let lens = self.call.lens(over);
        if self.call.lens(phase.domain).contains(&0) {
            Ok(())
        } else if phase.folds() {
            self.fold(at, &lens, &pass)
        } else {
            let launched = self.launch(at..at + 1, &lens, &pass)?;
            launched.ok_or(Error::Strategy { reason: "a map cannot be tiled so" }).map(drop)
        }
    }

    /// Adds the fold of phase `at` over the shape `lens`, along each axis that its sinks lack.
    fn fold(&mut self, at: usize, lens: &[usize], pass: &Layout) -> Result<()> {
        let signature = self.signatures(at..at + 1).remove(0);
        let reduced: Vec<_> = pass.sinks[0].1.view.shape.iter().map(|&len| len == 1).collect();
        let geometry = self.geometry(lens, &reduced, pass, signature.needs_positions);
        let mut context = self.context(&signature, pass, geometry.count());
        if self.graph.phases[at].domain != Domain::Row {
            (context.strategy, context.invariant) = (Strategy::default(), false);
        }
        let results =
            Destination::new(FoldOperands::Tensors(operands(&pass.sinks)), InitFrom::Identity);
        fold::chain(&mut self.builder, context, geometry, results)
    }

    /// The plan in which one launch visits each row; none if the rows do not stay near their units.
    ///
    /// With `partial_sums`, that launch also adds up the totals over the rows of each task.
    fn in_one_launch(mut self, partial_sums: bool) -> Result<Option<Plan>> {
        let graph = &self.graph;
        let is_total = |&value: &Value| matches!(graph.domain(value), Domain::Like(_));
        let (totals, mut wanted): (Vec<_>, Vec<_>) =
            self.wanted().into_iter().partition(|value| partial_sums && is_total(value));
        let shape = &self.call.shape;
        let row = shape.lens.iter().zip(&shape.reduced).map(|(&len, &is)| if is { len } else { 1 });
        let row: Vec<_> = row.collect();
        let overwrites = self.builder.plan.in_place.iter().any(Option::is_some);
        if totals.iter().any(|&total| self.call.lens(graph.domain(total))[..] != row[..])
            // A later fold would read what the launch has overwritten.
            || overwrites && wanted.iter().any(is_total)
        {
            return Ok(None);
        }
        let terms: Vec<_> = totals.iter().map(|&total| graph.term_of(total)).collect();
        wanted.extend(&terms);

        // The launch takes the phases of rows and of elements. Those that come before it are
        // folds of the inputs alone.
        let all = self.graph.schedule(&wanted, &[]);
        let is_visit = |domain| matches!(domain, Domain::Row | Domain::Element);
        let phases = &mut self.graph.phases;
        let first = phases.iter().position(|phase| is_visit(phase.domain)).unwrap_or(all.end);
        phases[first..].sort_by_key(|phase| !is_visit(phase.domain));
        let visits = first..first + phases.iter().filter(|phase| is_visit(phase.domain)).count();
        if !phases[visits.clone()].iter().any(|phase| phase.folds()) || visits.len() > MAX_VISITS {
            return Ok(None);
        }
        (0..first).try_for_each(|at| self.alone(at, all.end))?;

        let Some(tasks) = self.visit(visits.clone(), &terms, &row)? else { return Ok(None) };
        self.separately(visits.end..all.end)?;
        for at in self.graph.schedule(&totals, &terms) {
            // The partial sums have one more axis, along which they are folded.
            let mut pass = self.bind_alone(at, at)?;
            for (_, Place { view, .. }) in &mut pass.sources {
                *view = stacked(view, tasks);
            }
            pass.sinks.iter_mut().for_each(|(_, place)| place.view = stacked(&place.view, 1));
            self.fold(at, &[&[tasks], &row[..]].concat(), &pass)?;
        }
        Ok(Some(self.builder.finish()))
    }

    /// Adds the launch that runs `phases` over each row, and gives its number of tasks. Each task
    /// leaves the sums of `terms`, in the shape `row`, in scratch memory.
    fn visit(
        &mut self,
        phases: Range<usize>,
        terms: &[Value],
        row: &[usize],
    ) -> Result<Option<usize>> {
        let own = self.graph.phases[phases.clone()].to_vec();
        let given: Vec<_> = own.iter().flat_map(|phase| phase.gives.clone()).collect();
        let mut read = Vec::new();
        for &value in own.iter().flat_map(|phase| &phase.reads).filter(|it| !given.contains(it)) {
            read.extend(Some(value).filter(|value| !read.contains(value)));
        }
        let of_elements = |&value: &Value| self.graph.domain(value) == Domain::Element;
        let (elements, row_sources): (Vec<_>, Vec<_>) = read.into_iter().partition(of_elements);
        let (mapped, of_rows): (Vec<_>, Vec<_>) = given.into_iter().partition(of_elements);

        let mut sinks = self.sinks(&mapped, Domain::Element, 0..0)?;
        let element_sinks = sinks.len();
        let partial_sums = self.in_scratch(terms, self.call.dense(row))?;
        sinks.extend(partial_sums.clone());
        let written: Vec<_> = sinks.iter().map(|sink| sink.0).collect();
        let row_sinks = self.sinks(&of_rows, Domain::Row, phases.end..self.graph.phases.len())?;
        let known = [&row_sources[..], &of_rows].concat();
        let mut pass = Layout {
            sources: self.placed(&[&elements[..], &row_sources].concat()),
            element_sources: elements.len(),
            element_sinks,
            totals: terms.len(),
            row_sinks: row_sinks.iter().map(|sink| place_in(&known, sink.0) as u8).collect(),
            sinks,
        };
        pass.sinks.extend(row_sinks);
        if pass.sinks.len() > MAX_OUTPUTS {
            return Ok(None);
        }

        let (mut tensors, mut count) = (0, row_sources.len());
        for phase in &mut self.graph.phases[phases.clone()] {
            let own = phase.reads.iter().filter(|value| elements.contains(value));
            tensors = own.map(|&value| place_in(&elements, value) + 1).fold(tensors, usize::max);
            let visits_elements = phase.folds() || phase.domain == Domain::Element;
            phase.reads =
                [&elements[..if visits_elements { tensors } else { 0 }], &known[..count]].concat();
            count += phase.gives.len();
            if phase.domain == Domain::Element {
                phase.gives.clone_from(&written);
            }
        }
        let tasks = self.launch(phases, &self.call.lens(Domain::Element), &pass)?;
        if let (Some(tasks), Some((_, Place { buffer: BufferId::Scratch(at), .. }))) =
            (tasks, partial_sums.first())
        {
            let bytes = self.builder.plan.scratch[*at] as u128 * tasks as u128;
            let limit = self.call.hardware.max_buffer_bytes;
            self.builder.plan.scratch[*at] = within("the scratch memory in bytes", bytes, limit)?;
        }
        Ok(tasks)
    }

    /// Adds a launch of `phases` over the shape `lens`, and gives its number of tasks; none if the
    /// rows do not stay near their units.
    fn launch(
        &mut self,
        phases: Range<usize>,
        lens: &[usize],
        pass: &Layout,
    ) -> Result<Option<usize>> {
        let signatures = self.signatures(phases.clone());
        let positions = signatures.iter().any(|signature| signature.needs_positions);
        let geometry = self.geometry(lens, &self.call.shape.reduced, pass, positions);
        let context = self.context(&signatures[0], pass, self.call.shape.count);
        let visits = phases.zip(&signatures).map(|(at, signature)| {
            let phase = &self.graph.phases[at];
            let is_source = |&&value: &&Value| {
                pass.sources[..pass.element_sources].iter().any(|source| source.0 == value)
            };
            let tensors = phase.reads.iter().filter(is_source).count();
            let action = match (phase.folds(), tensors) {
                (true, _) => Action::Fold,
                (false, 0) => Action::MapRows,
                (false, _) => Action::MapElements,
            };
            Visit { action, phase: at, table: FoldTable::of(signature), tensors }
        });
        let visits: Vec<_> = visits.collect();
        let state_bytes = signatures.iter().map(Signature::state_bytes).max().unwrap_or(0);
        let mut spec = PassSpec {
            sources: operands(&pass.sources),
            sinks: operands(&pass.sinks),
            strided: [pass.sources.len(), pass.sinks.len()],
            ..PassSpec::default()
        };
        for at in pass.element_sinks..pass.element_sinks + pass.totals {
            spec.part_strides.outputs[at] = pass.sinks[at].1.view.buffer_len;
        }
        let job = RowPass {
            context,
            geometry,
            visits: &visits,
            state_bytes,
            heavy: signatures.iter().position(Signature::is_heavy_phase),
            element_sources: pass.element_sources,
            element_sinks: pass.element_sinks,
            totals: pass.totals,
            row_sinks: &pass.row_sinks,
            spec,
        };
        job.push(&mut self.builder)
    }
}

fn place_in(values: &[Value], value: Value) -> usize {
    values.iter().position(|&other| other == value).expect("the value is listed")
}

fn operands(placed: &Placed) -> Operands {
    let operand = |(follows, (_, Place { buffer, view })): (usize, &(Value, Place))| PassOperand {
        follows,
        ..PassOperand::new(Role::Positional, *buffer, view.dtype)
    };
    placed.iter().enumerate().map(operand).collect()
}

/// `view` with a new first axis of `len`, along which its whole buffer repeats.
fn stacked(view: &View, len: usize) -> View {
    let stride = if len == 1 { 0 } else { view.buffer_len };
    View {
        shape: [&[len], &view.shape[..]].concat()[..].into(),
        strides: [&[stride], &view.strides[..]].concat()[..].into(),
        buffer_len: view.buffer_len * len,
        ..view.clone()
    }
}
