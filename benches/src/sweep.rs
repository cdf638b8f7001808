//! Drawing problems that nobody has tuned to.

use cubefold_kernels::dtype::{self, BF16, F16, F32};
use cubefold_kernels::{Error, Hardware};
use cubefold_testkit::case::{Case, Fill, hash};
use cubefold_testkit::ops::{self, Args};
use cubefold_testkit::trial::Layout;
use cubefold_tile::InitFrom;

use crate::workload::Way;

const LEAST_BYTES: f64 = 1024.0;
const MOST_BYTES: f64 = 256e6;

struct Dice {
    seed: u32,
    rolls: usize,
}

impl Dice {
    fn below(&mut self, end: usize) -> usize {
        self.rolls += 1;
        hash(self.rolls, self.seed) as usize % end
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// From 1 to `most`, evenly on a scale of logarithms.
    fn scale(&mut self, most: f64) -> f64 {
        most.powf(self.below(1001) as f64 / 1000.0)
    }

    fn shape(&mut self, mut elements: f64) -> Vec<usize> {
        let mut shape = Vec::new();
        for left in (0..1 + self.below(5)).rev() {
            let len = if left == 0 { elements } else { self.scale(elements.powf(0.7)) };
            let len = (len as usize).max(1);
            let len = if self.below(3) == 0 { 1 << len.ilog2() } else { len };
            elements /= len as f64;
            shape.insert(self.below(shape.len() + 1), len);
        }
        shape
    }

    fn layout(&mut self, rank: usize) -> (&'static str, Layout) {
        let (name, permuted, sliced) = self.pick(&[
            ("dense", false, false),
            ("dense", false, false),
            ("permuted", true, false),
            ("sliced", false, true),
        ]);
        let mut axis = |_| {
            let key = if permuted { self.below(4) as u8 } else { 0 };
            (
                key,
                if sliced { self.below(4) } else { 0 },
                1 + usize::from(sliced && self.below(8) == 0),
            )
        };
        let axes = (0..rank).map(&mut axis).collect();
        (name, Layout { axes, offset: if sliced { self.below(9) } else { 0 }, ..Layout::default() })
    }

    fn problem(&mut self) -> (Case, Way) {
        let class = self.pick(&["fold", "fold", "fold", "fold", "selection", "segments"]);
        let op = match class {
            "selection" => self.pick(&["top_k", "top_k", "kth", "median"]),
            "segments" => self.pick(&["sum", "mean", "max", "argmax", "var"]),
            _ => self.pick(ops::FOLDS),
        };
        let any = self.pick(&dtype::ALL);
        let dtype = self.pick(&[F32, F32, BF16, F16, any, any]);
        let bytes = LEAST_BYTES * self.scale(MOST_BYTES / LEAST_BYTES);
        let shape = self.shape(bytes / dtype.size() as f64);
        let first = self.below(shape.len());
        let several = class == "fold" && !op.contains("arg") && !op.contains("index");
        let axes = (0..shape.len()).filter(|&axis| axis == first || several && self.below(3) == 0);
        let axes: Vec<_> = axes.map(|axis| axis as isize).collect();
        let len = shape[first] as f64;
        let args = Args {
            k: ["top_k", "kth"].contains(&op).then(|| self.scale(len) as i64),
            correction: Some(1.0),
            skip_nan: class == "fold" && self.below(10) == 0,
            ..Args::default()
        };
        let longest = self.scale(len);
        let lengths =
            (class == "segments").then(|| (0..97).map(|_| self.scale(longest) as usize).collect());
        let (kind, layout) = self.layout(shape.len());
        let way = self.pick(&[Way::Run, Way::Run, Way::Run, Way::Into, Way::Onto, Way::Stream]);
        let (low, step) = match (op, dtype.is_float()) {
            // Products must not depend on where they overflow.
            ("prod", true) => (1.0, 0.0),
            (_, true) => (-1.0, 1.0 / 64.0),
            (_, false) => (0.0, 1.0),
        };
        let (step, levels) = if class == "selection" && dtype.is_float() {
            (step / 8192.0, 1 << 20)
        } else {
            (step, 127)
        };
        let k = args.k.map_or(String::new(), |k| format!(" k={k}"));
        let how =
            if lengths.is_some() { format!(" in segments to {longest:.0}") } else { String::new() };
        let case = Case {
            id: format!(
                "{}{op}{k} {dtype} {kind} {shape:?} over {axes:?}{how}",
                if args.skip_nan { "nan " } else { "" }
            ),
            op: op.into(),
            args,
            dtype,
            strides: Some(layout.view(dtype, &shape).strides.to_vec()),
            shape,
            offset: layout.offset,
            axes: Some(axes),
            data: None,
            fill: levels.try_into().ok().map(|levels| Fill {
                seed: Some(self.seed),
                low,
                step,
                levels,
            }),
            set: Vec::new(),
            with: Default::default(),
            offsets: None,
            lengths,
            first_length: None,
            class: Some(if bytes < 4e6 { "small" } else { class }.into()),
            expect: None,
            error: None,
        };
        (case, way)
    }
}

/// `count` problems that `hardware` can hold: any op, type and layout, from 1 KB to 256 MB.
pub fn draw(seed: u32, count: usize, hardware: &Hardware) -> Vec<(Case, Way)> {
    let mut dice = Dice { seed, rolls: 0 };
    let settle = |(mut case, way): (Case, Way)| {
        let (request, view) = (case.request().ok()?, case.view());
        let plan = request.plan_new(hardware, &view).ok()?;
        let onto = request.plan(hardware, &view, Some(&plan.outputs), InitFrom::Cell);
        let way = match way {
            Way::Onto if matches!(onto, Err(Error::NotResumable { .. })) => Way::Into,
            Way::Stream if case.lengths.is_some() || ["kth", "median"].contains(&&*case.op) => {
                Way::Run
            }
            way => way,
        };
        case.id = format!("{} ({way:?})", case.id);
        let bytes = view.buffer_len * case.dtype.size();
        (bytes <= hardware.max_buffer_bytes.min(2 * MOST_BYTES as usize)).then_some((case, way))
    };
    std::iter::repeat_with(|| dice.problem()).filter_map(settle).take(count).collect()
}
