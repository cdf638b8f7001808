//! Views that copy nothing, against `ndarray`'s own.

use cubefold_kernels::Operand;
use cubefold_testkit::case::hash;
use ndarray::{ArrayViewD, Axis, Order, Slice};

use crate::prelude::*;
use crate::{client, floats, values};

/// One of the views, with its arguments.
#[derive(Debug)]
enum Step {
    Transpose(usize, usize),
    Permute(Vec<usize>),
    Slice(usize, usize, usize, isize),
    Reshape(Vec<usize>),
    Broadcast(Vec<usize>),
}

impl Step {
    fn random(shape: &[usize], backwards: bool, roll: &mut impl FnMut(usize) -> usize) -> Self {
        let (rank, axis) = (shape.len(), roll(shape.len()));
        match roll(6) {
            0 => Self::Transpose(axis, roll(rank)),
            1 => Self::Permute((0..rank).map(|at| (at + axis) % rank).collect()),
            2 => {
                let (start, cut) = (roll(2).min(shape[axis]), roll(2));
                let step = [1, 2, 3, -1, -2][roll(if backwards { 5 } else { 3 })];
                Self::Slice(axis, start, shape[axis].saturating_sub(cut).max(start), step)
            }
            3 => {
                let repeated = shape.iter().map(|&len| if len == 1 { 1 + roll(3) } else { len });
                Self::Broadcast(
                    [2][..usize::from(axis == 0)].iter().copied().chain(repeated).collect(),
                )
            }
            _ => {
                let (mut left, mut lens) = (shape.iter().product::<usize>(), Vec::new());
                for _ in 0..roll(5) {
                    lens.push(Some(1 + roll(6)).filter(|&len| left % len == 0).unwrap_or(1));
                    left /= lens[lens.len() - 1];
                }
                lens.insert(roll(lens.len() + 1), left);
                Self::Reshape(lens)
            }
        }
    }

    fn ours<T: Strided>(&self, x: T, rank: usize) -> Result<T::View, Error> {
        match self {
            &Self::Transpose(a, b) => x.transpose(a as isize, b as isize - rank as isize),
            Self::Permute(axes) => x.permute(Vec::from_iter(axes.iter().map(|&it| it as isize))),
            &Self::Slice(axis, start, end, step) => x.slice_by(axis as isize, start..end, step),
            Self::Reshape(shape) => x.reshape(shape),
            Self::Broadcast(shape) => x.broadcast(shape),
        }
    }

    /// `None` where it would copy.
    fn theirs<'a>(&self, mut x: ArrayViewD<'a, f32>) -> Option<ArrayViewD<'a, f32>> {
        // These borrow the view and not its elements, so the view is kept for good.
        let kept = |x| -> &'a ArrayViewD<'a, f32> { Box::leak(Box::new(x)) };
        match self {
            &Self::Transpose(a, b) => x.swap_axes(a, b),
            Self::Permute(axes) => x = x.permuted_axes(&axes[..]),
            &Self::Slice(axis, start, end, step) => {
                x.slice_axis_inplace(Axis(axis), Slice::from(start..end).step_by(step))
            }
            Self::Reshape(shape) => {
                let reshaped = kept(x).to_shape((&shape[..], Order::RowMajor)).unwrap();
                let reshaped = &*Box::leak(Box::new(reshaped));
                return reshaped.is_view().then(|| reshaped.view());
            }
            Self::Broadcast(shape) => x = kept(x).broadcast(&shape[..]).unwrap(),
        }
        Some(x)
    }
}

/// Hands `check` the views of `first` after each of many seeded chains of steps, beside `ndarray`'s.
fn walk<T: Clone>(first: &T, data: &[f32], backwards: bool, check: impl Fn(&T, &ArrayViewD<f32>))
where
    for<'a> &'a T: Strided<View = T>,
{
    let (mut rolls, mut refused) = (0.., 0);
    let mut roll = |end: usize| hash(rolls.next().unwrap(), 5) as usize % end;
    for _ in 0..300 {
        let mut ours = first.clone();
        let mut theirs = ArrayViewD::from_shape(&[4, 6, 1, 5][..], data).unwrap();
        for _ in 0..6 {
            let step = Step::random(theirs.shape(), backwards, &mut roll);
            match (step.ours(&ours, theirs.ndim()), step.theirs(theirs.clone())) {
                (Ok(next), Some(view)) => (ours, theirs) = (next, view),
                (Err(Error::NeedsCopy { .. }), None) => refused += 1,
                (ours, view) => panic!("{step:?} of {theirs:?}: {:?} for {view:?}", ours.err()),
            }
        }
        check(&ours, &theirs);
    }
    assert!(refused > 50, "only {refused} reshapes needed a copy");
}

