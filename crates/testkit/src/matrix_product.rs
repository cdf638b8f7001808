//! An exact op that is not commutative, in which every element shows wherever it lies.

use cubefold_kernels::op::prelude::*;

/// The product of the matrices `[[x, 1], [1, 0]]` of integers that wrap at 32 bits, as its first
/// entry plus three times its second.
#[derive(Clone, Copy, Debug)]
pub struct MatrixProduct;

#[state]
pub struct Matrix {
    a: Lanes,
    b: Lanes,
    c: Lanes,
    d: Lanes,
}

impl Op for MatrixProduct {
    type Outputs = One;

    fn signature(&self, _: &Types) -> Result<Signature> {
        let output = Output::Wrapping(dtype::U32);
        Ok(Signature::new("matrix_product", dtype::U32, output).non_commutative())
    }
}

#[op]
impl TypedFold for MatrixProduct {
    type State = Matrix;
    type Results = Lanes;

    fn identity() -> Matrix {
        Matrix { a: 1.0, b: 0.0, c: 0.0, d: 1.0 }
    }

    fn lift(item: &Item) -> Matrix {
        Matrix { a: item.value(), b: 1.0, c: 1.0, d: 0.0 }
    }

    fn combine(x: &Matrix, y: &Matrix) -> Matrix {
        Matrix {
            a: x.a * y.a + x.b * y.c,
            b: x.a * y.b + x.b * y.d,
            c: x.c * y.a + x.d * y.c,
            d: x.c * y.b + x.d * y.d,
        }
    }

    fn finish(state: &Matrix, _count: Indices) -> Lanes {
        state.a + state.b * 3.0
    }
}

/// The result for no elements, and then for each prefix of `elements`.
pub fn prefixes(elements: impl Iterator<Item = i128>) -> impl Iterator<Item = u32> {
    let rows = elements.scan((1u32, 0u32), |row, x| {
        *row = (row.0.wrapping_mul(x as u32).wrapping_add(row.1), row.0);
        Some(row.0.wrapping_add(row.1.wrapping_mul(3)))
    });
    [1].into_iter().chain(rows)
}
