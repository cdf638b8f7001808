//! Warm calls neither wait nor allocate, so a graph can record them. This is a program of its own,
//! because a capture may forbid other threads to use the device.

use std::io::Write;

use cubecl::bytes::Bytes;
use cubecl::prelude::CubeElement;
use cubefold_kernels::prelude::*;
use cubefold_testkit::lane::Lane;

const LEN: usize = 1 << 18;

#[test]
fn warm_calls_are_recorded_and_replayed_on_new_data() -> anyhow::Result<()> {
    let lane = Lane::from_env();
    if lane.hardware.is_cpu() {
        // Written directly, since the test runner hides what a passing test prints.
        return Ok(std::io::stdout().write_all(b"SKIP: the CPU runtime records no graphs\n")?);
    }
    let client = &lane.client;
    let x = upload(client, &vec![0.0f32; LEN], [LEN])?;
    let halves = Segments::from_host(client, &[0, LEN / 2, LEN])?;
    let calls = || -> Result<_, Error> {
        Ok((
            lane.adapt(reduce(Sum)).run(client, &x)?,
            lane.adapt(reduce(TopK::largest(2).indices())).run(client, &x)?,
            lane.adapt(reduce(Max).axis(0).segments(&halves)).run(client, &x)?,
        ))
    };

    client.graph_prepare()?;
    download::<f32>(client, &calls()?.2)?;
    client.start_capture()?;
    let (total, top, maxima) = calls()?;
    let graph = client.stop_capture()?;

    for round in 1..4 {
        let mut data = vec![1.0f32; LEN];
        (data[round], data[LEN - round]) = (2.0, 2.0 + round as f32);
        client.write(&x.handle, Bytes::from_bytes_vec(f32::as_bytes(&data).to_vec()));
        // SAFETY: the inputs and outputs are alive, and nothing else uses the stream or its pool.
        unsafe { graph.replay() }?;
        assert_eq!(download::<f32>(client, &total)?, [(LEN + 2 + round) as f32]);
        assert_eq!(download::<u32>(client, &top)?, [(LEN - round) as u32, round as u32]);
        assert_eq!(download::<f32>(client, &maxima)?, [2.0, 2.0 + round as f32]);
    }
    Ok(())
}
