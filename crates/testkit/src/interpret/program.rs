//! A kernel's IR as steps on scalar registers. Vectors and slices are resolved here.

use std::collections::HashMap;

use anyhow::{Context as _, Result, bail};
use cubecl::ir::attributes::{IndexAttr, ZeroAttr};
use cubecl::ir::dialect::general::BuiltinAttr;
use cubecl::ir::interfaces::{ConstantAttr, ScalarType, TypedExt};
use cubecl::ir::pliron::attribute::{AttrObj, attr_cast};
use cubecl::ir::pliron::basic_block::BasicBlock;
use cubecl::ir::pliron::linked_list::ContainsLinkedList;
use cubecl::ir::prelude::{Context, Operation, Ptr, Typed, Value, type_cast};
use cubecl::ir::types::{ArrayType, PointerType};
use cubecl::ir::{AddressSpace, Builtin, ConstantValue, ElemType};
use cubecl::prelude::KernelDefinition;

use super::arithmetic::{Kind, Operator};

pub type Register = usize;
/// No step writes it.
const ZERO: Register = 0;

/// What a register is set from.
pub enum Source {
    Constant(u64),
    Builtin(Builtin),
    /// A length or a stride that is passed at launch.
    Number(usize),
    /// A parameter of the op.
    Param(usize, Kind),
    /// The elements in a binding.
    Len(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Memory {
    Binding(usize),
    Variable(usize),
}

/// An array, or a single element, in shared memory or in each unit.
pub struct Variable {
    pub len: usize,
    pub lanes: usize,
    pub shared: bool,
}

/// The element of `memory` whose index is in a register.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub memory: Memory,
    pub index: Register,
}

pub enum Step {
    Set(Register, Source),
    Compute(Register, Operator, [Register; 3]),
    Load(Vec<Register>, Pointer),
    Store(Pointer, Vec<Register>),
    AtomicAdd(Pointer, Operator, Register),
    Extract {
        to: Register,
        vector: Vec<Register>,
        lane: Register,
    },
    ShuffleXor {
        to: Register,
        value: Register,
        mask: Register,
    },
    FoldPlane(Register, Operator, Register),
    Barrier {
        plane_only: bool,
    },
    If(Register, Vec<Step>, Vec<Step>),
    /// Runs the first steps, and then the second and all again while the register is true.
    While(Vec<Step>, Register, Vec<Step>),
}

#[derive(Default)]
pub struct Program {
    pub steps: Vec<Step>,
    pub registers: usize,
    pub variables: Vec<Variable>,
}

#[derive(Clone)]
enum Operand {
    Lanes(Vec<Register>),
    Pointer(Pointer),
    Slice(Vec<Operand>),
}

struct Translator<'a> {
    ctx: &'a Context,
    address: ElemType,
    operands: HashMap<Value, Operand>,
    program: Program,
}

impl Program {
    pub fn of(kernel: &KernelDefinition) -> Result<Self> {
        let (ctx, address) = (kernel.body.ctx(), kernel.settings.address_type.unsigned_type());
        let program = Self { registers: ZERO + 1, ..Self::default() };
        let mut translator = Translator { ctx, address, operands: HashMap::new(), program };
        let entry = kernel.body.state().entry_func.get_entry_block(ctx);
        for (at, buffer) in entry.deref(ctx).arguments().enumerate() {
            let pointer = Pointer { memory: Memory::Binding(at), index: ZERO };
            translator.operands.insert(buffer, Operand::Pointer(pointer));
        }
        Ok(Self { steps: translator.block(entry)?, ..translator.program })
    }
}

