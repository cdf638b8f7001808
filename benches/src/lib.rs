//! What the criterion benchmarks and the comparison with peers share.

mod allocator;
mod chart;
pub mod clock;
pub mod compare;
#[cfg(feature = "cubek")]
mod cubek;
pub mod floor;
mod list;
pub mod peer;
pub mod protocol;
pub mod report;
mod roster;
mod sweep;
pub mod tune;
pub mod workload;

#[cfg(feature = "cubek")]
pub use cubek::serve as serve_cubek;

#[cfg(not(feature = "cubek"))]
pub fn serve_cubek(_: &cubecl::client::Client, _: &std::path::Path) -> anyhow::Result<()> {
    anyhow::bail!("this build lacks the `cubek` feature")
}
