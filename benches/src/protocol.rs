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
//! started with. Offsets, as `i64`, are in that file with the extension `offsets`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use cubefold_reduce::plan::View;
use cubefold_testkit::number::parse_dtype;

/// What a peer is asked to compute.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub op: String,
    pub correction: f64,
    pub skip_nan: bool,
    pub k: usize,
    pub largest: bool,
    /// The number of offsets that bound segments; 0 if there are no segments.
    pub offsets: usize,
    /// The copies of the input to use in turn.
    pub copies: usize,
    pub view: View,
    pub reduced: Vec<bool>,
}

/// `op dtype correction skip_nan k largest offsets copies offset buffer_len rank`, then `len stride reduced` for
/// each axis.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { op, correction, skip_nan, k, largest, offsets, copies, view, reduced } = self;
        let View { dtype, offset, buffer_len, .. } = view;
        write!(
            f,
            "{op} {dtype} {correction} {} {k} {} {offsets} {copies} {offset} {buffer_len} {}",
            u8::from(*skip_nan),
            u8::from(*largest),
            reduced.len()
        )?;
        let mut axes = view.shape.iter().zip(view.strides.iter()).zip(reduced);
        axes.try_for_each(|((len, stride), &reduced)| {
            write!(f, " {len} {stride} {}", u8::from(reduced))
        })
    }
}

impl FromStr for Job {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let words: Vec<_> = text.split(' ').collect();
        let ([op, dtype, correction], rest) =
            words.split_first_chunk().context("a job is too short")?;
        let numbers = rest.iter().map(|word| word.parse()).collect::<Result<Vec<usize>, _>>()?;
        let (&[skip_nan, k, largest, offsets, copies, offset, buffer_len, _], axes) =
            numbers.split_first_chunk().context("a job is too short")?;
        let column = |at| axes.iter().copied().skip(at).step_by(3).collect::<Vec<_>>();
        let dtype = parse_dtype(dtype).context("unknown dtype")?;
        Ok(Self {
            op: op.to_string(),
            correction: correction.parse()?,
            skip_nan: skip_nan == 1,
            k,
            largest: largest == 1,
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
