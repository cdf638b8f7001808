//! A pass as a CubeCL kernel.
//!
//! `#[cube(launch)]` needs a fixed list of arguments, and a pass has as many buffers and numbers
//! as its op and its axes call for. So this file does by hand what that macro would generate.

use std::sync::Arc;

use cubecl::ir::ElemType;
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubefold_reduce::index::{Declarer, Number};
use cubefold_reduce::memory::{Buffer, CpuAccess, Stored, TensorRef, TensorSpec};
use cubefold_reduce::op::{self, Param, Signature};
use cubefold_reduce::plan::{Pass, PassTensors};
use cubefold_tile::Width;
use smallvec::SmallVec;

#[cfg(feature = "cpu")]
const CPU_ACCESS: Option<CpuAccess> = Some(crate::backend::cpu_access::ACCESS);
#[cfg(not(feature = "cpu"))]
const CPU_ACCESS: Option<CpuAccess> = None;

/// The kernel of one pass. [`CubeKernel::define`] gives its IR, and needs no device.
pub struct PassKernel {
    key: Arc<KernelKey>,
    pass: Pass,
    properties: Arc<DeviceProperties>,
}

/// Everything that the compiled code depends on.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct KernelKey {
    signature: Signature,
    index: ElemType,
    address: AddressType,
    routine: KernelId,
    /// The outer kept axes, and the outer reduced ones.
    axes: [usize; 2],
    tensors: PassTensors,
    /// Each number of the pass, if it is compiled in.
    numbers: SmallVec<[Option<usize>; 48]>,
}

/// The numbers of a pass that are not compiled in, in the order that its kernel takes them.
pub(crate) type Numbers = SmallVec<[usize; 48]>;

thread_local! {
    /// Declaring numbers emits nothing, but it needs a scope, and making one takes 50 µs.
    static SCOPE: Scope = Scope::dummy();
}

impl KernelKey {
    pub fn of(pass: &Pass) -> (Self, Numbers) {
        let (mut numbers, mut arguments) = (SmallVec::new(), Numbers::new());
        let mut sort = |number| {
            numbers.push(match number {
                Number::Fixed(value) => Some(value),
                Number::Free(value) => {
                    arguments.push(value);
                    None
                }
            });
            0usize.into()
        };
        let mut declare = |scope: &Scope| {
            drop(pass.routine.declare(&pass.space, &mut Declarer::new(scope, &mut sort)))
        };
        // The scope may be gone in the destructor of another thread-local.
        SCOPE.try_with(&mut declare).unwrap_or_else(|_| declare(&Scope::dummy()));
        let key = Self {
            signature: pass.signature.clone(),
            index: pass.index,
            address: pass.address,
            routine: pass.routine.id(),
            axes: [pass.space.batches.len(), pass.space.lines.len()],
            tensors: pass.tensors.clone(),
            numbers,
        };
        (key, arguments)
    }
}

fn settings(pass: &Pass) -> KernelSettings {
    let units = CubeDim::new_1d(pass.routine.layout().units as u32);
    KernelSettings::new(units.into(), ExecutionMode::Unchecked, pass.address)
}

impl PassKernel {
    /// The kernel of `pass`, for a device with `properties`.
    pub fn new(pass: &Pass, properties: Arc<DeviceProperties>) -> Self {
        Self::with_key(KernelKey::of(pass).0, pass, properties)
    }

    fn with_key(key: KernelKey, pass: &Pass, properties: Arc<DeviceProperties>) -> Self {
        Self { key: Arc::new(key), pass: pass.clone(), properties }
    }
}

impl KernelMetadata for PassKernel {
    fn id(&self) -> KernelId {
        let settings = settings(&self.pass);
        KernelId::new::<Self>()
            .cube_dim(settings.cube_dim)
            .address_type(settings.address_type)
            .mode(settings.execution_mode)
            .info(self.key.clone())
    }

    fn address_type(&self) -> ElemType {
        self.pass.address.unsigned_type()
    }
}

