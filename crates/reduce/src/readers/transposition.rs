//! Transposing a tile in registers.

use cubecl::prelude::*;
use cubefold_tile::State;

/// Given rows of `vectors.len()` elements laid end to end, vector `k` of the result holds element
/// `k` of every row.
#[cube]
pub(crate) fn transpose(vectors: &Sequence<State>) -> Sequence<State> {
    let len = vectors.len().comptime();
    let width = vectors.index(0usize).width().comptime();
    let mut columns = Sequence::new();
    if comptime!(len % 2 == 1) {
        #[unroll]
        for k in 0..len {
            columns.push(State::pick(vectors, k, len, width));
        }
    } else {
        // Splitting even from odd elements is one two-source shuffle for each vector.
        let mut evens = Sequence::new();
        let mut odds = Sequence::new();
        #[unroll]
        for k in 0..comptime!(len / 2) {
            let pair = seq![
                vectors.index(comptime!(2 * k)).clone(),
                vectors.index(comptime!(2 * k + 1)).clone()
            ];
            evens.push(State::pick(&pair, 0usize, 2usize, width));
            odds.push(State::pick(&pair, 1usize, 2usize, width));
        }
        let evens = transpose(&evens);
        let odds = transpose(&odds);
        #[unroll]
        for k in 0..comptime!(len / 2) {
            columns.push(evens.index(k).clone());
            columns.push(odds.index(k).clone());
        }
    }
    columns
}

/// The inverse of [`transpose()`]: the rows whose element `k` is in vector `k`, laid end to end.
#[cube]
pub(crate) fn interleave(columns: &Sequence<State>) -> Sequence<State> {
    let len = columns.len().comptime();
    let width = columns.index(0usize).width().comptime();
    let mut vectors = Sequence::new();
    if comptime!(len % 2 == 1) {
        #[unroll]
        for vector in 0..len {
            vectors.push(State::shuffle(columns, comptime!(woven(vector, len, width))));
        }
    } else {
        let mut evens = Sequence::new();
        let mut odds = Sequence::new();
        #[unroll]
        for k in 0..comptime!(len / 2) {
            evens.push(columns.index(comptime!(2 * k)).clone());
            odds.push(columns.index(comptime!(2 * k + 1)).clone());
        }
        let (evens, odds) = (interleave(&evens), interleave(&odds));
        #[unroll]
        for vector in 0..len {
            let k = comptime!(vector / 2);
            let pair = seq![evens.index(k).clone(), odds.index(k).clone()];
            vectors.push(State::shuffle(&pair, comptime!(woven(vector % 2, 2, width))));
        }
    }
    vectors
}

/// The lanes that make `vector`, when `sources` vectors of `width` give one lane each in turn.
fn woven(vector: usize, sources: usize, width: usize) -> Vec<usize> {
    (vector * width..(vector + 1) * width).map(|at| at % sources * width + at / sources).collect()
}
