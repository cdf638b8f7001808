//! Host calls: borrowed memory of any layout, typed results, threads and allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::LazyLock;

use cubefold_kernels::Operand;
use cubefold_kernels::prelude::*;
use cubefold_testkit::case::hash;
use cubefold_testkit::lane::Lane;
use cubefold_testkit::rowwise::trial::{RowTrial, check_all};
use cubefold_testkit::trial::{Call, Trial};
use cubefold_testkit::trials::{self, Topic};
use ndarray::{Array0, Array1, Array2, Array3, ArrayD, ArrayView2, Axis, ShapeBuilder, array, s};
use region::Protection;

static LANE: LazyLock<Lane> = LazyLock::new(|| Lane::from_env().on_host(true));

fn noise(rows: usize, columns: usize) -> Array2<f32> {
    let number = |(row, column)| hash(row * columns + column, 1) as f32 / 2f32.powi(31) - 1.0;
    Array2::from_shape_fn((rows, columns), number)
}

#[test]
fn random_calls_with_reversed_axes_are_right() {
    for (topic, count) in [
        (Topic::Folds, 100),
        (Topic::Selections, 30),
        (Topic::Segments, 30),
        (Topic::Scans, 24),
        (Topic::Ordered, 24),
    ] {
        let reversed = |trial: &Trial| {
            let mut trial = trial.clone();
            let [_, _, input, output] = trial.seed.to_le_bytes();
            trial.layout.reversed = input;
            if let Call::Into(layout) | Call::Onto(layout) = &mut trial.call {
                layout.reversed = output;
            }
            if let Call::Stream(_) = trial.call {
                trial.call = Call::Run;
            }
            // A forced strategy was settled for the layout as it was drawn.
            Trial { strategy: Default::default(), ..trial }
        };
        trials::random(topic, &LANE.hardware, count, 14, |trial, _| {
            let trial = reversed(trial);
            trial.check(&LANE, &trial.plan(&LANE.hardware)?)
        })
        .unwrap();
    }
}

#[test]
fn large_reversed_inputs_are_right() {
    let calls = [("sum", 0), ("argmax", 1), ("var", 1), ("median", 1)];
    for ((op, axis), reversed) in calls.into_iter().flat_map(|it| [1, 2].map(|bits| (it, bits))) {
        let mut trial = Trial::dense(op, dtype::F32, &[301, 1003], &[axis]);
        trial.layout.reversed = reversed;
        trial.check(&LANE, &trial.plan(&LANE.hardware).unwrap()).unwrap();
    }
}

#[test]
fn the_result_type_chooses_the_shape_and_the_element_type() -> Result<(), Error> {
    let x = array![[1u8, 200], [3, 100]];
    let rows = reduce(Sum).axis(1);
    assert_eq!(rows.eval::<Vec<u64>>(&x)?, [201, 103]);
    assert_eq!(rows.eval::<Array1<f64>>(&x)?, array![201.0, 103.0]);
    assert_eq!(rows.eval::<Array2<u64>>(&x)?, array![[201], [103]]);
    assert_eq!(rows.eval::<ArrayD<u64>>(&x)?.shape(), [2, 1]);
    assert_eq!(reduce(Sum).eval::<Array0<u64>>(&x)?[()], 304);
    let (least, (most, at)): (u8, (u8, usize)) = reduce((Min, MaxWithIndex)).eval(x.t())?;
    assert_eq!((least, most, at), (1, 200, 2));
    assert_eq!(reduce(Dot).eval::<f64>((&x, &[0.5f64, 1.0]))?, 302.0);

    let unfit = |rank| Error::ResultShape { operand: Operand::Output(0), shape: vec![2], rank };
    assert_eq!(rows.eval::<u64>(&x), Err(unfit(0)));
    assert_eq!(rows.eval::<Array3<u64>>(&x), Err(unfit(3)));
    assert!(matches!(reduce(Mean).eval::<i32>(&x), Err(Error::OutputType { .. })));
    let long = vec![0u8; 300];
    assert!(matches!(reduce(ArgMax).eval::<u8>(&long), Err(Error::IndexTooNarrow { .. })));
    Ok(())
}

#[test]
fn empty_inputs_and_outputs_work() -> Result<(), Error> {
    assert_eq!(reduce(Sum).eval::<f32>(&[0f32; 0])?, 0.0);
    assert_eq!(reduce(Sum).axis(0).eval::<Vec<f32>>(&noise(0, 3))?, [0.0; 3]);
    assert_eq!(reduce(Sum).axis(1).eval::<Vec<f32>>(&noise(0, 3))?, [0.0; 0]);
    assert!(matches!(reduce(Max).eval::<f32>(&[0f32; 0]), Err(Error::EmptyAxis { .. })));
    Ok(())
}

