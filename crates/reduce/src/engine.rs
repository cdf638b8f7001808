//! The engine inside a kernel of your own: see [`reduce_row()`].

use cubecl::prelude::*;
use cubefold_tile::{Bounds, CubeLayout, MaskedView, State, Team, Window};
use cubefold_tile::{lanes, member_of, merge_team, set_type, set_width};

pub use crate::config::Reader;
use crate::config::{LoadConfig, Regime};
use crate::index::{Offsets, POSITION};
use crate::memory::{Stored, widen};
use crate::op::{self, AnyOp, FoldTable, Index, Method, Param, Signature};
use crate::plan::{Hardware, Policy, TILES_PER_RUN};
use crate::readers::{Row, TileLoader, TileLoaderExpand, fold_row};
use crate::{Error, Result, dtype};

/// Where a fold inside a kernel gets its elements.
#[cube]
pub trait Source<T: Numeric, N: Size>: CubeType {
    /// The `N` elements from position `view.offset`, a multiple of `N`.
    ///
    /// Only the last vector of a row can have lanes outside `view.window`. They may hold anything
    /// and need not be touched: `view.read(data, fill, Bounds::Branch)` does not. Each position is
    /// asked for exactly once, by one unit, so a read may have side effects.
    fn read(&self, view: MaskedView) -> Vector<T, N>;
}

/// Where a fold inside a kernel puts its results.
#[cube]
pub trait Sink: CubeType {
    /// Takes the op's outputs, one slot of one lane each. One unit of a team calls it, once.
    fn write(&mut self, results: &State);
}

/// An op and a team, prepared on the host for use as a `#[comptime]` argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inline {
    signature: Signature,
    /// The bits of the op's parameters, which are compiled in.
    params: Vec<(u64, ElemType)>,
    table: FoldTable,
    layout: CubeLayout,
    tile: usize,
}

impl Inline {
    /// `op` over elements of `dtype`, in one-dimensional cubes of `units` units.
    ///
    /// Each row is shared by `team` neighbouring units: a power of two that divides `units`, and 1
    /// on a CPU.
    pub fn new(
        op: &dyn AnyOp,
        dtype: ElemType,
        hardware: &Hardware,
        units: usize,
        team: usize,
    ) -> Result<Self> {
        if !hardware.types.contains(dtype) {
            return Err(Error::UnsupportedType { dtype });
        }
        let (signature, method) = op.describe(&hardware.types_for(&[dtype]))?;
        let Method::Fold(table) = method else {
            return Err(Error::Unsupported { op: signature.name, what: "run inside a kernel" });
        };
        if !signature.commutative {
            let what = "run inside a kernel, as it is not commutative";
            return Err(Error::Unsupported { op: signature.name, what });
        }
        if signature.inputs != 1 {
            return Err(Error::OperandCount {
                op: signature.name,
                what: "inputs",
                expected: signature.inputs,
                got: 1,
            });
        }
        if let Some(&dtype) = signature.slots.iter().find(|&&dtype| !hardware.types.contains(dtype))
        {
            return Err(Error::UnsupportedType { dtype });
        }
        let (team, bytes) = (Team { size: team, stride: 1 }, signature.state_bytes());
        let arranged = team.size.is_power_of_two()
            && units.is_multiple_of(team.size)
            && (1..=hardware.max_units).contains(&units);
        let policy = Policy::of(hardware);
        if !arranged || !policy.has_teams() && team != Team::SOLO {
            return Err(Error::Strategy {
                reason: "a team is a power of two that divides a cube the device allows, and 1 on a CPU",
            });
        }
        let layout =
            CubeLayout::new(units, team, hardware.planes, bytes, hardware.max_shared_bytes);
        crate::error::within(
            "the shared memory in bytes",
            (layout.shared_states() * bytes) as u128,
            hardware.max_shared_bytes,
        )?;

        let params = signature
            .all_params()
            .into_iter()
            .map(|(param, dtype)| (param.to_bits(), dtype))
            .collect();
        Ok(Self { signature, params, table, layout, tile: policy.tile })
    }

