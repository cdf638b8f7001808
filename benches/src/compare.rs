//! Timing a suite beside its peers, in one run and turn by turn.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use cubecl::prelude::CubeElement;
use cubefold_testkit::case::Case;
use cubefold_testkit::lane::Lane;

use crate::clock::{self, median, turn};
use crate::floor::Floor;
use crate::peer::Peer;
use crate::protocol::Job;
use crate::report::{Report, Timing};
use crate::workload::{Rotation, Way, Workload};
use crate::{chart, sweep};

const ROUNDS: usize = 7;
const SWEEP_ROUNDS: usize = 2;
const SWEEP_CASES: usize = 240;
/// Lets the last contestant's threads go to sleep.
const PAUSE: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(10);

/// The cases to time.
#[derive(Args)]
pub struct Selection {
    /// A file in the case format.
    #[arg(long, required_unless_present = "sweep")]
    suite: Option<PathBuf>,
    /// In place of a suite, random problems from this seed.
    #[arg(long, conflicts_with = "suite")]
    sweep: Option<u32>,
    /// Only cases whose id or class contains this.
    #[arg(long, default_value = "")]
    filter: String,
}

impl Selection {
    pub fn cases(&self, lane: &Lane) -> Result<Vec<(Case, Way)>> {
        let mut cases = match &self.suite {
            Some(suite) => {
                Case::load_all(suite)?.into_iter().map(|case| (case, Way::Run)).collect()
            }
            None => sweep::draw(self.sweep.unwrap_or(0), SWEEP_CASES, &lane.hardware),
        };
        let named = |case: &Case| {
            case.id.contains(&self.filter)
                || case.class.as_ref().is_some_and(|it| it.contains(&self.filter))
        };
        cases.retain(|(case, _)| case.error.is_none() && named(case));
        ensure!(!cases.is_empty(), "no case matches `{}`", self.filter);
        Ok(cases)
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
    /// The folder of the peers' sources.
    #[arg(long)]
    peers: Option<PathBuf>,
    /// A Python that has PyTorch and NumPy.
    #[arg(long, requires = "peers")]
    python: Option<PathBuf>,
    /// The compiler for the CUB peer.
    #[arg(long, requires = "peers")]
    nvcc: Option<PathBuf>,
}

/// Prints the table. It is an error, at the end, if cubefold failed a case.
pub fn run(lane: &Lane, backend: &str, options: &Options) -> Result<()> {
    let cases = options.selection.cases(lane)?;
    let sweeping = options.selection.sweep.is_some();
    let rounds = if sweeping { SWEEP_ROUNDS } else { ROUNDS };
    let work = tempfile::tempdir()?;
    let input_file = work.path().join("input");
    let mut report = Report::default();
    let mut peers = start_peers(lane, backend, options, &input_file, &mut report.notes)?;
    if sweeping {
        peers.retain(|peer| peer.name == "torch");
    }
    for &(ref case, way) in &cases {
        if case.request().is_err() {
            report.missing.push(case.id.clone());
        } else if !lane.hardware.types.contains(case.dtype) {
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

fn start_peers(
    lane: &Lane,
    backend: &str,
    options: &Options,
    input_file: &Path,
    notes: &mut Vec<String>,
) -> Result<Vec<Peer>> {
    let mut peers = Vec::new();
    let mut add = |name, mut command: Command| {
        command.arg(input_file);
        peers.push(Peer::new(name, command, PATIENCE));
    };
    if cfg!(feature = "cubek") {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["cubek-peer", "--backend", backend]);
        add("cubek", command);
    }
    let Some(sources) = &options.peers else { return Ok(peers) };
    if let Some(python) = &options.python {
        let libraries: &[_] =
            if clock::is_cpu(&lane.client) { &["torch", "numpy"] } else { &["torch"] };
        for &library in libraries {
            let mut command = Command::new(python);
            command.arg("-B").arg(sources.join("peer.py")).args([library, backend]);
            add(library, command);
        }
    }
    if let Some(nvcc) = &options.nvcc {
        let program = input_file.with_file_name("cub");
        let mut build = Command::new(nvcc);
        build
            .args(["-O3", "-std=c++17", "-arch=native", "-o"])
            .arg(&program)
            .arg(sources.join("cub.cu"));
        match build.status() {
            Ok(status) if status.success() => add("cub", Command::new(program)),
            outcome => notes.push(format!("cub is left out: it did not build ({outcome:?})")),
        }
    }
    Ok(peers)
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
    let bytes = workload.input.bytes.len();
    let floor = Floor::fastest(client, &workload.buffer(), &workload.input.bytes)?;
    let offsets = workload.request.offsets.clone().unwrap_or_default();
    let job = Job {
        op: case.op.clone(),
        correction: case.args.correction.unwrap_or(0.0),
        skip_nan: case.args.skip_nan,
        k: case.args.k.unwrap_or(0) as usize,
        largest: case.args.largest != Some(false),
        offsets: offsets.len(),
        copies: Rotation::copies_for(client, bytes),
        view: workload.input.view.clone(),
        reduced: workload.request.reduced(case.shape.len()),
    };
    if !peers.is_empty() {
        std::fs::write(input_file, &workload.input.bytes)?;
        std::fs::write(input_file.with_extension("offsets"), i64::as_bytes(&offsets))?;
    }
    let mut left_out = |peer: &Peer, error: anyhow::Error| {
        notes.push(format!("{}: {} is left out: {error:#}", case.id, peer.name))
    };
    let mut running = Vec::new();
    for peer in peers {
        match peer.prepare(&job) {
            Ok(way) => running.extend(way.map(|way| (peer, way, Vec::new()))),
            Err(error) => left_out(peer, error),
        }
    }

    let (mut ours, mut reads) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        std::thread::sleep(PAUSE);
        ours.extend(turn(client, || workload.call())?);
        std::thread::sleep(PAUSE);
        reads.extend(turn(client, || {
            floor.read(client, &workload.buffer());
            Ok(())
        })?);
        running.retain_mut(|(peer, way, samples)| {
            std::thread::sleep(PAUSE);
            peer.turn(*way)
                .map(|turn| samples.extend(turn))
                .map_err(|error| left_out(peer, error))
                .is_ok()
        });
    }
    Ok(Timing {
        id: case.id.clone(),
        class: case.class.clone().unwrap_or_default(),
        ours_us: median(ours),
        floor_us: floor.scale(median(reads), bytes),
        peers_us: running
            .into_iter()
            .map(|(peer, _, samples)| (peer.name, median(samples)))
            .collect::<BTreeMap<_, _>>(),
        first_call_us: workload.first_call_us,
    })
}