fn numbered() -> Vec<f32> {
    (0..120u8).map(f32::from).collect()
}

#[test]
fn chains_of_views_of_a_tensor_have_ndarrays_elements() {
    let data = numbered();
    walk(&floats(&data, &[4, 6, 1, 5]), &data, false, |ours, theirs| {
        assert_eq!(download_array::<f32>(client(), ours).unwrap(), *theirs);
    });
}

#[test]
#[cfg(feature = "cpu")]
fn chains_of_host_views_have_ndarrays_elements() {
    if client().name() == "cpu" {
        let data = numbered();
        walk(&HostView::new(&data, [4, 6, 1, 5]).unwrap(), &data, true, |ours, theirs| {
            assert_eq!(ours.shape(), theirs.shape());
            // An index gives away the order, and a list shares its kernels among all layouts.
            if let Some(largest) = theirs.iter().copied().reduce(f32::max) {
                let at = theirs.iter().position(|&it| it == largest).unwrap();
                let got = reduce((MaxWithIndex, Sum)).together().eval(ours).unwrap();
                assert_eq!(((largest, at), theirs.sum()), got);
            }
        });
    }
}

#[test]
fn a_view_takes_results_in_place() {
    let (x, all) = (floats(&[1.0, 2.0, 3.0, 4.0], &[4]), floats(&[0.0; 6], &[2, 3]));
    let (columns, last) = (x.reshape([2, 2]).unwrap().transpose(0, 1), all.slice(-1, 2..=2));
    reduce(Sum).axis(1).run_into(client(), &columns.unwrap(), &last.unwrap()).unwrap();
    assert_eq!(values(&all), [0.0, 0.0, 4.0, 0.0, 0.0, 6.0]);
}

#[test]
#[expect(clippy::reversed_empty_ranges, reason = "it is refused")]
fn bad_views_are_refused() {
    let (x, max) = (floats(&[0.0; 6], &[2, 3]), usize::MAX);
    let outside = |start, end| Error::SliceOutOfRange { start, end, len: 3 };
    let unequal = |shape: &[usize]| Error::DataLength { shape: shape.into(), len: 6 };
    let operand = Operand::Input(0);
    let unfit =
        |others: &[usize]| Error::Broadcast { operand, shape: vec![2, 3], others: others.into() };
    let wild = TensorHandle::new(x.handle.clone(), [2, 3], [3, 2], x.dtype);
    for (refused, error) in [
        (x.transpose(0, 2), Error::AxisOutOfRange { axis: 2, rank: 2 }),
        (x.slice(isize::MIN, ..), Error::AxisOutOfRange { axis: isize::MIN, rank: 2 }),
        (x.permute([0]), Error::AxisCount { rank: 2, got: 1 }),
        (x.permute([1, -1]), Error::DuplicateAxis { axis: 1 }),
        (x.slice(1, ..4), outside(0, 4)),
        (x.slice(1, 2..1), outside(2, 1)),
        (x.slice(1, ..=max), outside(0, max as u128 + 1)),
        (x.slice_by(1, .., 0), Error::Unsupported { op: "slice_by", what: "take a step of 0" }),
        (
            x.slice_by(1, .., -1),
            Error::Unsupported { op: "slice_by", what: "step back on a device" },
        ),
        (x.reshape([7]), unequal(&[7])),
        (x.reshape([max / 2 + 4, 2]), unequal(&[max / 2 + 4, 2])),
        (x.broadcast([4, 3]), unfit(&[4, 3])),
        (x.broadcast([3]), unfit(&[3])),
        (wild.slice(1, ..1), Error::OutOfBounds { operand, needed: 8, available: 6 }),
    ] {
        assert_eq!(refused.unwrap_err(), error);
    }
    assert_eq!(values(&x.slice_by(1, 1.., isize::MAX).unwrap()).len(), 2);
}
