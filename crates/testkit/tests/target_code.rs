//! WGSL, CUDA C++ and HIP C++ as text, made with no device.

use cubefold_kernels::dtype::F32;
use cubefold_kernels::{Sharing, Strategy};
use cubefold_testkit::codegen::targets;
use cubefold_testkit::described::Described;
use cubefold_testkit::trial::Trial;

#[test]
fn a_sum_shared_by_two_planes() {
    for (name, device) in
        [("wgsl", Described::Webgpu), ("cuda", Described::H100), ("hip", Described::Cdna)]
    {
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
        insta::assert_snapshot!(name, code.replace(hash, "HASH"));
    }
}