#[test]
fn bool_and_fp8_slices_are_read_where_they_lie() -> Result<(), Error> {
    let flags = array![[true, false], [true, true]];
    assert_eq!(reduce(All).axis(1).eval::<Vec<bool>>(&flags)?, [false, true]);
    assert_eq!(reduce(Sum.of(Weighted)).eval::<f32>((&[2.0f32, f32::NAN], flags.row(0)))?, 2.0);
    assert!(matches!(reduce(Sum).eval::<bool>(&flags), Err(Error::OutputType { .. })));
    // No other byte reaches a `bool`, even from bytes that only claim to be one.
    let raw = HostView::from_bytes(dtype::BOOL, &[0, 9, 0], [3])?;
    let best: Vec<bool> = reduce(TopK::largest(2).values()).eval(raw)?;
    assert_eq!(bytemuck::cast_slice::<bool, u8>(&best), [1, 0]);
    assert_eq!(reduce(Sum).eval::<f32>(&[cubefold_kernels::e4m3::from_f32(448.0); 3])?, 1344.0);
    Ok(())
}

#[test]
fn a_list_is_any_slice_or_vector_of_tensors() -> Result<(), Error> {
    let (vectors, each) = (vec![vec![1.0f32, 2.0], vec![], vec![4.0]], reduce(Sum).each());
    assert_eq!(each.eval::<Vec<f32>>(&vectors)?, [3.0, 0.0, 4.0]);
    assert_eq!(reduce(Sum).together().eval::<i64>(&Vec::<Vec<i32>>::new())?, 0);
    let arrays = [noise(2, 0).into_dyn(), array![1.0, 5.0].into_dyn()];
    assert_eq!(each.eval::<Array1<f32>>(&arrays[..])?, array![0.0, 6.0]);
    let mut sums = [0.0f32; 4];
    let backwards = HostViewMut::from(&mut sums).slice_by(0, .., -2)?;
    each.eval_into(vec![&vectors[0][..], &vectors[2][..]], backwards)?;
    assert_eq!(sums, [0.0, 4.0, 0.0, 3.0]);
    Ok(())
}

#[test]
fn bad_views_and_outputs_are_refused_with_nothing_written() -> Result<(), Error> {
    let data = [1.0f32; 6];
    assert!(matches!(HostView::new(&data, [2, 2]), Err(Error::DataLength { .. })));
    for (offset, stride) in [(1, 1), (4, -1), (0, isize::MIN), (5, isize::MAX)] {
        let view = HostView::from(&data).with_strides(offset, [6], [stride]);
        assert!(matches!(view, Err(Error::OutOfBounds { .. })), "{offset} {stride}");
    }
    let bytes: &[u8] = bytemuck::cast_slice(&data);
    let mut writable = data;
    let shifted = &mut bytemuck::cast_slice_mut(&mut writable)[1..5];
    let shifted = HostViewMut::from_bytes(dtype::F32, shifted, [1]);
    assert!(matches!(shifted, Err(Error::Misaligned { .. })));
    let ragged = HostView::from_bytes(dtype::F32, &bytes[..5], [1]);
    assert!(matches!(ragged, Err(Error::DataLength { .. })));
    let x = noise(2, 3);
    let into_gaps = HostView::from(x.column(0)).with_strides(0, [4], [1]);
    assert!(matches!(into_gaps, Err(Error::OutOfBounds { .. })));

    let (rows, mut out) = (reduce(Sum).axis(1), [7.0f32; 3]);
    assert!(matches!(rows.eval_into(&x, &mut out), Err(Error::OutputShape { .. })));
    let folded = HostViewMut::from(&mut out).with_strides(0, [2], [0])?;
    assert!(matches!(rows.eval_into(&x, folded), Err(Error::SelfOverlap { .. })));
    assert_eq!(out, [7.0; 3]);

    let on_device = Segments::from_host(&LANE.client, &[0, 6])?;
    let foreign = reduce(Sum).segments(&on_device).eval::<f32>(&data);
    assert_eq!(foreign, Err(Error::ForeignTensor { operand: Operand::Offsets }));
    Ok(())
}

