//! What a scan should return: at each place, the reference fold of a prefix.

use anyhow::{Context, Result, ensure};
use cubecl::ir::ElemType;
use cubefold_kernels::dtype::F64;
use cubefold_reduce::plan::View;

use crate::case::hash;
use crate::matrix_product;
use crate::number::Number;
use crate::ops::{Request, gives_index};
use crate::reference::{self, Expected};
use crate::tensor::HostTensor;

/// About the most elements that are folded to check one call. Past it, prefixes are sampled.
const EFFORT: usize = 1 << 21;

/// Checks the `outputs` of the scan `request`.
pub fn check(request: &Request, input: &HostTensor, outputs: &[HostTensor]) -> Result<()> {
    let (shape, dtype) = (&input.view.shape, input.view.dtype);
    let scanned = request.reduced(shape.len());
    let axis = scanned.iter().position(|&it| it).context("a scan has an axis")?;
    let (len, elements) = (shape[axis], shape.iter().product::<usize>());
    for (at, output) in outputs.iter().enumerate() {
        ensure!(&output.view.shape == shape, "output {at} has shape {:?}", output.view.shape);
    }
    let gate = request.second.as_ref();
    ensure!(gate.is_none_or(|gate| &gate.view.shape == shape), "a gate has the input's shape");

    let tensors: Vec<_> = [input].into_iter().chain(gate).chain(outputs).collect();
    let cells = tensors.iter().map(|tensor| reference::partition(&tensor.view, &scanned).0);
    let starts: Vec<Vec<_>> = cells.map(|cells| cells.offsets().collect()).collect();
    let offsets = request.offsets.iter().flatten().map(|&offset| offset as usize);
    let bounds: Vec<_> = [0].into_iter().chain(offsets).chain([len]).collect();
    let samples = (EFFORT / elements.max(1)).max(2);

    let cells = (0..if len == 0 { 0 } else { starts[0].len() }).flat_map(|cell| {
        bounds.windows(2).filter(|ends| ends[0] < ends[1]).map(move |ends| (cell, ends[0]..ends[1]))
    });
    for (cell, segment) in cells {
        let position = |step: usize| match request.args.reverse {
            true => segment.end - 1 - step,
            false => segment.start + step,
        };
        let get = |tensor: usize, step: usize| {
            let along = position(step).wrapping_mul(tensors[tensor].view.strides[axis]);
            tensors[tensor].get(starts[tensor][cell].wrapping_add(along))
        };
        let line = |tensor| (0..segment.len()).map(|step| get(tensor, step)).collect::<Vec<_>>();
        let (elements, gates) = (line(0), gate.map(|_| line(1)).unwrap_or_default());
        let every = running(&request.name, dtype, &elements, &gates);

        let steps: Vec<_> = match segment.len() {
            len if len <= samples || every.is_some() => (0..len).collect(),
            len => (1..samples)
                .map(|at| hash(at, cell as u32) as usize % len)
                .chain([len - 1])
                .collect(),
        };
        for step in steps {
            let count = step + usize::from(!request.args.exclusive);
            let mut wanted = match &every {
                Some(every) => vec![every[count]],
                None => reference::segment(request, dtype, &elements, 0..count),
            };
            if gives_index(&request.name) {
                let at = &mut wanted.last_mut().context("an op has an output")?.value;
                *at =
                    Number::Int(if count == 0 { len } else { position(at.int() as usize) } as i128);
            }
            ensure!(wanted.len() == outputs.len(), "got {} outputs", outputs.len());
            for (at, want) in wanted.into_iter().enumerate() {
                let got = get(tensors.len() - outputs.len() + at, step);
                ensure!(
                    want.admits(got, outputs[at].view.dtype),
                    "output {at}[{cell}][{}] is {got:?}, expected {want:?}",
                    position(step)
                );
            }
        }
    }
    Ok(())
}

/// The results for no elements and for each prefix, if the op is one that takes a single walk.
fn running(
    name: &str,
    dtype: ElemType,
    elements: &[Number],
    gates: &[Number],
) -> Option<Vec<Expected>> {
    match name {
        "matrix_product" => {
            let prefixes = matrix_product::prefixes(elements.iter().map(|it| it.int()));
            Some(
                prefixes.map(|it| Expected { value: Number::Int(it.into()), error: 0.0 }).collect(),
            )
        }
        "recurrence" => {
            // The bound of a sum, as a share of the same recurrence on magnitudes.
            let accuracy = if dtype == F64 { 1e-14 } else { 2e-6 };
            let steps = elements.iter().zip(gates).scan((0.0, 0.0), |(h, size), (x, gate)| {
                *h = gate.float() * *h + x.float();
                *size = gate.float().abs() * *size + x.float().abs();
                Some((*h, *size))
            });
            let near = |(h, size): (f64, f64)| Expected {
                value: Number::Float(h),
                error: accuracy * size,
            };
            Some([(0.0, 0.0)].into_iter().chain(steps).map(near).collect())
        }
        _ => None,
    }
}

/// The `outputs` of the batches of a stream, `count` for each, joined along `axis`.
pub fn joined(outputs: &[HostTensor], count: usize, axis: usize) -> Vec<HostTensor> {
    let join = |first: usize| {
        let pieces = || outputs[first..].iter().step_by(count);
        let mut shape = outputs[first].view.shape.clone();
        shape[axis] = pieces().map(|piece| piece.view.shape[axis]).sum();
        let view = View::dense(outputs[first].view.dtype, &shape);
        let (mut whole, mut start) = (HostTensor::from_fn(view, |_| Number::Int(0)), 0);
        for piece in pieces() {
            let (shape, offset) = (piece.view.shape.clone(), start * whole.view.strides[axis]);
            let place = View { shape, offset, ..whole.view.clone() };
            place.offsets().zip(piece.elements()).for_each(|(at, value)| whole.set(at, value));
            start += piece.view.shape[axis];
        }
        whole
    };
    (0..count).map(join).collect()
}
