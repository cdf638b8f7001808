//! Memory does not grow with threads that have ended. This is a program of its own, because it
//! measures the whole device.

use cubecl::MemoryScope;
use cubefold_kernels::prelude::*;
use cubefold_testkit::lane::Lane;

const LEN: usize = 4 << 20;

#[test]
fn threads_that_have_ended_give_their_memory_back() {
    let lane = Lane::from_env();
    let (client, data) = (&lane.client, vec![1.0f32; LEN]);
    let call = || {
        let x = upload(client, &data, [LEN]).unwrap();
        let total = lane.adapt(reduce(Sum)).run(client, &x).unwrap();
        assert_eq!(download::<f32>(client, &total).unwrap(), [LEN as f32]);
    };
    let reserved = || client.memory_report(MemoryScope::Device).usage().bytes_reserved;
    call();
    let for_one = reserved();

    let mut most = 0;
    for _ in 0..40 {
        std::thread::scope(|scope| scope.spawn(call).join().unwrap());
        most = most.max(reserved());
    }
    let allowed = 3 * for_one + (128 << 20);
    assert!(most <= allowed, "{most} bytes were reserved, and one thread needs {for_one}");
}