impl CubeKernel for PassKernel {
    fn define(&self) -> KernelDefinition {
        let Self { key, pass, properties } = self;
        let name = format!("cubefold_{}", key.signature.name)
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let mut builder =
            KernelBuilder::new(settings(pass).kernel_name(self.id().entrypoint_name(&name)));
        builder.device_properties(properties);

        let mut buffers = Sequence::<Buffer>::__expand_new(&builder.scope);
        for binding in &pass.tensors.bindings {
            let buffer = bind(&mut builder, binding);
            buffers.__expand_push_method(&builder.scope, buffer);
        }
        let arguments = pass.routine.declare(
            &pass.space,
            &mut Declarer::new(&Scope::dummy(), &mut |number| match number {
                Number::Fixed(value) => value.into(),
                Number::Free(_) => usize::expand_scalar(&mut builder),
            }),
        );

        let mut params = Sequence::<Param>::__expand_new(&builder.scope);
        for (_, dtype) in key.signature.all_params() {
            builder.register_type::<Param>(dtype);
            let param = Param::expand_scalar(&mut builder);
            params.__expand_push_method(&builder.scope, param);
        }

        let scope = &builder.scope;
        #[cfg(feature = "cuda")]
        if cubefold_tile::Target::from(&**properties) == cubefold_tile::Target::Cuda {
            crate::backend::launch_bounds::need_resident(
                scope,
                pass.routine.resident_cubes(&key.signature),
            );
        }
        let access = CPU_ACCESS.filter(|_| properties.hardware.num_cpu_cores.is_some());
        // Only AVX-512 has vectors this wide, and masks in every instruction.
        let free_masks = properties.hardware.load_width == 512;
        let access = access.map(|access| CpuAccess { free_masks, ..access });
        op::enter::expand(scope, &key.signature, key.index, &params);
        let open = |specs: &[TensorSpec], pitch| {
            let mut tensors = Sequence::<TensorRef>::__expand_new(scope);
            for &spec in specs {
                let tensor = TensorRef::__expand_new(scope, &buffers, pitch, spec, access);
                tensors.__expand_push_method(scope, tensor);
            }
            tensors
        };
        let sources = open(&pass.tensors.sources, arguments.space.source_pitch);
        let sinks = open(&pass.tensors.sinks, arguments.space.sink_pitch);
        pass.routine.expand(scope, &sources, &sinks, &arguments);
        op::keep_signs::expand(scope);
        #[cfg(feature = "cpu")]
        if access.is_some() {
            crate::backend::cpu_vectors::build_at_once(scope);
        }
        builder.build()
    }
}

fn bind(
    builder: &mut KernelBuilder,
    binding: &cubefold_reduce::plan::Binding,
) -> NativeExpand<Buffer> {
    fn slice<T: CubePrimitive>(builder: &mut KernelBuilder) -> NativeExpand<Buffer> {
        <[T] as LaunchArg>::expand(&BufferCompilationArg { inplace: None }, builder).expand.into()
    }
    builder.register_type::<Stored>(binding.dtype);
    builder.register_size::<Width>(binding.width);
    if binding.atomic {
        slice::<Atomic<Stored>>(builder)
    } else {
        let buffer = slice::<Vector<Stored, Width>>(builder);
        if binding.amended {
            keep_failure::expand(&builder.scope, &mut buffer.expand.into());
        }
        buffer
    }
}

/// CubeCL clears a buffer's failure when a kernel writes it and never reads it, even where it
/// writes only a part. So this reads it, under a condition that never holds.
#[cube]
fn keep_failure(buffer: &mut Box<[Vector<Stored, Width>]>) {
    if CUBE_COUNT_Z == 0 {
        buffer[0] = buffer[1];
    }
}

/// Queues `pass` on `buffers`, one for each of its bindings.
///
/// # Safety
///
/// The kernel checks no bounds. `pass` must have been made for the client's device, and for views
/// that lie within these buffers.
pub(crate) unsafe fn launch<'a>(
    client: &Client,
    pass: &Pass,
    buffers: impl Iterator<Item = &'a Handle>,
) {
    let mut launcher = KernelLauncher::new(settings(pass));
    for (buffer, binding) in buffers.zip(&pass.tensors.bindings) {
        let element_bytes = binding.dtype.size() * binding.width;
        let len = buffer.size_in_used() as usize / element_bytes;
        launcher.declare_io(if binding.written {
            BufferIOAttr::ReadWrite
        } else {
            BufferIOAttr::ReadOnly
        });
        // SAFETY: `len` elements of this size fit the buffer.
        launcher.register_buffer(
            unsafe { BufferArg::from_raw_parts(buffer.clone(), len) },
            element_bytes,
        );
    }
    let (key, arguments) = KernelKey::of(pass);
    let kernel = PassKernel::with_key(key, pass, client.properties_shared());
    for argument in arguments {
        ScalarArgSettings::register(&argument, &mut launcher);
    }
    for (param, dtype) in pass.signature.all_params() {
        InputScalar::register(InputScalar::new(param, dtype), &mut launcher);
    }
    let [x, y] = pass.cubes.map(|cubes| cubes as u32);
    launcher.launch(CubeCount::Static(x, y, 1), kernel, client);
}
