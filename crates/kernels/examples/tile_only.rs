//! A kernel made of tile primitives alone: it folds the maximum of each column onto a running one.

mod common;

use cubecl::prelude::*;
use cubefold_tile::{AccumulateView, Accumulation, Bounds, Combiner, CubeLayout, InitFrom};
use cubefold_tile::{MaskedView, Monoid, Planes, SliceCells, State, Team, WriteMode};
use cubefold_tile::{member_of, monoid, team_of};

type Four = Const<4>;

#[cube(launch)]
fn running_maxima(x: &[f32], maxima: &mut [f32], rows: usize, #[comptime] how: Accumulation) {
    let layout = comptime!(how.layout());
    let (unit, columns) = (UNIT_POS as usize, maxima.len());
    let first = 4 * (CUBE_POS * comptime!(layout.teams()) + team_of(unit, layout.team));
    let cells = SliceCells::<f32, Four>::new(maxima, MaskedView::until(first, columns));
    let mut view = AccumulateView::<SliceCells<f32, Four>>::new(cells, how);

    let mut best = view.seed(4usize).get::<f32, Four>(0usize);
    let identity = monoid::identity::<f32, Four>(Monoid::Max);
    for row in range_stepped(member_of(unit, layout.team), rows, layout.team.size) {
        let block = MaskedView::until(row * columns + first, (row + 1) * columns);
        best = monoid::combine::<f32, Four>(
            Monoid::Max,
            best,
            block.read::<f32, Four>(x, identity, Bounds::Mask),
        );
    }
    view.commit(&State::of(best));
}

fn main() -> anyhow::Result<()> {
    let client = common::client()?;
    let (rows, columns) = (50, 7);
    let data: Vec<f32> = (0..rows * columns).map(|at| -(((at * 37) % 101) as f32) - 1.0).collect();
    let so_far = [-200.0f32, 5.0, f32::NEG_INFINITY, -200.0, -200.0, -200.0, 9.0];

    // Two teams side by side. Where there is shared memory, eight units make up each.
    let shares = client.name() != "cpu" && client.name() != "wgpu<spirv>";
    let (team, units) = if shares { (Team { size: 8, stride: 2 }, 16) } else { (Team::SOLO, 1) };
    let layout = CubeLayout::new(units, team, Planes::NONE, 16, 1024);
    let max = Combiner::Monoid(Monoid::Max, f32::elem_type_native());
    let how = Accumulation::new(max, layout, false, WriteMode::Replace, InitFrom::Cell)?;

    let (x, maxima) = (
        client.create_from_slice(f32::as_bytes(&data)),
        client.create_from_slice(f32::as_bytes(&so_far)),
    );
    // SAFETY: the lengths are those of the uploaded slices.
    let (input, output) = unsafe {
        (
            BufferArg::from_raw_parts(x, data.len()),
            BufferArg::from_raw_parts(maxima.clone(), columns),
        )
    };
    let cubes = CubeCount::Static(columns.div_ceil(4 * layout.teams()) as u32, 1, 1);
    running_maxima::launch(&client, cubes, CubeDim::new_1d(units as u32), input, output, rows, how);

    let maxima = f32::from_bytes(&client.read_one(maxima)?).to_vec();
    println!("running maxima: {maxima:?}");
    let column = |at: usize| data[at..].iter().step_by(columns).fold(so_far[at], |a, &b| a.max(b));
    common::assert_close(&maxima, &(0..columns).map(column).collect::<Vec<_>>());
    Ok(())
}
