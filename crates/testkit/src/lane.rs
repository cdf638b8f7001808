//! The device that a test runs on.

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use cubecl::device::WgpuDeviceKind;
use cubefold_kernels::op::{AnyOp, Reducer};
use cubefold_kernels::prelude::*;
use cubefold_kernels::{Hardware, Planes, Processor, Reduction, Rowwise, Scan};

use crate::described::Described;

/// A back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Backend {
    Cpu,
    /// WGSL.
    Wgpu,
    /// SPIR-V.
    Vulkan,
    Cuda,
    Hip,
}

/// Which device to open, and how to describe it to the planner.
#[derive(Clone, Copy, Debug, Parser)]
pub struct LaneOptions {
    #[arg(long, global = true, env = "CUBEFOLD_BACKEND", default_value = "cpu")]
    pub backend: Backend,
    /// Plan as for a real GPU with planes of this size, or 1 for none. lavapipe has planes, but does
    /// not say so.
    #[arg(long, global = true, env = "CUBEFOLD_PLANES")]
    pub planes: Option<usize>,
    /// Keep to what a browser guarantees.
    #[arg(long, global = true, env = "CUBEFOLD_BROWSER")]
    pub browser: bool,
    /// Make host calls, on the `cpu` back end, in place of calls with a client.
    #[arg(long, global = true, env = "CUBEFOLD_HOST")]
    pub host: bool,
}

/// An open device.
#[derive(Clone)]
pub struct Lane {
    pub client: Client,
    pub hardware: Hardware,
    /// Whether cases and trials are made as host calls.
    pub host: bool,
    overridden: bool,
}

impl Lane {
    /// The lane that the `CUBEFOLD_*` variables name.
    pub fn from_env() -> Self {
        Self::open(LaneOptions::parse_from([""])).expect("the lane's device opens")
    }

    pub fn open(options: LaneOptions) -> Result<Self> {
        let (device, name) = match options.backend {
            Backend::Cpu => (Device::cpu(), "cpu"),
            Backend::Wgpu => (Device::wgpu(WgpuDeviceKind::DefaultDevice), "wgpu<wgsl>"),
            Backend::Vulkan => (Device::vulkan(WgpuDeviceKind::DefaultDevice), "wgpu<spirv>"),
            Backend::Cuda => (Device::cuda(0), "cuda"),
            Backend::Hip => (Device::rocm(0), "hip"),
        };
        // Left to itself, wgpu falls back to OpenGL without a word.
        let pinned = options.backend == Backend::Wgpu && cfg!(target_os = "linux");
        let device = if pinned { Device::vulkan(WgpuDeviceKind::DefaultDevice) } else { device };
        let client = device.with_context(|| format!("no {name} device"))?.client();
        ensure!(client.name() == name, "this build gives a {} client, not {name}", client.name());

        let reported = cubefold_kernels::hardware(&client);
        let mut hardware = if options.browser { Described::Webgpu.hardware() } else { reported };
        hardware.max_shared_bytes = hardware.max_shared_bytes.min(reported.max_shared_bytes);
        ensure!(
            !options.browser || name.starts_with("wgpu"),
            "only wgpu runs under browser limits"
        );
        if let Some(size) = options.planes {
            let actual = client.properties().hardware.plane_size_min as usize;
            ensure!(
                size == 1 || size == actual,
                "the device's planes have {actual} units, not {size}"
            );
            if hardware.processor == Processor::Emulated {
                hardware.processor = Processor::Gpu { multiprocessors: None };
            }
            hardware.planes = if size == 1 { Planes::NONE } else { Planes { size, exact: true } };
        }
        ensure!(!options.host || name == "cpu", "host calls belong to the cpu back end");
        Ok(Self { client, hardware, host: options.host, overridden: hardware != reported })
    }

    /// This lane, with host calls if `host` and it is the CPU's, and otherwise with its client.
    pub fn on_host(&self, host: bool) -> Self {
        Self { host: host && self.client.name() == "cpu", ..self.clone() }
    }

    /// The back end and the device.
    pub fn name(&self) -> String {
        let limit =
            if self.hardware.max_shared_bytes == 0 { ", without shared memory" } else { "" };
        let way = if self.host { "host calls" } else { self.client.name() };
        format!("{way} on {}{limit}", self.client.properties().identity.name)
    }

    /// `scan`, planned for this lane.
    pub fn adapt_scan<F: Op>(&self, scan: Scan<F>) -> Scan<F> {
        // SAFETY: as in `adapt`.
        if self.overridden { unsafe { scan.assume_hardware(self.hardware) } } else { scan }
    }

    /// The row op `op`, planned for this lane.
    pub fn adapt_rows<'a, F: AnyOp>(&self, op: Rowwise<'a, F>) -> Rowwise<'a, F> {
        // SAFETY: as in `adapt`.
        if self.overridden { unsafe { op.assume_hardware(self.hardware) } } else { op }
    }

    /// `reduction`, planned for this lane.
    pub fn adapt<F: Reducer>(&self, reduction: Reduction<F>) -> Reduction<F> {
        if !self.overridden {
            return reduction;
        }
        // SAFETY: every wgpu device meets WebGPU's limits, and `open` checked the plane size.
        unsafe { reduction.assume_hardware(self.hardware) }
    }
}
