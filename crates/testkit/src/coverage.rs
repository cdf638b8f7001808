//! Which paths of the engine a set of plans took.

use std::collections::BTreeSet;

use cubefold_kernels::{Hardware, Plan};
use cubefold_reduce::config::FoldConfig;

/// The names of the paths that were taken.
#[derive(Debug, Default)]
pub struct Coverage(BTreeSet<String>);

/// A variant's name, without its fields.
fn variant(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
}

impl Coverage {
    pub fn record(&mut self, plan: &Plan) {
        for pass in &plan.passes {
            let Some(fold) = pass.routine.downcast::<FoldConfig>() else { continue };
            let (load, how) = (fold.load, fold.accumulation);
            self.0.extend([
                format!("regime {}", variant(load.regime)),
                format!("bounds {}", variant(load.bounds)),
                format!("drain {}", variant(how.layout().plane_drain())),
                format!("drain {}", variant(how.final_drain())),
                format!("plan {}", variant(how.layout().plan)),
                format!("write {}", variant(how.mode())),
                format!("old value {}", variant(how.cell_read())),
                format!("reads {}", if fold.load.table.lifts { "elements" } else { "states" }),
            ]);
        }
    }

    /// The paths that `hardware` has and that were not taken.
    pub fn missing(&self, hardware: &Hardware) -> Vec<&'static str> {
        let mut wanted = vec![
            "regime Rows",
            "regime Columns",
            "regime PeeledRows",
            "regime PackedRows",
            "regime JoinedRows",
            "bounds Unchecked",
            "bounds Mask",
            "bounds Branch",
            "drain EachUnit",
            "plan Direct",
            "write Replace",
            "write Accumulate",
            "write Exclusive",
            "old value Never",
            "old value AtSeed",
            "reads elements",
            "reads states",
        ];
        if !hardware.is_cpu() && hardware.max_shared_bytes > 0 {
            wanted.extend([
                "drain OneOfRepeats",
                "plan SpillAll",
                "plan OneSlot",
                "old value AtCommit",
            ]);
        }
        if hardware.planes.size > 1 {
            wanted.push("drain Group");
        }
        if hardware.planes.exact {
            wanted.push("drain Plane");
        }
        wanted.retain(|path| !self.0.contains(*path));
        wanted
    }
}
