//! Running a program, a cube at a time. Its units go in step, and a branch idles some of them.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use cubecl::ir::Builtin;
use cubecl::prelude::Scope;
use cubefold_reduce::index::{Declarer, Number};
use cubefold_reduce::plan::{BufferId, Pass};

use super::program::{Memory, Pointer, Program, Register, Source, Step, Variable};

/// What memory holds before it is written: no index, and no plausible result.
pub const POISON: u64 = 0x7B7B_7B7B_7B7B_7B7B;

pub type Buffers = HashMap<BufferId, Vec<u8>>;

struct Launch<'a> {
    program: &'a Program,
    pass: &'a Pass,
    buffers: &'a mut Buffers,
    numbers: Vec<usize>,
    units: usize,
    plane_size: usize,
    cube: usize,
    /// A word for each unit, register by register.
    registers: Vec<u64>,
    variables: Vec<Vec<u64>>,
}

pub fn run(program: &Program, pass: &Pass, buffers: &mut Buffers) -> Result<()> {
    let mut numbers = Vec::new();
    pass.routine.declare(
        &pass.space,
        &mut Declarer::new(&Scope::dummy(), &mut |number| {
            if let Number::Free(value) = number {
                numbers.push(value);
            }
            0usize.into()
        }),
    );
    let layout = pass.routine.layout();
    let (units, plane_size) = (layout.units, layout.planes.size);
    let (registers, variables) = (vec![0; program.registers * units], Vec::new());
    let mut launch = Launch {
        program,
        pass,
        buffers,
        numbers,
        units,
        plane_size,
        cube: 0,
        registers,
        variables,
    };
    let all: Vec<_> = (0..units).collect();
    let poisoned =
        |it: &Variable| vec![POISON; it.len * it.lanes * if it.shared { 1 } else { units }];
    for cube in 0..pass.cubes[0] * pass.cubes[1] {
        (launch.cube, launch.variables) = (cube, program.variables.iter().map(poisoned).collect());
        launch.run(&program.steps, &all).with_context(|| format!("in cube {cube}"))?;
    }
    Ok(())
}

