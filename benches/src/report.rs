//! The comparison's table.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

/// The medians of one case, in microseconds.
#[derive(Clone, Debug, Serialize)]
pub struct Timing {
    pub id: String,
    pub class: String,
    pub ours_us: f64,
    pub floor_us: f64,
    pub peers_us: BTreeMap<&'static str, f64>,
    #[serde(skip)]
    pub first_call_us: f64,
}

impl Timing {
    /// How many times faster than the best peer.
    pub fn lead(&self) -> Option<f64> {
        self.peers_us.values().copied().reduce(f64::min).map(|best| best / self.ours_us)
    }

    fn over_floor(&self) -> f64 {
        self.ours_us / self.floor_us
    }
}

/// `Display` gives Markdown tables, the worst case first.
#[derive(Default)]
pub struct Report {
    pub timings: Vec<Timing>,
    /// Cases whose op does not exist.
    pub missing: Vec<String>,
    pub failed: Vec<String>,
    pub notes: Vec<String>,
}

fn geometric_mean(ratios: impl Iterator<Item = f64>) -> Option<f64> {
    let logs: Vec<_> = ratios.map(f64::ln).collect();
    (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
}

fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

/// Microseconds, with at least two significant digits.
fn time(us: Option<f64>) -> String {
    figure(us, us.map_or(0, |us| (1.0 - us.log10().floor()).clamp(0.0, 3.0) as usize))
}

fn table(f: &mut fmt::Formatter<'_>, rows: &[Vec<String>]) -> fmt::Result {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let rule: Vec<_> = widths
        .iter()
        .enumerate()
        .map(|(at, &width)| "-".repeat(width - 1) + if at == 0 { "-" } else { ":" })
        .collect();
    for row in [&rows[0], &rule].into_iter().chain(&rows[1..]) {
        write!(f, "| {:<1$} |", row[0], widths[0])?;
        row.iter()
            .zip(&widths)
            .skip(1)
            .try_for_each(|(cell, width)| write!(f, " {cell:>width$} |"))?;
        writeln!(f)?;
    }
    writeln!(f)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut timings: Vec<_> = self.timings.iter().collect();
        let rank = |timing: &Timing| timing.lead().unwrap_or(1.0 / timing.over_floor());
        timings.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
        let peers: BTreeSet<_> =
            timings.iter().flat_map(|timing| timing.peers_us.keys().copied()).collect();

        let mut header = vec!["case".to_string(), "ours, µs".into(), "floor".into()];
        header.extend(
            peers
                .iter()
                .copied()
                .chain(["best peer / ours", "ours / floor", "first call, ms"])
                .map(String::from),
        );
        let row = |timing: &&Timing| {
            let mut row = vec![
                timing.id.escape_debug().to_string(),
                time(Some(timing.ours_us)),
                time(Some(timing.floor_us)),
            ];
            row.extend(peers.iter().map(|peer| time(timing.peers_us.get(peer).copied())));
            row.extend([
                figure(timing.lead(), 2),
                figure(Some(timing.over_floor()), 2),
                figure(Some(timing.first_call_us / 1e3), 0),
            ]);
            row
        };
        table(f, &[header].into_iter().chain(timings.iter().map(row)).collect::<Vec<_>>())?;

        let mut rows = vec![
            ["geometric mean", "cases", "best peer / ours", "ours / floor"]
                .map(String::from)
                .to_vec(),
        ];
        let mut mean = |name: &str, belongs: &dyn Fn(&str) -> bool| {
            let members = || timings.iter().filter(|timing| belongs(&timing.class));
            let lead = geometric_mean(members().filter_map(|timing| timing.lead()));
            let over_floor = geometric_mean(members().map(|timing| timing.over_floor()));
            rows.push(vec![
                name.into(),
                members().count().to_string(),
                figure(lead, 2),
                figure(over_floor, 2),
            ]);
        };
        for class in timings.iter().map(|timing| &timing.class).collect::<BTreeSet<_>>() {
            mean(class, &|other| other == class);
        }
        mean("all but small", &|class| class != "small");
        table(f, &rows)?;

        if !self.missing.is_empty() {
            writeln!(f, "missing, as their op does not exist yet: {}", self.missing.join(", "))?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))?;
        self.failed.iter().try_for_each(|failure| writeln!(f, "FAILED {failure}"))
    }
}
