//! The engine inside a kernel: each element is read once, and each cell is written once.

use cubecl::prelude::*;
use cubefold_reduce::engine::{Inline, Sink, SinkExpand, Source, SourceExpand, reduce_row_into};
use cubefold_tile::{Bounds, MaskedView, State, team_of};

use crate::prelude::*;
use crate::{LANE, client, floats, noise, values};

#[derive(CubeType)]
struct CountedRow<'a> {
    data: &'a [f32],
    reads: &'a [u32],
    start: usize,
}

#[cube]
impl<'a, N: Size> Source<f32, N> for CountedRow<'a> {
    fn read(&self, view: MaskedView) -> Vector<f32, N> {
        let view = MaskedView {
            offset: self.start + view.offset,
            stride: view.stride,
            window: view.window,
        };
        // Not an atomic: Mesa 22 mishandles those inside a loop.
        let count =
            view.read::<u32, N>(self.reads, Vector::new(0u32), Bounds::Branch) + Vector::new(1u32);
        // SAFETY: the kernel binds this buffer for writing.
        view.write::<u32, N>(unsafe { self.reads.as_mut_unchecked() }, count);
        // A fill that would win shows any lane that was not masked.
        view.read::<f32, N>(self.data, Vector::new(1e9f32), Bounds::Branch)
    }
}

#[derive(CubeType)]
struct CountedCell<'a> {
    maxima: &'a mut [f32],
    /// For each row, its index and then the number of writes.
    records: &'a [Atomic<u32>],
    row: usize,
}

#[cube]
impl<'a> Sink for CountedCell<'a> {
    fn write(&mut self, results: &State) {
        if self.row < self.maxima.len() {
            self.maxima[self.row] = results.get::<f32, Const<1>>(0usize).extract(0usize);
            self.records[2 * self.row]
                .fetch_add(results.get::<u32, Const<1>>(1usize).extract(0usize));
            self.records[2 * self.row + 1].fetch_add(1u32);
        }
    }
}

#[cube(launch)]
fn row_maxima<N: Size>(
    data: &[f32],
    reads: &mut [u32],
    maxima: &mut [f32],
    records: &mut [Atomic<u32>],
    len: usize,
    #[comptime] inline: Inline,
) {
    fold_counted::<N>(data, &reads[..], maxima, &records[..], len, &inline);
}

#[cube]
fn fold_counted<'a, N: Size>(
    data: &'a [f32],
    reads: &'a [u32],
    maxima: &'a mut [f32],
    records: &'a [Atomic<u32>],
    len: usize,
    #[comptime] inline: &Inline,
) {
    let layout = comptime!(inline.layout());
    let row = CUBE_POS * comptime!(layout.teams()) + team_of(UNIT_POS as usize, layout.team);
    let own_len = select(row < maxima.len(), len, 0usize);
    let source = CountedRow::<'a> { data, reads, start: row * len };
    let mut sink = CountedCell::<'a> { maxima, records, row };
    reduce_row_into::<f32, N, CountedRow, CountedCell>(&source, own_len, &mut sink, inline);
}

#[test]
fn each_element_is_read_once_and_each_cell_written_once() {
    let hardware = &LANE.hardware;
    let units = hardware.max_units.min(64);
    let most = if hardware.is_cpu() || hardware.max_shared_bytes == 0 {
        hardware.planes.size
    } else {
        units
    };
    for (team, width, len) in
        [(1, 4, 3), (1, 1, 77), (most.min(4), 4, 1030), (most, 2, 4099), (most, 4, 5)]
    {
        let rows = 7;
        let data = noise(rows * len, 5);
        let zeros = |len| upload(client(), &vec![0u32; len], [len]).unwrap();
        let (x, reads, maxima, records) = (
            floats(&data, &[data.len()]),
            zeros(data.len()),
            floats(&[0.0; 7], &[rows]),
            zeros(2 * rows),
        );
        // SAFETY: each length is that of its one-dimensional tensor.
        let [a, b, c, d] = [&x, &reads, &maxima, &records]
            .map(|it| unsafe { BufferArg::from_raw_parts(it.handle.clone(), it.shape()[0]) });
        let inline = Inline::new(&MaxWithIndex, dtype::F32, hardware, units, team).unwrap();
        let cubes = CubeCount::Static(rows.div_ceil(units / team) as u32, 1, 1);
        row_maxima::launch(
            client(),
            cubes,
            CubeDim::new_1d(units as u32),
            width,
            a,
            b,
            c,
            d,
            len,
            inline,
        );

        let best = |row: &[f32]| (0..len).rev().max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap();
        assert_eq!(values(&maxima), data.chunks(len).map(|row| row[best(row)]).collect::<Vec<_>>());
        assert_eq!(
            download::<u32>(client(), &records).unwrap(),
            data.chunks(len).flat_map(|row| [best(row) as u32, 1]).collect::<Vec<_>>()
        );
        assert_eq!(download::<u32>(client(), &reads).unwrap(), vec![1; data.len()]);
    }
}
