//! The format of case files and benchmark suites; `cases/README.md` describes it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cubecl::ir::ElemType;
use cubefold_reduce::plan::View;
use serde::{Deserialize, Deserializer, de};

use crate::number::{Number, parse_dtype};
use crate::ops::{self, Args, Request};
use crate::rowwise::Supplied;
use crate::rowwise::{self, ROW_OPS};
use crate::tensor::HostTensor;

/// One reduction, with its input and perhaps its expected result.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub id: String,
    pub op: String,
    #[serde(default)]
    pub args: Args,
    #[serde(deserialize_with = "dtype")]
    pub dtype: ElemType,
    pub shape: Vec<usize>,
    pub strides: Option<Vec<usize>>,
    #[serde(default)]
    pub offset: usize,
    pub axes: Option<Vec<isize>>,
    pub data: Option<Vec<Number>>,
    pub fill: Option<Fill>,
    #[serde(default)]
    pub set: Vec<(usize, Number)>,
    /// The second input, by its name.
    #[serde(default)]
    pub with: BTreeMap<String, Operand>,
    pub offsets: Option<Vec<i64>>,
    pub lengths: Option<Vec<usize>>,
    pub first_length: Option<usize>,
    pub class: Option<String>,
    pub expect: Option<Expect>,
    pub error: Option<String>,
}

/// A further, dense input.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operand {
    #[serde(deserialize_with = "dtype")]
    pub dtype: ElemType,
    pub shape: Vec<usize>,
    pub data: Option<Vec<Number>>,
    pub fill: Option<Fill>,
    #[serde(default)]
    pub set: Vec<(usize, Number)>,
}

/// A formula for a buffer.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fill {
    pub seed: Option<u32>,
    pub low: f64,
    pub step: f64,
    pub levels: std::num::NonZeroU64,
}

/// An expected result.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    pub shape: Vec<usize>,
    pub outputs: Vec<Vec<Number>>,
    #[serde(default)]
    pub rtol: f64,
    #[serde(default)]
    pub atol: Tolerance,
    /// For each output, the step between the elements that are listed.
    #[serde(default)]
    pub every: Vec<std::num::NonZeroUsize>,
}

/// An absolute tolerance.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Tolerance {
    ForAll(f64),
    ForEachOutput(Vec<f64>),
}

impl Default for Tolerance {
    fn default() -> Self {
        Self::ForAll(0.0)
    }
}

impl Tolerance {
    pub fn of(&self, output: usize) -> Result<f64> {
        match self {
            Self::ForAll(all) => Ok(*all),
            Self::ForEachOutput(each) => each.get(output).copied().context("`atol` is too short"),
        }
    }
}

fn tensor(
    view: View,
    (data, fill): (&Option<Vec<Number>>, &Option<Fill>),
    set: &[(usize, Number)],
) -> Result<HostTensor> {
    let mut tensor = match (data, fill) {
        (Some(data), None) if data.len() == view.buffer_len => {
            HostTensor::from_fn(view, |at| data[at])
        }
        (None, Some(fill)) => HostTensor::from_fn(view, |at| fill.element(at)),
        _ => anyhow::bail!("a tensor has either `data` for its whole buffer, or `fill`"),
    };
    for &(at, value) in set {
        ensure!(at < tensor.view.buffer_len, "`set` position {at} is outside the buffer");
        tensor.set(at, value);
    }
    Ok(tensor)
}

fn dtype<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ElemType, D::Error> {
    let name = String::deserialize(deserializer)?;
    parse_dtype(&name).ok_or_else(|| de::Error::custom(format!("unknown dtype `{name}`")))
}

/// The format's hash of position `at`.
pub fn hash(at: usize, seed: u32) -> u32 {
    let mut x = (at as u32).wrapping_add(seed.wrapping_mul(0x9E37_79B9));
    x = (x ^ x >> 16).wrapping_mul(0x85EB_CA6B);
    x = (x ^ x >> 13).wrapping_mul(0xC2B2_AE35);
    x ^ x >> 16
}

impl Fill {
    fn element(&self, at: usize) -> Number {
        let level = self.seed.map_or(at as u64, |seed| hash(at, seed).into()) % self.levels;
        Number::Float(self.low + self.step * level as f64)
    }
}

impl Operand {
    pub fn tensor(&self) -> Result<HostTensor> {
        tensor(View::dense(self.dtype, &self.shape), (&self.data, &self.fill), &self.set)
    }
}

/// Each line of a file that is not blank, parsed.
pub(crate) fn lines<T: de::DeserializeOwned>(path: &Path) -> Result<Vec<Result<T>>> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let lines = (1..)
        .zip(text.trim_start_matches('\u{feff}').lines())
        .filter(|(_, line)| !line.trim().is_empty());
    let parse = |(number, line)| {
        serde_json::from_str(line).with_context(|| format!("{}:{number}", path.display()))
    };
    Ok(lines.map(parse).collect())
}

impl Case {
    /// The cases of a file. A line that does not parse is an error in its place.
    pub fn load(path: &Path) -> Result<Vec<Result<Self>>> {
        lines(path)
    }

    /// The cases of a file in which every line must parse.
    pub fn load_all(path: &Path) -> Result<Vec<Self>> {
        Self::load(path)?.into_iter().collect()
    }

    /// The input's view.
    pub fn view(&self) -> View {
        let mut view = View { offset: self.offset, ..View::dense(self.dtype, &self.shape) };
        if let Some(strides) = &self.strides {
            view.strides = strides[..].into();
        }
        view.buffer_len = self.data.as_ref().map_or(view.end() as usize, Vec::len);
        view
    }

    /// The input.
    pub fn input(&self) -> Result<HostTensor> {
        tensor(self.view(), (&self.data, &self.fill), &self.set)
    }

    /// The call, with default settings; an error if the library lacks the op.
    pub fn request(&self) -> Result<Request> {
        let mut request = Request::new(&self.op, self.args)?;
        let named: Vec<_> = self.with.keys().map(String::as_str).collect();
        if ROW_OPS.contains(&&*self.op) {
            rowwise::check_operands(&self.op, &named)?;
            let operands = self.with.iter().map(|(name, it)| Ok((name.clone(), Supplied::of(it)?)));
            request.with = operands.collect::<Result<_>>()?;
        } else {
            let expected = ops::second_input(&self.op);
            ensure!(named == expected.as_slice(), "`with` of `{}` must be {expected:?}", self.op);
            request.second = self.with.values().next().map(Operand::tensor).transpose()?;
        }
        request.axes.clone_from(&self.axes);
        request.offsets.clone_from(&self.offsets);
        if let Some(lengths) = &self.lengths {
            let axis = request.reduced(self.shape.len()).iter().position(|&reduced| reduced);
            let len = self.shape[axis.context("`lengths` needs a reduced axis")?];
            ensure!(lengths.iter().any(|&length| length > 0), "`lengths` never reach the end");
            let mut lengths = self.first_length.iter().chain(lengths.iter().cycle());
            let (mut offsets, mut end) = (vec![0], 0usize);
            while end < len
                && let Some(&length) = lengths.next()
            {
                end = end.saturating_add(length).min(len);
                offsets.push(end as i64);
            }
            request.offsets = Some(offsets);
        }
        Ok(request)
    }
}
