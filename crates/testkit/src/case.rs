//! The format of case files and benchmark suites; `cases/README.md` describes it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use cubecl::ir::ElemType;
use cubefold_reduce::plan::View;
use serde::{Deserialize, Deserializer, de};

use crate::number::{Number, parse_dtype};
use crate::ops::{Args, Request};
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
    pub offsets: Option<Vec<i64>>,
    pub lengths: Option<Vec<usize>>,
    pub first_length: Option<usize>,
    pub class: Option<String>,
    pub expect: Option<Expect>,
    pub error: Option<String>,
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
    pub atol: f64,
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

impl Case {
    /// The cases of a file. A line that does not parse is an error in its place.
    pub fn load(path: &Path) -> Result<Vec<Result<Self>>> {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let lines = (1..)
            .zip(text.trim_start_matches('\u{feff}').lines())
            .filter(|(_, line)| !line.trim().is_empty());
        let parse = |(number, line)| {
            serde_json::from_str(line).with_context(|| format!("{}:{number}", path.display()))
        };
        Ok(lines.map(parse).collect())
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
        let mut input = match (&self.data, &self.fill) {
            (Some(data), None) => HostTensor::from_fn(self.view(), |at| data[at]),
            (None, Some(fill)) => HostTensor::from_fn(self.view(), |at| fill.element(at)),
            _ => anyhow::bail!("a case has either `data` or `fill`"),
        };
        for &(at, value) in &self.set {
            ensure!(at < input.view.buffer_len, "`set` position {at} is outside the buffer");
            input.set(at, value);
        }
        Ok(input)
    }

    /// The call, with default settings; an error if the library lacks the op.
    pub fn request(&self) -> Result<Request> {
        let mut request = Request::new(&self.op, self.args)?;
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
