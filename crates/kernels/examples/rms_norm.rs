//! RMS normalisation in one kernel, which calls the engine from inside.

mod common;

use cubefold_kernels::op::prelude::*;
use cubefold_kernels::prelude::*;
use cubefold_reduce::engine::{Inline, Source, SourceExpand, reduce_row};
use cubefold_tile::{Bounds, MaskedView, member_of, team_of};

const EPSILON: f64 = 1e-6;

/// The squares of one row.
#[derive(CubeType)]
struct Squares<'a> {
    row: &'a [f32],
}

#[cube]
impl<'a> Squares<'a> {
    fn of(row: &'a [f32]) -> Squares<'a> {
        Squares::<'a> { row }
    }
}

#[cube]
impl<'a> Source<f32, Const<4>> for Squares<'a> {
    fn read(&self, view: MaskedView) -> Vector<f32, Const<4>> {
        let x = view.read::<f32, Const<4>>(self.row, Vector::new(0.0f32), Bounds::Mask);
        x * x
    }
}

#[cube(launch)]
fn rms_norm(x: &[f32], y: &mut [f32], len: usize, #[comptime] inline: Inline) {
    let layout = comptime!(inline.layout());
    let unit = UNIT_POS as usize;
    let row = CUBE_POS * comptime!(layout.teams()) + team_of(unit, layout.team);
    // A team past the last row folds nothing, but still takes part.
    let start = min(row * len, x.len());
    let len = min(len, x.len() - start);

    let source = Squares::of(&x[start..start + len]);
    let results = reduce_row::<f32, Const<4>, Squares>(&source, len, &inline);
    let factor = results.get::<f32, Const<1>>(0usize).extract(0usize);
    for at in range_stepped(start + member_of(unit, layout.team), start + len, layout.team.size) {
        y[at] = x[at] * factor;
    }
}

fn main() -> anyhow::Result<()> {
    let client = common::client()?;
    let (rows, len) = (5usize, 1001);
    let data: Vec<f32> = (0..rows * len).map(|at| (at % 17) as f32 - (at / len) as f32).collect();
    let x = upload(&client, &data, [rows, len])?;
    let y = upload(&client, &vec![0.0f32; data.len()], [rows, len])?;

    let hardware = cubefold_kernels::hardware(&client);
    let units = hardware.max_units.min(128);
    let team =
        if hardware.is_cpu() || hardware.max_shared_bytes == 0 { hardware.planes.size } else { 64 };
    let inline =
        Inline::new(&Mean.then(Rsqrt { epsilon: EPSILON }), dtype::F32, &hardware, units, team)?;
    let cubes = CubeCount::Static(rows.div_ceil(units / team) as u32, 1, 1);
    // SAFETY: each buffer holds `data.len()` elements.
    let [input, output] =
        [&x, &y].map(|it| unsafe { BufferArg::from_raw_parts(it.handle.clone(), data.len()) });
    rms_norm::launch(&client, cubes, CubeDim::new_1d(units as u32), input, output, len, inline);

    let normalised = |row: &[f32]| {
        let rms = (row.iter().map(|x| x * x).sum::<f32>() / len as f32 + EPSILON as f32).sqrt();
        row.iter().map(|x| x / rms).collect::<Vec<_>>()
    };
    common::assert_close(
        &download(&client, &y)?,
        &data.chunks(len).flat_map(normalised).collect::<Vec<_>>(),
    );
    println!("normalised {rows} rows of {len}, with {team} of a cube's {units} units on each");
    Ok(())
}
