//! Reading bytes on a device whose buffers hold only words. The first byte is the least significant.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, MaskedView, int, lanes};

use super::Stored;

const WORD_BYTES: usize = 4;

/// The bytes of `view`, one in each lane. Those outside its window hold anything.
///
/// If it is `aligned`, adjacent lanes start at a multiple of their number.
#[cube]
pub(super) fn read<N: Size>(
    words: &[Stored],
    view: &MaskedView,
    #[comptime] aligned: bool,
    #[comptime] bounds: Bounds,
) -> Vector<Stored, N> {
    let width = N::value().comptime();
    let checked = comptime!(bounds != Bounds::Unchecked);
    let mut shifted = Sequence::<u32>::new();
    let stride = int::as_constant::<usize>(view.stride).comptime();
    if comptime!(aligned && stride == Some(1) && width <= WORD_BYTES) {
        let window = view.window;
        let first = if checked {
            select(window.first < window.end, view.offset, 0usize)
        } else {
            view.offset
        };
        let bytes = from_byte(words, first);
        #[unroll]
        for lane in 0..width {
            shifted.push(bytes >> comptime!(8 * lane as u32));
        }
    } else {
        #[unroll]
        for lane in 0..width {
            let at = view.element(lane);
            // No buffer is empty, so a lane that is out of range can read its start.
            let at = if checked { select(view.window.has(lane), at, 0usize) } else { at };
            shifted.push(from_byte(words, at));
        }
    }
    Vector::cast_from(lanes::from_scalars::<u32, N>(shifted) & Vector::new(0xffu32))
}

/// The word that holds byte `at`, shifted down to start with it.
#[cube]
fn from_byte(words: &[Stored], at: usize) -> u32 {
    let place = int::cast::<usize, u32>(int::rem::<usize>(at, WORD_BYTES));
    u32::cast_from(words[int::div::<usize>(at, WORD_BYTES)]) >> (8 * place)
}