impl Translator<'_> {
    fn register(&mut self) -> Register {
        self.program.registers += 1;
        self.program.registers - 1
    }

    fn kind(&self, value: Value) -> Result<Kind> {
        let scalar = value.scalar_ty(self.ctx).deref(self.ctx);
        let dtype = type_cast::<dyn ScalarType>(&*scalar).context("a scalar")?.elem_type(self.ctx);
        Ok(if dtype == ElemType::Index { self.address } else { dtype }.into())
    }

    fn lanes(&self, value: Value) -> Result<Vec<Register>> {
        let Operand::Lanes(lanes) = &self.operands[&value] else { bail!("a number is expected") };
        Ok(lanes.clone())
    }

    fn pointer(&self, value: Value) -> Result<Pointer> {
        let Operand::Pointer(pointer) = self.operands[&value] else {
            bail!("a pointer is expected")
        };
        Ok(pointer)
    }

    fn operator(&self, name: &str, from: Value, to: Value) -> Result<Operator> {
        Operator::named(name, self.kind(from)?, self.kind(to)?).context("it is not interpreted")
    }

    fn constant(&self, attribute: &AttrObj, like: Value) -> Result<Source> {
        if attribute.is::<ZeroAttr>() {
            return Ok(Source::Constant(0));
        }
        let constant = attr_cast::<dyn ConstantAttr>(&**attribute).context("a constant")?;
        Ok(Source::Constant(match constant.as_const_val(self.ctx) {
            ConstantValue::Float(value) => self.kind(like)?.of_float(value),
            value => self.kind(like)?.of_int(value.as_i128()),
        }))
    }

    /// A new register for each lane of `result`, which `step` sets.
    fn each_lane(
        &mut self,
        result: Value,
        steps: &mut Vec<Step>,
        step: impl Fn(Register, usize) -> Step,
    ) -> Operand {
        let lanes: Vec<_> = (0..result.vector_size(self.ctx)).map(|_| self.register()).collect();
        steps.extend(lanes.iter().enumerate().map(|(lane, &to)| step(to, lane)));
        Operand::Lanes(lanes)
    }

    fn set(&mut self, source: Source, lanes: usize, steps: &mut Vec<Step>) -> Vec<Register> {
        let to = self.register();
        steps.push(Step::Set(to, source));
        vec![to; lanes]
    }

    fn block(&mut self, block: Ptr<BasicBlock>) -> Result<Vec<Step>> {
        let (ctx, mut steps) = (self.ctx, Vec::new());
        for op in block.deref(ctx).iter(ctx) {
            let name = Operation::get_op_dyn(op, ctx).get_opid().to_string();
            let result = op.deref(ctx).results().next();
            match result {
                Some(result) => {
                    self.value(&name, &op.deref(ctx), result, &mut steps).map(|value| {
                        self.operands.insert(result, value);
                    })
                }
                None => self.statement(&name, &op.deref(ctx), &mut steps),
            }
            .context(name)?;
        }
        Ok(steps)
    }

    fn statement(&mut self, name: &str, op: &Operation, steps: &mut Vec<Step>) -> Result<()> {
        let ctx = self.ctx;
        let args: Vec<_> = op.operands().collect();
        let blocks: Vec<_> = op.regions().filter_map(|it| it.deref(ctx).get_head()).collect();
        let step = match name {
            "branch.yield" | "branch.return" | "branch.condition" => return Ok(()),
            "cubefold.launch_bounds" => return Ok(()),
            "memory.store" => Step::Store(self.pointer(args[0])?, self.lanes(args[1])?),
            "sync.sync" => {
                Step::Barrier { plane_only: format!("{:?}", op.attributes).contains("Plane") }
            }
            "branch.if" => {
                Step::If(self.lanes(args[0])?[0], self.block(blocks[0])?, self.block(blocks[1])?)
            }
            "branch.while" => {
                let test = self.block(blocks[0])?;
                let last = blocks[0].deref(ctx).get_tail().context("a condition")?;
                let condition = self.lanes(last.deref(ctx).get_operand(0))?[0];
                Step::While(test, condition, self.block(blocks[1])?)
            }
            "branch.range_loop" => {
                let [start, end, step] = [0, 1, 2].map(|at| self.lanes(args[at]));
                let (counter, condition) = (self.register(), self.register());
                let compute = |to, name, a, b| -> Result<_> {
                    Ok(Step::Compute(to, self.operator(name, args[0], args[0])?, [a, b, ZERO]))
                };
                steps.push(compute(counter, "add", start?[0], ZERO)?);
                let test = compute(condition, "less_than", counter, end?[0])?;
                let advance = compute(counter, "add", counter, step?[0])?;
                let variable = blocks[0].deref(ctx).get_argument(0);
                self.operands.insert(variable, Operand::Lanes(vec![counter]));
                let mut body = self.block(blocks[0])?;
                body.push(advance);
                Step::While(vec![test], condition, body)
            }
            _ => bail!("it is not interpreted"),
        };
        steps.push(step);
        Ok(())
    }

    fn value(
        &mut self,
        name: &str,
        op: &Operation,
        result: Value,
        steps: &mut Vec<Step>,
    ) -> Result<Operand> {
        let ctx = self.ctx;
        let args: Vec<_> = op.operands().collect();
        let attributes = || op.attributes.0.values();
        let index = || {
            let found = attributes().find_map(|it| it.downcast_ref::<IndexAttr>());
            found.map(|index| index.0).context("an index")
        };
        let (dialect, short) = name.split_once('.').context("a dialect")?;
        let source = match short {
            "constant" => self.constant(attributes().next().context("a value")?, result)?,
            "read_builtin" => {
                let builtin = attributes().find_map(|it| it.downcast_ref::<BuiltinAttr>());
                Source::Builtin(builtin.context("a builtin")?.0)
            }
            "read_scalar" if result.is_index(ctx) => Source::Number(index()?),
            "read_scalar" => Source::Param(index()?, self.kind(result)?),
            "buffer_len" => Source::Len(index()?),
            "declare_variable" => return self.declare(op, result, steps),
            _ if matches!(dialect, "memory" | "atomic") => {
                return self.access(short, &args, result, steps);
            }
            "construct" | "extract" | "insert" | "broadcast" | "copy" | "reinterpret_cast" => {
                return self.rearrange(short, &args, index().unwrap_or(0), result);
            }
            _ => return self.compute(dialect, short, &args, result, steps),
        };
        Ok(Operand::Lanes(self.set(source, result.vector_size(ctx), steps)))
    }

    fn declare(&mut self, op: &Operation, result: Value, steps: &mut Vec<Step>) -> Result<Operand> {
        let ctx = self.ctx;
        let ty = result.get_type(ctx).deref(ctx);
        let ty = ty.downcast_ref::<PointerType>().context("a pointer")?;
        let array = ty.inner.deref(ctx).downcast_ref::<ArrayType>().map(|it| (it.inner, it.length));
        let (element, len) = array.unwrap_or((ty.inner, 1));
        let (lanes, shared) = (element.vector_size(ctx), ty.address_space == AddressSpace::Shared);
        let pointer =
            Pointer { memory: Memory::Variable(self.program.variables.len()), index: ZERO };
        self.program.variables.push(Variable { len, lanes, shared });
        let mut attributes = op.attributes.0.iter();
        if let Some((_, first)) =
            attributes.find(|(key, _)| key.to_string().contains("initializer"))
        {
            let first = self.set(self.constant(first, result)?, lanes, steps);
            for at in 0..len {
                let index = self.set(Source::Constant(at as u64), 1, steps)[0];
                steps.push(Step::Store(Pointer { index, ..pointer }, first.clone()));
            }
        }
        Ok(Operand::Pointer(pointer))
    }

    fn access(
        &mut self,
        name: &str,
        args: &[Value],
        result: Value,
        steps: &mut Vec<Step>,
    ) -> Result<Operand> {
        let pointer = self.pointer(args[0])?;
        Ok(match name {
            "index" => Operand::Pointer(Pointer { index: self.lanes(args[1])?[0], ..pointer }),
            "load" => {
                let to: Vec<_> =
                    (0..result.vector_size(self.ctx)).map(|_| self.register()).collect();
                steps.push(Step::Load(to.clone(), pointer));
                Operand::Lanes(to)
            }
            "i_add" | "f_add" => {
                let add = self.operator(name, result, result)?;
                steps.push(Step::AtomicAdd(pointer, add, self.lanes(args[1])?[0]));
                // No kernel reads the old value.
                Operand::Slice(Vec::new())
            }
            _ => bail!("it is not interpreted"),
        })
    }

    /// An operation that only names registers anew.
    fn rearrange(&self, name: &str, args: &[Value], at: usize, result: Value) -> Result<Operand> {
        let ctx = self.ctx;
        Ok(match (name, &self.operands[&args[0]]) {
            ("construct", Operand::Pointer(_)) => {
                Operand::Slice(args.iter().map(|arg| self.operands[arg].clone()).collect())
            }
            ("construct", _) => Operand::Lanes(
                args.iter().map(|&it| Ok(self.lanes(it)?[0])).collect::<Result<_>>()?,
            ),
            ("extract", Operand::Slice(fields)) => fields[at].clone(),
            ("extract", Operand::Lanes(lanes)) => Operand::Lanes(vec![lanes[at]]),
            ("insert", Operand::Lanes(lanes)) => {
                let mut lanes = lanes.clone();
                lanes[at] = self.lanes(args[1])?[0];
                Operand::Lanes(lanes)
            }
            ("broadcast", Operand::Lanes(lanes)) => {
                Operand::Lanes(vec![lanes[0]; result.vector_size(ctx)])
            }
            ("copy" | "reinterpret_cast", same @ Operand::Lanes(lanes))
                if lanes.len() == result.vector_size(ctx) =>
            {
                same.clone()
            }
            _ => bail!("it is not interpreted"),
        })
    }

    fn compute(
        &mut self,
        dialect: &str,
        name: &str,
        args: &[Value],
        result: Value,
        steps: &mut Vec<Step>,
    ) -> Result<Operand> {
        let operands = args.iter().map(|&arg| self.lanes(arg)).collect::<Result<Vec<_>>>()?;
        // A scalar operand serves every lane.
        let of = |at: usize, lane: usize| operands.get(at).map_or(ZERO, |it| it[lane % it.len()]);
        Ok(match name {
            "extract_dynamic" => self.each_lane(result, steps, |to, _| Step::Extract {
                to,
                vector: operands[0].clone(),
                lane: of(1, 0),
            }),
            "shuffle_xor" => self.each_lane(result, steps, |to, lane| Step::ShuffleXor {
                to,
                value: of(0, lane),
                mask: of(1, 0),
            }),
            _ => {
                let operator = self.operator(name, *args.first().context("an operand")?, result)?;
                self.each_lane(result, steps, |to, lane| match dialect {
                    "plane" => Step::FoldPlane(to, operator, of(0, lane)),
                    _ => Step::Compute(to, operator, [0, 1, 2].map(|at| of(at, lane))),
                })
            }
        })
    }
}