impl Launch<'_> {
    fn get(&self, register: Register, unit: usize) -> u64 {
        self.registers[register * self.units + unit]
    }

    fn set(&mut self, register: Register, unit: usize, word: u64) {
        self.registers[register * self.units + unit] = word;
    }

    /// Sets `to` in each of `units`.
    fn each(
        &mut self,
        to: Register,
        units: &[usize],
        word: impl Fn(&Self, usize) -> Option<u64>,
    ) -> Option<()> {
        for &unit in units {
            self.set(to, unit, word(self, unit)?);
        }
        Some(())
    }

    fn run(&mut self, steps: &[Step], units: &[usize]) -> Result<()> {
        steps.iter().filter(|_| !units.is_empty()).try_for_each(|step| self.step(step, units))
    }

    fn step(&mut self, step: &Step, units: &[usize]) -> Result<()> {
        match *step {
            Step::Set(to, ref source) => {
                self.each(to, units, |this, unit| this.read(source, unit))
                    .context("the kernel reads a value that is not there")?;
            }
            Step::Compute(to, operator, [a, b, c]) => {
                let operands =
                    |this: &Self, unit| [this.get(a, unit), this.get(b, unit), this.get(c, unit)];
                self.each(to, units, |this, unit| operator.apply(operands(this, unit)))
                    .context("a unit divides by zero")?;
            }
            Step::Load(ref to, pointer) => {
                self.access(pointer, units, false, |registers, at, word| {
                    registers[at(to)] = word;
                    word
                })?
            }
            Step::Store(pointer, ref from) => {
                self.access(pointer, units, true, |registers, at, _| registers[at(from)])?
            }
            Step::AtomicAdd(pointer, add, from) => {
                self.access(pointer, units, true, |registers, at, word| {
                    add.apply([word, registers[at(&[from])], 0]).expect("it does not divide")
                })?
            }
            Step::Extract { to, ref vector, lane } => {
                let register = |this: &Self, unit| vector.get(this.get(lane, unit) as usize);
                self.each(to, units, |this, unit| Some(this.get(*register(this, unit)?, unit)))
                    .context("a lane is out of bounds")?;
            }
            Step::ShuffleXor { to, value, mask } => {
                self.check_whole_planes(units)?;
                self.each(to, units, |this, unit| {
                    let mask = this.get(mask, unit) as usize;
                    (mask < this.plane_size).then(|| this.get(value, unit ^ mask))
                })
                .context("a shuffle leaves its plane")?;
            }
            Step::FoldPlane(to, operator, value) => {
                self.check_whole_planes(units)?;
                for plane in units.chunks(self.plane_size) {
                    let mut words: Vec<_> =
                        plane.iter().map(|&unit| self.get(value, unit)).collect();
                    while words.len() > 1 {
                        let pair = |pair: &[u64]| operator.apply([pair[0], pair[1], 0]);
                        words = words.chunks(2).filter_map(pair).collect();
                    }
                    plane.iter().for_each(|&unit| self.set(to, unit, words[0]));
                }
            }
            Step::Barrier { plane_only: true } => self.check_whole_planes(units)?,
            Step::Barrier { plane_only: false } => {
                ensure!(units.len() == self.units, "only some units reach a barrier")
            }
            Step::If(condition, ref then, ref otherwise) => {
                let (yes, no): (Vec<_>, Vec<_>) =
                    units.iter().partition(|&&unit| self.get(condition, unit) != 0);
                self.run(then, &yes)?;
                self.run(otherwise, &no)?;
            }
            Step::While(ref test, condition, ref body) => {
                let mut units = units.to_vec();
                while !units.is_empty() {
                    self.run(test, &units)?;
                    units.retain(|&unit| self.get(condition, unit) != 0);
                    self.run(body, &units)?;
                }
            }
        }
        Ok(())
    }

    fn check_whole_planes(&self, units: &[usize]) -> Result<()> {
        let size = self.plane_size;
        let mut planes = units.chunk_by(|a, b| a / size == b / size);
        ensure!(planes.all(|plane| plane.len() == size), "only some units reach a plane operation");
        Ok(())
    }

    fn read(&self, source: &Source, unit: usize) -> Option<u64> {
        let Self { pass, cube, units, .. } = *self;
        let [x, y] = pass.cubes;
        Some(match *source {
            Source::Constant(word) => return Some(word),
            Source::Param(at, kind) => {
                return Some(kind.of_float(pass.signature.all_params().get(at)?.0));
            }
            Source::Number(at) => *self.numbers.get(at)?,
            Source::Len(at) => {
                let binding = pass.tensors.bindings[at];
                self.buffers[&pass.buffers[at]].len() / (binding.dtype.size() * binding.width)
            }
            Source::Builtin(Builtin::UnitPos | Builtin::UnitPosX) => unit,
            Source::Builtin(Builtin::CubeDim | Builtin::CubeDimX) => units,
            Source::Builtin(Builtin::PlaneDim) => self.plane_size,
            Source::Builtin(Builtin::CubePos) => cube,
            Source::Builtin(Builtin::CubePosX) => cube % x,
            Source::Builtin(Builtin::CubeCountX) => x,
            Source::Builtin(Builtin::CubeCountY) => y,
            Source::Builtin(Builtin::CubeCountZ) => 1,
            Source::Builtin(_) => return None,
        } as u64)
    }

    /// Hands `update` each lane of each unit's element, and replaces it with the result.
    ///
    /// Its second argument finds the word of that unit and lane, in a vector's registers.
    fn access(
        &mut self,
        Pointer { memory, index }: Pointer,
        units: &[usize],
        writes: bool,
        update: impl Fn(&mut [u64], &dyn Fn(&[Register]) -> usize, u64) -> u64,
    ) -> Result<()> {
        let (registers, count) = (&mut self.registers[..], self.units);
        let element = |registers: &[u64], unit: usize, len: usize| {
            let element = registers[index * count + unit] as usize;
            if element >= len {
                bail!("unit {unit} is out of bounds, at element {element} of {len} in {memory:?}");
            }
            Ok(element)
        };
        match memory {
            Memory::Binding(at) => {
                let binding = self.pass.tensors.bindings[at];
                ensure!(binding.written || !writes, "{memory:?} is read-only");
                let bytes = self.buffers.get_mut(&self.pass.buffers[at]).context("no buffer")?;
                let size = binding.dtype.size();
                let stride = size * binding.width;
                for &unit in units {
                    let first = element(registers, unit, bytes.len() / stride)? * stride;
                    for (lane, bytes) in bytes[first..][..stride].chunks_mut(size).enumerate() {
                        let mut word = [0; 8];
                        word[..size].copy_from_slice(bytes);
                        let at = |vector: &[Register]| vector[lane] * count + unit;
                        let word = update(registers, &at, u64::from_le_bytes(word));
                        bytes.copy_from_slice(&word.to_le_bytes()[..size]);
                    }
                }
            }
            Memory::Variable(at) => {
                let Variable { len, lanes, shared } = self.program.variables[at];
                for &unit in units {
                    let first =
                        element(registers, unit, len)? + if shared { 0 } else { unit * len };
                    for (lane, word) in
                        self.variables[at][first * lanes..][..lanes].iter_mut().enumerate()
                    {
                        *word = update(registers, &|vector| vector[lane] * count + unit, *word);
                    }
                }
            }
        }
        Ok(())
    }
}
