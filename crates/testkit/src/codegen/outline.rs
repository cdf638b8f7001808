//! CubeCL's IR, folded into expressions so that a person can review it.
//!
//! Operations with an effect keep their order, a line each. A pure value is shown where it is first
//! used, and has a name only if it is used again. Types and unused values are left out.

use std::collections::HashMap;
use std::fmt::Write;

use cubecl::ir::pliron::basic_block::BasicBlock;
use cubecl::ir::pliron::linked_list::ContainsLinkedList;
use cubecl::ir::pliron::printable::Printable;
use cubecl::ir::prelude::{Context, Operation, Ptr, Value};
use cubecl::prelude::KernelDefinition;

/// An operator and the nodes that it is applied to.
type Node = (String, Vec<usize>);

#[derive(Default)]
struct Outline {
    nodes: Vec<Node>,
    numbers: HashMap<Node, usize>,
    of_value: HashMap<Value, usize>,
    /// The depth of each statement, what goes before it, and its node.
    statements: Vec<(usize, String, usize)>,
    names: HashMap<&'static str, usize>,
}

pub fn outline(kernel: &KernelDefinition) -> String {
    let ctx = kernel.body.ctx();
    let mut outline = Outline::default();
    outline.block(ctx, kernel.body.state().entry_func.get_entry_block(ctx), 0, "buffer");

    let mut uses = vec![0; outline.nodes.len()];
    outline.statements.iter().for_each(|&(.., node)| outline.count(node, &mut uses));
    let (mut text, mut shown) = (String::new(), HashMap::new());
    for (depth, prefix, node) in &outline.statements {
        let indent = "  ".repeat(*depth);
        let statement = outline.show(*node, &uses, &mut shown, &indent, &mut text);
        writeln!(text, "{indent}{prefix}{statement}").expect("a string takes any text");
    }
    text
}

impl Outline {
    fn node(&mut self, operator: String, arguments: Vec<usize>) -> usize {
        *self.numbers.entry((operator, arguments)).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            self.nodes.len() - 1
        })
    }

    fn name(&mut self, kind: &'static str, value: Value) -> String {
        let count = self.names.entry(kind).or_default();
        let name = format!("{kind}{count}");
        *count += 1;
        let node = self.node(name.clone(), Vec::new());
        self.of_value.insert(value, node);
        name
    }

    fn block(
        &mut self,
        ctx: &Context,
        block: Ptr<BasicBlock>,
        depth: usize,
        argument_kind: &'static str,
    ) {
        for argument in block.deref(ctx).arguments() {
            self.name(argument_kind, argument);
        }
        block.deref(ctx).iter(ctx).for_each(|op| self.operation(ctx, op, depth));
    }

    fn operation(&mut self, ctx: &Context, pointer: Ptr<Operation>, depth: usize) {
        let op = pointer.deref(ctx);
        let id = Operation::get_op_dyn(pointer, ctx).get_opid().to_string();
        let (dialect, short) = id.split_once('.').expect("an operation is in a dialect");
        let arguments: Vec<_> = op.operands().map(|value| self.of_value[&value]).collect();
        let result = op.results().next();
        let mut attributes: Vec<_> = op
            .attributes
            .0
            .iter()
            .filter(|(key, _)| !key.to_string().contains("name"))
            .map(|(_, value)| gist(&value.disp(ctx).to_string()))
            .collect();
        attributes.sort();
        attributes.retain(|attribute| !attribute.is_empty());
        let attribute = attributes.join(" ");
        let first = arguments.first().map(|&node| self.nodes[node].clone()).unwrap_or_default();

        let pure = match short {
            "yield" | "return" => return,
            // Only a build with CUDA has it.
            "launch_bounds" => return,
            "declare_variable" => {
                let shared = attribute.contains("Shared");
                self.name(
                    if shared { "shared" } else { "var" },
                    result.expect("it declares a variable"),
                );
                return;
            }
            "constant" => Some(self.node(attribute, Vec::new())),
            "read_builtin" => Some(self.node(attribute, Vec::new())),
            "read_scalar" => {
                Some(self.node(format!("arg{}", attribute.replace(' ', "_")), Vec::new()))
            }
            // Slices, and the zero offsets that indexing them adds.
            "extract" if first.0 == "construct" => {
                Some(first.1[attribute.parse::<usize>().expect("a field number")])
            }
            "i_add" if first.0 == "0" => Some(arguments[1]),
            _ if op.num_regions() > 0
                || result.is_none()
                || short == "load"
                || matches!(dialect, "plane" | "atomic") =>
            {
                None
            }
            "index" => Some(self.node("at".into(), arguments.clone())),
            _ => Some(self.node(format!("{short}{attribute}"), arguments.clone())),
        };
        if let (Some(node), Some(result)) = (pure, result) {
            self.of_value.insert(result, node);
            return;
        }

        let node = self.node(
            format!("{short} {}", if short == "sync" { &attributes[0] } else { "" }).trim().into(),
            arguments,
        );
        let prefix = result.map_or(String::new(), |result| self.name("v", result) + " = ");
        self.statements.push((depth, prefix, node));
        for (at, block) in
            op.regions().filter_map(|region| region.deref(ctx).get_head()).enumerate()
        {
            if at > 0 && block.deref(ctx).iter(ctx).count() > 1 {
                let otherwise = self.node("else".into(), Vec::new());
                self.statements.push((depth, String::new(), otherwise));
            }
            self.block(ctx, block, depth + 1, "i");
        }
    }

    fn count(&self, node: usize, uses: &mut [usize]) {
        uses[node] += 1;
        if uses[node] == 1 {
            self.nodes[node].1.iter().for_each(|&argument| self.count(argument, uses));
        }
    }

    /// The text of `node`, after adding a line to `text` for each shared value that is new.
    fn show(
        &self,
        node: usize,
        uses: &[usize],
        shown: &mut HashMap<usize, usize>,
        indent: &str,
        text: &mut String,
    ) -> String {
        let (operator, arguments) = &self.nodes[node];
        let argument = |&argument: &usize| {
            if uses[argument] == 1 || self.nodes[argument].1.is_empty() {
                return self.show(argument, uses, shown, indent, text);
            }
            if !shown.contains_key(&argument) {
                let definition = self.show(argument, uses, shown, indent, text);
                writeln!(text, "{indent}t{} = {definition}", shown.len())
                    .expect("a string takes any text");
                shown.insert(argument, shown.len());
            }
            format!("t{}", shown[&argument])
        };
        let arguments: Vec<_> = arguments.iter().map(argument).collect();
        if arguments.is_empty() {
            operator.clone()
        } else {
            format!("{operator}({})", arguments.join(", "))
        }
    }
}

/// The value in an attribute's text, without the names of its kind and its type.
fn gist(attribute: &str) -> String {
    let words = attribute.split(|c: char| c.is_whitespace() || "<>():,".contains(c));
    let is_type = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_lowercase()) && word.contains('.')
            || ["ui", "si"].iter().any(|sign| word.starts_with(sign))
    };
    words.filter(|word| !word.is_empty() && !is_type(word)).collect::<Vec<_>>().join(" ")
}
