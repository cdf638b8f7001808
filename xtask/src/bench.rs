//! The comparison with peers.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use clap::Args;

use crate::backend::Backend;
use crate::{On, cargo, setup};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    on: On,
    /// A file in the case format. By default, the suite for the back end.
    #[arg(long)]
    suite: Option<PathBuf>,
    /// In place of a suite, a few hundred random problems from this seed, beside PyTorch.
    #[arg(long, value_name = "SEED", conflicts_with = "suite")]
    sweep: Option<u32>,
    /// Only cases whose id or class contains one of these.
    #[arg(long, value_name = "TEXT,...")]
    filter: Option<String>,
    /// Only these peers: cubek, torch, torch-compiled, jax, numpy, numpy-threads or cub.
    #[arg(long, value_name = "PEER,...")]
    against: Option<String>,
    /// Times cubefold and the floor only, and sets up no peer.
    #[arg(long, conflicts_with = "against")]
    no_peers: bool,
    /// On the CPU, times calls with a client and not host calls.
    #[arg(long)]
    client: bool,
    /// The turns that each contestant takes at each case. By default 7, or 2 in a sweep.
    #[arg(long)]
    rounds: Option<String>,
    /// Also writes the timings to this file.
    #[arg(long)]
    json: Option<PathBuf>,
    /// Also draws the lead over the best peer, as SVG, in this file.
    #[arg(long)]
    chart: Option<PathBuf>,
}

impl Options {
    /// Sets up and builds what the comparison needs, and gives the command that runs it.
    pub fn command(self) -> Result<Command> {
        let backend = self.on.backend;
        let peers = if self.no_peers { Vec::new() } else { setup::peers(backend)? };
        // It takes minutes to build.
        let cubek = self.against.as_ref().map_or(!self.no_peers && self.sweep.is_none(), |names| {
            names.split(',').any(|name| name == "cubek")
        });
        let build = backend.prepare()?;
        let mut bench =
            backend.command(if cubek { build.lab_with_peers(None)? } else { build.lab()? });

        let default = if backend == Backend::Cpu { "cpu.jsonl" } else { "gpu.jsonl" };
        let suite = self.suite.unwrap_or(cargo::root().join("benches/suites").join(default));
        match self.sweep {
            Some(seed) => bench.args(["bench", "--sweep", &seed.to_string()]),
            None => bench.args(["bench", "--suite"]).arg(suite),
        };
        for (flag, text) in
            [("--filter", self.filter), ("--against", self.against), ("--rounds", self.rounds)]
        {
            bench.args(text.iter().flat_map(|text| [flag, text]));
        }
        bench.args(self.client.then_some("--client"));
        let files = [("--json", self.json), ("--chart", self.chart)];
        for (flag, path) in
            files.into_iter().filter_map(|(flag, path)| Some((flag, path?))).chain(peers)
        {
            bench.arg(flag).arg(path);
        }
        Ok(bench)
    }
}
