//! A case on a device, ready to be called many times.

use std::time::Instant;

use anyhow::Result;
use cubefold_kernels::prelude::*;
use cubefold_testkit::case::Case;
use cubefold_testkit::guarded::host_view;
use cubefold_testkit::host::{HostCall, to_tensor};
use cubefold_testkit::lane::Lane;
use cubefold_testkit::ops::{Request, Target};
use cubefold_testkit::reference;
use cubefold_testkit::tensor::HostTensor;
use cubefold_tile::InitFrom;

use crate::clock;
use crate::list::{GLOBAL_NORM, List};

/// Four times an H100's cache, for GPUs that do not tell their own.
const ROTATED_BYTES: usize = 200 << 20;
const MOST_COPIES: usize = 64;

/// Copies of an input that are used in turn, so that a GPU's cache does not hold the next.
pub struct Rotation {
    copies: Vec<TensorHandle>,
    next: usize,
}

impl Rotation {
    pub fn copies_for(client: &Client, bytes: usize) -> usize {
        let cache = client
            .properties()
            .hardware
            .last_level_cache_size
            .map_or(ROTATED_BYTES, |bytes| 4 * bytes);
        if clock::is_cpu(client) { 1 } else { cache.div_ceil(bytes.max(1)).min(MOST_COPIES) }
    }

    pub fn new(client: &Client, input: &HostTensor) -> Self {
        let copies = (0..Self::copies_for(client, input.bytes.len())).map(|_| input.upload(client));
        Self { copies: copies.collect(), next: 0 }
    }

    pub fn turn(&mut self) -> &TensorHandle {
        self.next = (self.next + 1) % self.copies.len();
        &self.copies[self.next]
    }
}

/// Which public call is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Run,
    Into,
    Onto,
    /// A stream of two batches.
    Stream,
}

/// A host call and its tensors, which lie where the allocator put them, as a caller's would.
struct OnHost {
    call: HostCall,
    /// They borrow from the workload, which keeps those bytes as they are for as long as it lives.
    inputs: Vec<HostView<'static>>,
    /// The results of the call that was checked.
    outputs: Vec<HostTensor>,
}

impl OnHost {
    fn new(lane: &Lane, request: &Request, inputs: Vec<&HostTensor>) -> Result<Self> {
        let inputs = inputs.into_iter().map(|tensor| {
            // SAFETY: as the field says. Moving a `Vec` does not move its bytes.
            host_view(&tensor.view, unsafe { &*std::ptr::from_ref(&tensor.bytes[..]) })
        });
        let inputs = inputs.collect::<Result<_, _>>()?;
        Ok(Self { call: request.host_call(lane)?, inputs, outputs: Vec::new() })
    }

    fn call(&mut self, way: Way) -> Result<Vec<HostArray>> {
        let init = match way {
            Way::Into => InitFrom::Identity,
            Way::Onto => InitFrom::Cell,
            _ => return Ok((self.call)(&self.inputs, None)?),
        };
        let outputs = self.outputs.iter_mut().map(|HostTensor { view, bytes }| {
            HostViewMut::from_bytes(view.dtype, bytes, &view.shape[..])
        });
        Ok((self.call)(&self.inputs, Some((outputs.collect::<Result<_, _>>()?, init)))?)
    }
}

pub struct Workload {
    way: Way,
    host: Option<OnHost>,
    /// What is called in place of `request`, if the case is a list.
    list: Option<List>,
    /// The results of the call that was checked.
    outputs: Vec<TensorHandle>,
    pub lane: Lane,
    pub request: Request,
    pub input: HostTensor,
    pub rotation: Rotation,
    /// The first call, which compiles any kernel that is new.
    pub first_call_us: f64,
    /// The size of the outputs.
    pub written_bytes: usize,
}

impl Workload {
    /// Uploads the input, and checks the first call against the reference.
    pub fn new(lane: &Lane, case: &Case) -> Result<Self> {
        Self::called(lane, case, Way::Run)
    }

    pub fn called(lane: &Lane, case: &Case, way: Way) -> Result<Self> {
        let input = case.input()?;
        let rotation = Rotation::new(&lane.client, &input);
        // A stream needs a client.
        let lane = &lane.on_host(lane.host && way != Way::Stream);
        let (list, request) = if case.op == GLOBAL_NORM {
            let (list, request) = List::new(lane, case, &input, rotation.copies.len())?;
            (Some(list), request)
        } else {
            (None, case.request()?)
        };
        let on_host = || match &list {
            Some(list) => OnHost::new(lane, &list.request, list.tensors.iter().collect()),
            None => OnHost::new(lane, &request, request.inputs(&input)),
        };
        let host = lane.host.then(on_host).transpose()?;
        let mut workload = Self {
            way: Way::Run,
            host,
            list,
            outputs: Vec::new(),
            lane: lane.clone(),
            request,
            input,
            rotation,
            first_call_us: 0.0,
            written_bytes: 0,
        };
        clock::complete(&lane.client, || Ok(()))?;
        let start = Instant::now();
        clock::complete(&lane.client, || workload.call())?;
        workload.first_call_us = start.elapsed().as_secs_f64() * 1e6;
        workload.way = way;
        workload.check()?;
        Ok(workload)
    }

    pub fn check(&mut self) -> Result<()> {
        let outputs = if let Some(host) = &mut self.host {
            host.outputs = host.call(Way::Run)?.iter().map(to_tensor).collect();
            host.outputs.clone()
        } else {
            self.outputs =
                self.queue(if self.way == Way::Stream { Way::Stream } else { Way::Run })?;
            let outputs = self.outputs.iter().map(|it| HostTensor::download(&self.lane.client, it));
            outputs.collect::<Result<_>>()?
        };
        self.written_bytes = outputs.iter().map(|output| output.bytes.len()).sum();
        let request = self.list.as_ref().map_or(&self.request, |list| &list.request);
        reference::check(request, &self.input, None, &outputs)
    }

    /// Makes or queues the public call, with its planning and allocation.
    pub fn call(&mut self) -> Result<()> {
        match &mut self.host {
            Some(host) => host.call(self.way).map(drop),
            None => self.queue(self.way).map(drop),
        }
    }

    /// One turn at the call; see [`clock::turn`].
    pub fn turn(&mut self) -> Result<Vec<f64>> {
        match self.host {
            Some(_) => clock::host_turn(|| self.call()),
            None => clock::turn(&self.lane.client.clone(), || self.call()),
        }
    }

    fn queue(&mut self, way: Way) -> Result<Vec<TensorHandle>> {
        if let Some(list) = &mut self.list {
            return list.queue(&self.lane);
        }
        let (request, lane, input) = (&self.request, &self.lane, self.rotation.turn());
        Ok(match way {
            Way::Run => request.run(lane, input, Target::New),
            Way::Into => request.run(lane, input, Target::Into(&self.outputs)),
            Way::Onto => request.run(lane, input, Target::Onto(&self.outputs)),
            Way::Stream => request.run_stream(lane, &request.batches(input, &[128])),
        }?)
    }

    /// The size of the input, of the further operands of its `case`, and of 32-bit offsets.
    pub fn read_bytes(&self, case: &Case) -> usize {
        let with =
            case.with.values().map(|it| it.shape.iter().product::<usize>() * it.dtype.size());
        let offsets = self.request.offsets.as_ref().map_or(0, Vec::len);
        self.input.bytes.len() + with.sum::<usize>() + size_of::<u32>() * offsets
    }
}
