//! WGSL, MSL, CUDA C++ and HIP C++ as text, made with no device.

use cubecl::prelude::*;
use cubefold_kernels::dtype::F32;
use cubefold_kernels::{Sharing, Strategy};
use cubefold_testkit::codegen::hazards::{Hazard, hazards};
use cubefold_testkit::codegen::targets;
use cubefold_testkit::described::Described;
use cubefold_testkit::trial::Trial;
use half::f16;

#[test]
fn a_sum_shared_by_two_planes() {
    for (name, device) in [
        ("wgsl", Described::Webgpu),
        ("cuda", Described::H100),
        ("hip", Described::Cdna),
        ("msl", Described::Apple),
    ] {
        let hardware = device.hardware();
        let sharing = Some(Sharing::Group(2 * hardware.planes.size));
        let strategy = Strategy {
            width: Some(1),
            tile: Some(2),
            sharing,
            split: Some(1),
            ..Strategy::default()
        };
        let plan = Trial { strategy, ..Trial::dense("sum", F32, &[8, 256], &[1]) }
            .plan(&hardware)
            .unwrap()
            .plan;
        let generate = if device == Described::Webgpu { targets::wgsl } else { targets::cpp };
        let code = generate(&plan.passes[0], device).unwrap();
        // The name ends in a hash, which may differ between compilers.
        let hash = code.split("cubefold_sum_").nth(1).map(|rest| &rest[..8]).unwrap();
        let code = code.replace(hash, "HASH");
        insta::assert_snapshot!(name, if name == "msl" { steadied(&code) } else { code });
    }
}

/// An MSL kernel without its built-in parameters, and with its values numbered as they appear.
/// CubeCL lists and numbers those parameters in no fixed order.
fn steadied(code: &str) -> String {
    let (head, built_ins) = code.split_once(", uint").unwrap();
    let code = format!("{head}{}", &built_ins[built_ins.find(") {").unwrap()..]);
    let mut seen = Vec::new();
    let mut renumbered = |word: &str| {
        let digits = word.len() - word.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let (number, rest) = word.split_at(digits);
        if number.is_empty() {
            return word.to_string();
        }
        if !seen.iter().any(|it| it == number) {
            seen.push(number.to_string());
        }
        format!("{}{rest}", seen.iter().position(|it| it == number).unwrap())
    };
    code.split('v').map(&mut renumbered).collect::<Vec<_>>().join("v")
}

#[cube]
fn careless(words: &mut [u32], #[comptime] hazard: Hazard) {
    let (a, b) = (words[0], words[1]);
    words[0] = match hazard {
        Hazard::SignedArithmetic => (a as i32 + b as i32) as u32,
        Hazard::WidePlaneOperation => plane_sum(a as u64) as u32,
        Hazard::HalfConversion => u32::reinterpret(f32::cast_from(f16::reinterpret(a as u16))),
        Hazard::DivergedShuffle => plane_shuffle_xor(a, 1u32),
    };
}

#[test]
fn the_search_finds_each_hazard_in_what_cubecl_generates() {
    for (hazard, device) in [
        (Hazard::SignedArithmetic, Described::Apple),
        (Hazard::SignedArithmetic, Described::H100),
        (Hazard::SignedArithmetic, Described::Rdna3),
        (Hazard::WidePlaneOperation, Described::Apple),
        (Hazard::HalfConversion, Described::Apple),
        (Hazard::DivergedShuffle, Described::H100),
    ] {
        let units = CubeDim::new_1d(32).into();
        let settings = KernelSettings::new(units, ExecutionMode::Unchecked, AddressType::U32);
        let mut builder = KernelBuilder::new(settings.kernel_name("careless"));
        let mut words =
            <[u32] as LaunchArg>::expand(&BufferCompilationArg { inplace: None }, &mut builder);
        careless::expand(&builder.scope, &mut words, hazard);
        let source = targets::cpp_of(builder.build(), device).unwrap();
        let found: Vec<_> = hazards(&source, device).unwrap().iter().map(|it| it.0).collect();
        assert_eq!(found, [hazard], "{source}");
    }
}

#[test]
fn a_cuda_kernel_asks_for_resident_cubes_unless_it_holds_many_values() {
    let hardware = Described::H100.hardware();
    for (op, tile, cubes) in [("sum", 4, 2), ("var", 16, 1)] {
        let strategy = Strategy { tile: Some(tile), ..Strategy::default() };
        let trial = Trial { strategy, ..Trial::dense(op, F32, &[1 << 16, 4096], &[1]) };
        let pass = &trial.plan(&hardware).unwrap().plan.passes[0];
        let ptx = targets::native(pass, Described::H100).unwrap();
        assert!(ptx.contains(&format!(".minnctapersm {cubes}")), "{ptx}");
        // The operation that sets it must not make the input look written.
        assert!(ptx.contains("ld.global.nc"), "{ptx}");
    }
}