/// Each row ends where a guard page starts, so a load or a store past any row ends the process.
#[test]
fn the_gaps_of_a_view_are_never_touched() -> Result<(), Error> {
    let (page, rows) = (region::page::size(), 70);
    let mut pages = region::alloc(2 * page * rows, Protection::NONE).unwrap();
    let start = pages.as_mut_ptr::<u8>();
    for row in 0..rows {
        // SAFETY: the page lies in the allocation.
        unsafe { region::protect(start.add(2 * page * row), page, Protection::READ_WRITE) }
            .unwrap();
    }
    for columns in [3, 37] {
        let shape = (rows, columns).strides((2 * page / 4, 1));
        // SAFETY: each row lies at the end of a writable page, and only this view uses them.
        let mut x = unsafe {
            ndarray::ArrayViewMut2::from_shape_ptr(
                shape,
                start.add(page).cast::<f32>().sub(columns),
            )
        };
        let dense = noise(rows, columns).mapv(|it| (it * 100.0).round());
        reduce(Max).axes([]).eval_into(&dense, &mut x)?;
        assert_eq!(x, dense);
        let segments = Segments::new(&[0, 1, 3])?;
        for axis in [0, 1] {
            let all = |x: ArrayView2<f32>| {
                Ok::<_, Error>([
                    reduce(Sum).axis(axis).eval::<Vec<f32>>(x)?,
                    reduce(Sum).axis(axis).segments(&segments).eval(x)?,
                    reduce(TopK::largest(2).values()).axis(axis).eval(x)?,
                ])
            };
            assert_eq!(all(x.view())?, all(dense.view())?);
        }
    }
    Ok(())
}

#[test]
fn bytes_are_read_at_any_address() -> Result<(), Error> {
    let x = noise(301, 1003);
    let all = reduce((Sum, ArgMax));
    let expected: (f32, u32) = all.eval(&x)?;
    for skipped in 0..4 {
        let bytes = [&[0; 3][..skipped], bytemuck::cast_slice(x.as_slice().unwrap())].concat();
        let shifted = HostView::from_bytes(dtype::F32, &bytes[skipped..], x.shape())?;
        assert_eq!(all.eval::<(f32, u32)>(shifted)?, expected);
    }
    Ok(())
}

#[test]
fn views_that_interleave_can_be_read_and_written_in_one_call() -> Result<(), Error> {
    let mut table = array![[1.0f32, 2.0, 0.0], [3.0, 4.0, 0.0]];
    let (x, totals) = table.multi_slice_mut((s![.., ..2], s![..;-1, 2]));
    reduce(Sum).axis(1).eval_into(&x, totals)?;
    assert_eq!(table, array![[1.0, 2.0, 7.0], [3.0, 4.0, 3.0]]);
    Ok(())
}

#[test]
fn a_repeated_call_follows_its_op_and_its_data() -> Result<(), Error> {
    let x = [4.0f32, 1.0, 3.0, 2.0];
    for round in 0..24 {
        let (k, scale) = (round % 4 + 1, (round % 11) as f32);
        assert_eq!(reduce(Kth(k)).eval::<(f32, u32)>(&x)?.0, k as f32);
        assert_eq!(reduce(Sum.of(Scale(scale.into()))).eval::<f32>(&x)?, 10.0 * scale);
        let segments = Segments::new(&[0, k, 4])?;
        let first = reduce(Sum).segments(&segments).eval::<Vec<f32>>(&x)?[0];
        assert_eq!(first, x[..k].iter().sum::<f32>());
    }
    assert_eq!(reduce(Sum.of(map!(|x| x * 2.0))).eval::<f32>(&x)?, 20.0);
    assert_eq!(reduce(Sum.of(map!(|x| x * 3.0))).eval::<f32>(&x)?, 30.0);
    Ok(())
}

#[test]
fn the_bits_are_the_clients_in_any_pool() -> Result<(), Error> {
    let (x, client) = (noise(1031, 1025), &LANE.client);
    let on_device = upload_array(client, x.view())?;
    for reduction in [reduce(Sum), reduce(Sum).axis(0), reduce(Sum).axis(1)] {
        let expected = download::<f32>(client, &reduction.run(client, &on_device)?)?;
        let check = || assert_eq!(reduction.eval::<Vec<f32>>(&x).unwrap(), expected);
        check();
        for threads in [1, 5] {
            let pool = rayon_core::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            // More calls than threads, so that none is free to help.
            pool.scope(|scope| (0..4 * threads).for_each(|_| scope.spawn(|_| check())));
        }
    }
    Ok(())
}

#[test]
fn host_segments_serve_a_client_too() -> Result<(), Error> {
    let (client, segments) = (&LANE.client, Segments::new(&[0, 2, 3])?);
    let sums =
        reduce(Sum).segments(&segments).run(client, &upload(client, &[1.0f32, 2.0, 4.0], [3])?)?;
    assert_eq!(download::<f32>(client, &sums)?, [3.0, 4.0]);
    Ok(())
}

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it hands every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn bytes_allocated_by(work: impl FnOnce()) -> usize {
    let before = ALLOCATED.get();
    work();
    ALLOCATED.get() - before
}

