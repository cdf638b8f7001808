//! The lines that pass between the comparison and a peer, which is a process of its own so that
//! one that hangs can be stopped.
//!
//! | request | reply |
//! |---|---|
//! | `case` and the words of a [`Job`] | `ok N`: the peer has `N` ways to do it, perhaps 0 |
//! | `time WAY` | `ok` and the microseconds of each call in one turn |
//! | `check WAY` | `ok` |
//!
//! Any other reply is the reason for a failure. The input is in the file that the peer was
//! started with. Each further operand is in that file with its name as the extension, and so are
//! a job's `offsets`, as `i64`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result};
use cubecl::prelude::CubeElement;
use cubefold_reduce::plan::View;
use cubefold_testkit::case::Case;
use cubefold_testkit::number::parse_dtype;
use cubefold_testkit::ops::{Args, Request};
use cubefold_testkit::tensor::HostTensor;

/// What a peer is asked to compute.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub op: String,
    pub args: Args,
    /// The dtype and shape of each further operand, by its name.
    pub with: BTreeMap<String, (String, Vec<usize>)>,
    /// The number of offsets that bound segments; 0 if there are no segments.
    pub offsets: usize,
    /// The copies of the input to use in turn.
    pub copies: usize,
    pub view: View,
    pub reduced: Vec<bool>,
}

impl Job {
    /// The job of `case`, whose tensors this writes to `input_file` and beside it.
    pub fn publish(
        case: &Case,
        request: &Request,
        input: &HostTensor,
        copies: usize,
        input_file: &Path,
    ) -> Result<Self> {
        let offsets = request.offsets.as_deref().unwrap_or_default();
        std::fs::write(input_file, &input.bytes)?;
        std::fs::write(input_file.with_extension("offsets"), i64::as_bytes(offsets))?;
        let mut with = BTreeMap::new();
        for (name, operand) in &case.with {
            std::fs::write(input_file.with_extension(name), operand.tensor()?.bytes)?;
            with.insert(name.clone(), (operand.dtype.to_string(), operand.shape.clone()));
        }
        Ok(Self {
            op: case.op.clone(),
            args: case.args,
            with,
            offsets: offsets.len(),
            copies,
            view: input.view.clone(),
            reduced: request.reduced(case.shape.len()),
        })
    }
}

/// `op dtype skip_nan offsets copies offset buffer_len rank`, then `len stride reduced` for each
/// axis, and last `[args, with]` as JSON, which has no spaces.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { op, args, with, offsets, copies, view, reduced } = self;
        let View { dtype, offset, buffer_len, .. } = view;
        let (skip_nan, rank) = (u8::from(args.skip_nan), reduced.len());
        write!(f, "{op} {dtype} {skip_nan} {offsets} {copies} {offset} {buffer_len} {rank}")?;
        for ((len, stride), &reduced) in view.shape.iter().zip(view.strides.iter()).zip(reduced) {
            write!(f, " {len} {stride} {}", u8::from(reduced))?;
        }
        write!(f, " {}", serde_json::json!([args, with]))
    }
}

impl FromStr for Job {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let words: Vec<_> = text.split(' ').collect();
        let [op, dtype, numbers @ .., rest] = &words[..] else {
            anyhow::bail!("a job is too short")
        };
        let numbers = numbers.iter().map(|word| word.parse()).collect::<Result<Vec<usize>, _>>()?;
        let (&[_, offsets, copies, offset, buffer_len, _], axes) =
            numbers.split_first_chunk().context("a job is too short")?;
        let column = |at| axes.iter().copied().skip(at).step_by(3).collect::<Vec<_>>();
        let dtype = parse_dtype(dtype).context("unknown dtype")?;
        let (args, with) = serde_json::from_str(rest)?;
        Ok(Self {
            op: op.to_string(),
            args,
            with,
            offsets,
            copies,
            view: View {
                dtype,
                shape: column(0).into(),
                strides: column(1).into(),
                offset,
                buffer_len,
            },
            reduced: column(2).into_iter().map(|flag| flag == 1).collect(),
        })
    }
}
