//! Timing a suite beside its peers, in one run and turn by turn.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use cubefold_testkit::case::Case;
use cubefold_testkit::lane::Lane;
use cubefold_testkit::suite::Suite;

use crate::clock::median;
use crate::floor::Floor;
use crate::peer::Peer;
use crate::protocol::Job;
use crate::report::{Report, Timing};
use crate::roster::Roster;
use crate::workload::{Rotation, Way, Workload};
use crate::{allocator, chart, sweep};

const ROUNDS: usize = 7;
const SWEEP_ROUNDS: usize = 2;
const SWEEP_CASES: usize = 240;
/// Lets the last contestant's threads go to sleep.
const PAUSE: Duration = Duration::from_millis(5);
/// A peer that is this many times slower than the best one sits out the remaining rounds.
const HOPELESS: f64 = 4.0;

/// Cases, each with the way to call it.
type Cases = Vec<(Case, Way)>;

/// The cases to time.
#[derive(Args)]
pub struct Selection {
    /// A file in the case format.
    #[arg(long, required_unless_present = "sweep")]
    suite: Option<PathBuf>,
    /// In place of a suite, random problems from this seed.
    #[arg(long, conflicts_with = "suite")]
    sweep: Option<u32>,
    /// Only cases whose id or class contains one of these.
    #[arg(long, value_delimiter = ',', default_value = "", value_name = "TEXT,...")]
    filter: Vec<String>,
}

impl Selection {
    /// The cases, and the ids of those whose op does not exist yet.
    pub fn cases(&self, lane: &Lane) -> Result<(Cases, Vec<String>)> {
        let named = |id: &str, class: &Option<String>| {
            let names = || class.iter().map(String::as_str).chain([id]);
            self.filter.iter().any(|text| names().any(|name| name.contains(text)))
        };
        let (mut cases, mut missing) = match &self.suite {
            Some(suite) => {
                let Suite { cases, missing } = Suite::load(suite)?;
                (cases.into_iter().map(|case| (case, Way::Run)).collect(), missing)
            }
            None => (sweep::draw(self.sweep.unwrap_or(0), SWEEP_CASES, &lane.hardware), Vec::new()),
        };
        cases.retain(|(case, _)| case.error.is_none() && named(&case.id, &case.class));
        missing.retain(|case| named(&case.id, &case.class));
        ensure!(cases.len() + missing.len() > 0, "no case matches `{}`", self.filter.join(","));
        Ok((cases, missing.into_iter().map(|case| case.id).collect()))
    }
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Also writes the timings to this file.
    #[arg(long)]
    json: Option<PathBuf>,
    /// Also draws the lead over the best peer, as SVG, in this file.
    #[arg(long)]
    chart: Option<PathBuf>,
    /// The turns that each contestant takes at each case. By default 7, or 2 in a sweep.
    #[arg(long)]
    rounds: Option<NonZeroUsize>,
    /// On the CPU, times calls with a client and not host calls.
    #[arg(long)]
    client: bool,
    #[command(flatten)]
    roster: Roster,
}

/// Prints the table. It is an error, at the end, if cubefold failed a case.
pub fn run(lane: &Lane, backend: &str, options: &Options) -> Result<()> {
    allocator::keep_pages();
    let lane = &lane.on_host(!options.client);
    let (cases, missing) = options.selection.cases(lane)?;
    let sweeping = options.selection.sweep.is_some();
    let rounds = options.rounds.map_or(if sweeping { SWEEP_ROUNDS } else { ROUNDS }, Into::into);
    let work = tempfile::tempdir()?;
    let input_file = work.path().join("input");
    let mut report = Report { missing, ..Report::default() };
    let usual = |peer: &str| !sweeping || peer == "torch";
    let mut peers = options.roster.start(backend, usual, &input_file, &mut report.notes)?;
    for &(ref case, way) in &cases {
        if !lane.hardware.types.contains(case.dtype) {
            report.notes.push(format!("{}: skipped, the device lacks {}", case.id, case.dtype));
        } else {
            eprintln!("timing {}", case.id);
            match time_case(lane, (case, way), rounds, &mut peers, &input_file, &mut report.notes) {
                Ok(timing) => report.timings.push(timing),
                Err(error) => report.failed.push(format!("{}: {error:#}", case.id)),
            }
        }
    }
    println!("{}\n\n{report}", lane.name());
    if let Some(path) = &options.json {
        std::fs::write(path, serde_json::to_string_pretty(&report.timings)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if let Some(path) = &options.chart {
        std::fs::write(path, chart::svg(&report.timings))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    ensure!(report.failed.is_empty(), "cubefold failed {} cases", report.failed.len());
    Ok(())
}

fn time_case(
    lane: &Lane,
    (case, way): (&Case, Way),
    rounds: usize,
    peers: &mut [Peer],
    input_file: &Path,
    notes: &mut Vec<String>,
) -> Result<Timing> {
    let client = &lane.client;
    let mut workload = Workload::called(lane, case, way)?;
    let mut floor = Floor::fastest(client, workload.read_bytes(case), workload.written_bytes)?;
    let mut left_out = |peer: &Peer, error: anyhow::Error| {
        notes.push(format!("{}: {} is left out: {error:#}", case.id, peer.name))
    };
    let mut running = Vec::new();
    if !peers.is_empty() {
        let copies = Rotation::copies_for(client, workload.input.bytes.len());
        let job = Job::publish(case, &workload.request, &workload.input, copies, input_file)?;
        for peer in peers {
            match peer.prepare(&job) {
                Ok(way) => running.extend(way.map(|way| (peer, way, Vec::new()))),
                Err(error) => left_out(peer, error),
            }
        }
    }

    let (mut ours, mut floors) = (Vec::new(), Vec::new());
    for round in 0..rounds {
        std::thread::sleep(PAUSE);
        ours.extend(workload.turn()?);
        std::thread::sleep(PAUSE);
        floors.extend(floor.turn()?);
        let least = |samples: &[f64]| samples.iter().copied().fold(f64::INFINITY, f64::min);
        let best = running.iter().map(|(.., samples)| least(samples)).fold(f64::INFINITY, f64::min);
        running.retain_mut(|(peer, way, samples)| {
            if round > 0 && least(samples) > HOPELESS * best {
                return true;
            }
            std::thread::sleep(PAUSE);
            let turn = peer.turn(*way).map_err(|error| left_out(peer, error));
            turn.map(|turn| samples.extend(turn)).is_ok()
        });
    }
    let peers = running.into_iter().map(|(peer, _, samples)| (peer.name, median(samples)));
    Ok(Timing {
        id: case.id.clone(),
        class: case.class.clone().unwrap_or_default(),
        ours_us: median(ours),
        floor_us: median(floors),
        peers_us: peers.collect(),
        first_call_us: workload.first_call_us,
    })
}