#[test]
fn a_large_call_allocates_only_its_outputs_and_scratch() {
    let mut x = noise(2048, 2048);
    x.invert_axis(Axis(0));
    for axis in [0, 1] {
        let call = || drop(reduce(Sum).axis(axis).eval::<Vec<f32>>(&x).unwrap());
        call();
        let bytes = bytes_allocated_by(call);
        assert!((4 * 2048..4 * x.len() / 50).contains(&bytes), "{bytes} bytes along axis {axis}");
    }
}

/// Building a kernel allocates megabytes, and all else in a thread's first call a quarter of one.
const COMPILING_BYTES: usize = 1 << 20;

/// The bytes that the first call of `work` allocates, where it can hand nothing to other threads.
fn first_call_bytes(work: impl FnOnce() + Send) -> usize {
    let pool = rayon_core::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    pool.install(|| bytes_allocated_by(work))
}

#[test]
fn a_call_that_was_warmed_up_compiles_nothing() {
    let x = noise(1024, 1024);
    let cubes = reduce(Sum.of(map!(|x| x * x * x)));
    cubes.warm_up(&[dtype::F32], [x.shape()]).unwrap();
    let warm = first_call_bytes(|| drop(cubes.eval::<Vec<f32>>(&x).unwrap()));
    let cold = first_call_bytes(|| drop(cubes.clone().axis(0).eval::<Vec<f32>>(&x).unwrap()));
    assert!(warm < COMPILING_BYTES && cold > COMPILING_BYTES, "{warm} and {cold} bytes");
}

/// Those are for rows and for columns, with one reduced axis and with several.
#[test]
fn small_inputs_of_any_rank_share_four_kernels() {
    let cubes = reduce(Sum.of(map!(|x| x * x * x)));
    let calls: [(&[usize], &[isize]); 12] = [
        (&[7], &[0]),
        (&[1000], &[0]),
        (&[8, 128], &[0]),
        (&[8, 128], &[1]),
        (&[100, 3], &[0]),
        (&[100, 3], &[1]),
        (&[5, 6, 7], &[1]),
        (&[5, 6, 7], &[0, 2]),
        (&[4, 5, 6, 7], &[1, 3]),
        (&[4, 5, 6, 7], &[0, 2]),
        (&[2, 3, 4, 5, 6], &[1, 3]),
        (&[2, 3, 4, 5, 6], &[0, 2, 4]),
    ];
    let compiles = |&(shape, axes): &(&[usize], &[isize])| {
        let (x, along) = (ArrayD::<f32>::ones(shape), cubes.clone().axes(axes.iter().copied()));
        first_call_bytes(|| drop(along.eval::<Vec<f32>>(&x).unwrap())) > COMPILING_BYTES
    };
    assert_eq!(calls.into_iter().filter(compiles).count(), 4);
}

#[test]
fn row_ops_with_reversed_axes_are_right() {
    let count = std::env::var("CUBEFOLD_ROW_TRIALS").map_or(15, |count| count.parse().unwrap());
    let trials =
        (500..500 + count).map(|seed| RowTrial::random(seed, &LANE.hardware, 40_000, true));
    check_all(trials, &LANE.hardware, |request, input| request.results(&LANE, input, None))
        .unwrap();
}

/// Outputs this large are written past the cache, from wherever each row is aligned.
#[test]
fn large_row_ops_are_right_at_any_alignment() {
    let shapes = [("softmax", &[320, 10_001][..], 1), ("rms_norm", &[5, 700_003], 0)];
    let trials =
        shapes.map(|(op, shape, axis)| RowTrial::dense(op, dtype::F32, shape, axis, false));
    check_all(trials, &LANE.hardware, |request, input| request.results(&LANE, input, None))
        .unwrap();
}

#[test]
fn a_row_op_overwrites_a_view_and_leaves_its_gaps() -> Result<(), Error> {
    let (mut x, weight) = (noise(9, 70), noise(1, 35));
    let (before, op) = (x.clone(), rms_norm(1e-5).weight(&weight));
    let expected: Array2<f32> = op.eval(x.slice(s![.., ..;-2]))?;
    op.eval_in_place(x.slice_mut(s![.., ..;-2]))?;
    assert_eq!(x.slice(s![.., ..;-2]), expected);
    assert_eq!(x.slice(s![.., ..;2]), before.slice(s![.., ..;2]));
    Ok(())
}

#[test]
fn a_scan_overwrites_its_input_and_nothing_between() {
    let mut x = Array2::from_elem((100_000, 4), 1i32);
    scan(Sum).axis(0).eval_in_place(x.slice_mut(s![.., 1..])).unwrap();
    let expected = |(row, column)| if column == 0 { 1 } else { row as i32 + 1 };
    assert!(x == Array2::from_shape_fn(x.dim(), expected));
}
