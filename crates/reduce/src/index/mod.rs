//! Index arithmetic. It is `#[cube]` code that also runs on the host, where tests simulate it.

mod declare;
mod offsets;
mod space;

pub use {declare::*, offsets::*, space::*};
