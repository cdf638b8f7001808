//! Which peers a comparison has, and how each is started.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use crate::peer::Peer;

/// How long one turn may take.
const PATIENCE: Duration = Duration::from_secs(10);
/// The peers that `peer.py` serves. The first two also run on CUDA.
const PYTHON: [&str; 5] = ["torch", "torch-compiled", "jax", "numpy", "numpy-threads"];

#[derive(Args)]
pub struct Roster {
    /// Only these peers.
    #[arg(long, value_delimiter = ',', value_name = "PEER,...")]
    against: Option<Vec<String>>,
    /// The folder of the peers' sources.
    #[arg(long)]
    peers: Option<PathBuf>,
    /// A Python that has PyTorch, and for a CPU also JAX and NumPy.
    #[arg(long, requires = "peers")]
    python: Option<PathBuf>,
    /// The compiler for the CUB peer.
    #[arg(long, requires = "peers")]
    nvcc: Option<PathBuf>,
}

impl Roster {
    /// The peers that were asked for, or else those that are `usual`. They read `input_file`.
    pub fn start(
        &self,
        backend: &str,
        usual: impl Fn(&str) -> bool,
        input_file: &Path,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Peer>> {
        let wanted = |name: &str| {
            self.against.as_ref().map_or(usual(name), |names| names.iter().any(|it| it == name))
        };
        let mut peers = Vec::new();
        let mut add = |name, mut command: Command| {
            command.arg(input_file);
            peers.extend(wanted(name).then(|| Peer::new(name, command, PATIENCE)));
        };
        if cfg!(feature = "cubek") {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["cubek-peer", "--backend", backend]);
            add("cubek", command);
        }
        if let (Some(sources), Some(python)) = (&self.peers, &self.python) {
            for &name in if backend == "cpu" { &PYTHON[..] } else { &PYTHON[..2] } {
                let mut command = Command::new(python);
                command.arg("-B").arg(sources.join("peer.py")).args([name, backend]);
                add(name, command);
            }
        }
        if let (Some(sources), Some(nvcc), true) = (&self.peers, &self.nvcc, wanted("cub")) {
            let program = input_file.with_file_name("cub");
            let mut build = Command::new(nvcc);
            build.args(["-O3", "-std=c++17", "-arch=native", "-o"]).arg(&program);
            match build.arg(sources.join("cub.cu")).status() {
                Ok(status) if status.success() => add("cub", Command::new(program)),
                outcome => notes.push(format!("cub is left out: it did not build ({outcome:?})")),
            }
        }
        for name in self.against.iter().flatten() {
            ensure!(peers.iter().any(|peer| peer.name == name), "{backend} has no peer `{name}`");
        }
        Ok(peers)
    }
}
