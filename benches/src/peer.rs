//! Driving a peer's process; [`protocol`](crate::protocol) has the lines.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use crate::allocator;
use crate::clock::median;
use crate::protocol::Job;

/// How long a peer may take to start, load a job and compile it, or to check its output.
const LOADING: Duration = Duration::from_secs(300);

pub struct Peer {
    pub name: &'static str,
    command: Command,
    /// How long one turn may take.
    patience: Duration,
    process: Option<Process>,
    job: String,
}

struct Process {
    child: Child,
    replies: Receiver<String>,
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Peer {
    pub fn new(name: &'static str, mut command: Command, patience: Duration) -> Self {
        // OpenMP threads would otherwise spin on through the next contestant's turn.
        command.env("KMP_BLOCKTIME", "2").stdin(Stdio::piped()).stdout(Stdio::piped());
        allocator::keep_pages_in(&mut command);
        Self { name, command, patience, process: None, job: String::new() }
    }

    /// Loads `job`, and finds the fastest way that gives a right answer; `None` if it has no way.
    pub fn prepare(&mut self, job: &Job) -> Result<Option<usize>> {
        self.job = format!("case {job}");
        let ways: usize = self.load()?.parse()?;
        let (mut timed, mut failure) = (Vec::new(), None);
        for way in 0..ways {
            match self.turn(way) {
                Ok(samples) => timed.push((median(samples), way)),
                Err(error) => failure = Some(error),
            }
        }
        timed.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, way) in timed {
            match self.ask(&format!("check {way}"), LOADING) {
                Ok(_) => return Ok(Some(way)),
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(None), Err)
    }

    /// The microseconds of each call in one turn.
    pub fn turn(&mut self, way: usize) -> Result<Vec<f64>> {
        let reply = self.ask(&format!("time {way}"), self.patience)?;
        Ok(reply.split(' ').map(str::parse).collect::<Result<_, _>>()?)
    }

    fn load(&mut self) -> Result<String> {
        if self.process.is_none() {
            let mut child = self.command.spawn().context("it does not start")?;
            let lines = BufReader::new(child.stdout.take().expect("stdout is piped")).lines();
            let (sender, replies) = mpsc::channel();
            std::thread::spawn(move || {
                lines.map_while(Result::ok).try_for_each(|line| sender.send(line))
            });
            self.process = Some(Process { child, replies });
        }
        self.ask(&self.job.clone(), LOADING)
    }

    fn ask(&mut self, request: &str, patience: Duration) -> Result<String> {
        if self.process.is_none() {
            self.load()?;
        }
        // On any early return the process is dropped, and so stopped.
        let mut process = self.process.take().expect("it was just started");
        writeln!(process.child.stdin.as_mut().expect("stdin is piped"), "{request}")
            .context("it ended")?;
        let reply = process.replies.recv_timeout(patience).map_err(|error| match error {
            mpsc::RecvTimeoutError::Timeout => anyhow!("no answer in {patience:?}"),
            mpsc::RecvTimeoutError::Disconnected => anyhow!("it ended"),
        })?;
        self.process = Some(process);
        match reply.strip_prefix("ok") {
            Some(rest) => Ok(rest.trim().into()),
            None => bail!("{reply}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use cubefold_kernels::dtype::F32;
    use cubefold_reduce::plan::View;
    use cubefold_testkit::ops::Args;

    use super::*;

    fn job() -> Job {
        let view = View::dense(F32, &[2, 3]);
        Job {
            op: "var".into(),
            args: Args { correction: Some(1.0), skip_nan: true, ..Args::default() },
            with: [("weight".into(), ("f16".into(), vec![1, 3]))].into(),
            offsets: 4,
            copies: 2,
            view,
            reduced: vec![false, true],
        }
    }

    fn scripted(replies: &str) -> Peer {
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("while read -r line; do case $line in {replies} esac; done"));
        Peer::new("scripted", command, Duration::from_secs(1))
    }

    #[test]
    fn a_job_survives_the_wire() {
        assert_eq!(job().to_string().parse::<Job>().unwrap(), job());
    }

    #[test]
    fn the_fastest_right_way_wins_past_one_that_hangs() {
        let mut peer = scripted(
            "case*) echo ok 4;; 'time 0') ;; 'time 1') echo ok 1;; 'time 2') echo ok 9;; \
             'time 3') echo ok 5;; 'check 1') echo wrong;; *) echo ok;;",
        );
        assert_eq!(peer.prepare(&job()).unwrap(), Some(3));
    }

    #[test]
    fn a_peer_that_dies_is_an_error() {
        let error = scripted("case*) echo ok 1;; *) exit;;").prepare(&job()).unwrap_err();
        assert_eq!(error.to_string(), "it ended");
    }
}