    /// How the cube is arranged. [`cubefold_tile::team_of()`] gives a unit's row in it.
    pub fn layout(&self) -> CubeLayout {
        self.layout
    }

    fn load_config(&self, width: usize) -> LoadConfig {
        LoadConfig {
            table: self.table,
            regime: Regime::Rows,
            width,
            tile: self.tile,

            leftovers_first: false,

            run: self.signature.rounds().then_some(TILES_PER_RUN),
            span_units: self.layout.team.size,
            line_units: 1,
            bounds: Bounds::Branch,
        }
    }
}

#[derive(CubeType)]
struct SourceLoader<'a, T: Numeric, N: Size, S: Source<T, N>> {
    source: &'a S,
    #[cube(comptime)]
    _types: std::marker::PhantomData<(T, N)>,
}

#[cube]
impl<'a, T: Numeric, N: Size, S: Source<T, N>> TileLoader for SourceLoader<'a, T, N, S> {
    fn tile(&self, at: &Offsets, step: &Offsets, #[comptime] load: LoadConfig) -> Sequence<State> {
        let mut tile = Sequence::new();
        #[unroll]
        for k in 0..load.tile {
            tile.push(self.edge(&at.step(step, k), Window::leading(load.width), load));
        }
        tile
    }

    fn edge(&self, at: &Offsets, window: Window, #[comptime] _reading: LoadConfig) -> State {
        let vector =
            self.source.read(MaskedView { offset: at.of(POSITION), stride: 1usize, window });
        let dtype = elem_type_of::<T>().comptime();
        set_type::<Stored>(comptime!(dtype::stored(dtype)));
        widen::<N>(Vector::reinterpret(vector), dtype)
    }
}

#[cube]
fn constants(#[comptime] inline: &Inline) -> Sequence<Param> {
    intrinsic!(|scope| {
        let mut params = Sequence::<Param>::__expand_new(scope);
        for &(bits, dtype) in &inline.params {
            params.__expand_push_method(scope, dtype.constant(f64::from_bits(bits).into()).into());
        }
        params
    })
}

/// Reduces positions `0..len` of `source`, and gives the op's outputs, one slot of one lane each,
/// to every unit of the team.
///
/// A collective: every unit of the cube must call it, with the same `len` across a team. A team
/// with no row passes 0. `N` is a power of two. A sum keeps its accuracy bound while a unit folds
/// at most 512 vectors.
#[cube]
pub fn reduce_row<'a, T: Numeric, N: Size, S: Source<T, N> + 'a>(
    source: &'a S,
    len: usize,
    #[comptime] inline: &Inline,
) -> State {
    let table = comptime!(inline.table);
    let layout = comptime!(inline.layout);
    let width = N::value().comptime();
    let load = comptime!(inline.load_config(width));
    op::enter(comptime!(&inline.signature), dtype::U32, &constants(inline));

    let loader =
        SourceLoader::<'a, T, N, S> { source, _types: comptime!(std::marker::PhantomData) };
    let start = Offsets { operands: seq![0usize, 0usize] };
    let strides = Offsets { operands: seq![1usize, 1usize] };
    let row = Row::new(&start, &strides, len, member_of(UNIT_POS as usize, layout.team), load);
    let mut total = State::identity(table.combiner, width);
    set_width(width);
    let lane_positions = lanes::numbered::<Index, cubefold_tile::Width>();
    fold_row::<SourceLoader<'a, T, N, S>>(&mut total, &loader, &row, lane_positions);
    let merged = merge_team(&total.merge_lanes(table.combiner), table.combiner, layout);
    let outputs = op::finish(table, &merged, &op::extents(0usize, len, 1usize), len, false);
    op::keep_signs();
    outputs
}

/// As [`reduce_row()`], but one unit of the team hands the outputs to `sink`.
#[cube]
pub fn reduce_row_into<T: Numeric, N: Size, S: Source<T, N>, K: Sink>(
    source: &S,
    len: usize,
    sink: &mut K,
    #[comptime] inline: &Inline,
) {
    let results = reduce_row::<T, N, S>(source, len, inline);
    if member_of(UNIT_POS as usize, comptime!(inline.layout.team)) == 0 {
        sink.write(&results);
    }
}
