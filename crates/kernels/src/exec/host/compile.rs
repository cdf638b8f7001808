//! Compiling passes for this CPU, once for each process.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use cubecl::cpu::compute::server::CpuServer;
use cubecl::ir::DeviceProperties;
use cubecl::server::Server;
use cubecl::{Compiler, define_kernel};
use cubecl_common::device::{DeviceId, DeviceService};
use cubecl_llvm::{PlironCompiler, PlironEngine, PlironOptions};
use cubefold_reduce::plan::{Hardware, Pass, Plan};
use cubefold_reduce::{Error, Result};
use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::threads;
use crate::exec::kernel::{KernelKey, Numbers, PassKernel};

/// Threads that want one kernel wait for one compilation, and for no other kernel's.
type Slot = Arc<OnceLock<Result<PlironEngine>>>;

static KERNELS: LazyLock<Mutex<HashMap<KernelKey, Slot, RandomState>>> =
    LazyLock::new(Default::default);

/// This CPU as its runtime describes it, so that host calls get a client's plans and bits. A client
/// itself would start a thread that polls for as long as the process lives.
static CPU: LazyLock<(Arc<DeviceProperties>, Hardware)> = LazyLock::new(|| {
    let server = CpuServer::init(DeviceId { type_id: 0, index_id: 0 });
    let properties = Server::utilities(&server).properties.clone();
    let hardware = Hardware::from(&*properties);
    (properties, hardware)
});

fn failure(error: impl ToString) -> Error {
    Error::Device { reason: error.to_string() }
}

/// What the planner may assume of this CPU.
pub(crate) fn hardware() -> &'static Hardware {
    &CPU.1
}

/// Compiles the kernels of `plans` that are new.
pub(crate) fn warm_up(plans: &[Plan]) -> Result<()> {
    compile(plans.iter().flat_map(|plan| &plan.passes)).map(drop)
}

/// The machine code and the launch arguments of each of `passes`. New kernels compile side by side.
pub(super) fn compile<'a>(
    passes: impl Iterator<Item = &'a Pass>,
) -> Result<Vec<(PlironEngine, Numbers)>> {
    let (properties, _) = &*CPU;
    let slotted = |pass| {
        let (key, numbers) = KernelKey::of(pass);
        let mut kernels = KERNELS.lock().unwrap_or_else(PoisonError::into_inner);
        (pass, kernels.entry(key).or_default().clone(), numbers)
    };
    let all: SmallVec<[_; 2]> = passes.map(slotted).collect();
    let build = |(pass, slot, _): &(&Pass, Slot, Numbers)| {
        slot.get_or_init(|| jit(&PassKernel::new(pass, properties.clone()))).clone()
    };
    let mut seen = HashSet::new();
    let is_new = |slot: &Slot| slot.get().is_none();
    let new: Vec<_> =
        all.iter().filter(|(_, slot, _)| is_new(slot) && seen.insert(Arc::as_ptr(slot))).collect();
    threads::for_each(new.len(), &|at| drop(build(new[at])));
    all.iter().map(|each| Ok((build(each)?, each.2.clone()))).collect()
}

fn jit(kernel: &PassKernel) -> Result<PlironEngine> {
    let f16_evaluation = CubeClRuntimeConfig::get().compilation.f16_evaluation.unwrap_or_default();
    // By default no load or store assumes any alignment, and the caller's memory may have none.
    let options = PlironOptions { f16_evaluation, ..PlironOptions::default() };
    let compiled = catch_unwind(AssertUnwindSafe(|| {
        PlironCompiler::default().compile(define_kernel(kernel)?, &options)
    }));
    let engine = compiled.map_err(|_| failure("the compiler panicked"))?.map_err(failure)?;
    let engine = engine.expect_jit();
    let needs = engine.requirements();
    if needs.needs_parallelism || !needs.shared_memories.blocks.is_empty() {
        return Err(failure("a kernel with barriers or shared memory cannot run as a host call"));
    }
    Ok(engine)
}
