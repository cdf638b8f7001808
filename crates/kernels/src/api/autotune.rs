//! Choosing among the planner's candidates by timing them, with CubeCL's tuner.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cubecl::client::Client;
use cubecl::tune::{LocalTuner, Tunable, TunableSet};
use cubefold_reduce::config::FoldConfig;
use cubefold_reduce::plan::{Plan, Strategy};
use cubefold_reduce::{Error, Result};

use crate::api::call::{Call, Options};
use crate::exec::launch::{Buffers, execute};

static TUNER: LocalTuner<String, String> = LocalTuner::new("cubefold");

/// One call, planned under each candidate that it accepts.
struct Contest {
    key: String,
    client: Client,
    plans: HashMap<String, (Plan, Buffers)>,
}

impl Contest {
    fn run(&self, name: &str) -> Result<(), &'static str> {
        let (plan, buffers) = self.plans.get(name).ok_or("refused, or the same as another")?;
        // SAFETY: `prepare` made both, for this client.
        unsafe { execute(&self.client, plan, buffers.clone()) };
        Ok(())
    }
}

/// The op, the size of its state, and the class of the shape: lengths to within a factor of four.
fn key(call: &Call, plan: &Plan) -> String {
    let class = |len: usize| len.max(1).ilog(4);
    let (input, signature) = (call.inputs[0], &plan.signature);
    let first = plan
        .passes
        .first()
        .and_then(|pass| Some((pass.routine.downcast::<FoldConfig>()?, &pass.space)));
    format!(
        "{} of {}, state {}, elements 4^{}, results 4^{}, {:?}",
        signature.full_name(),
        input.dtype,
        signature.state_bytes(),
        class(input.shape().iter().fold(1, |all, &len| len.saturating_mul(all))),
        class(plan.outputs[0].buffer_len),
        first.map(|(fold, space)| (
            fold.load.regime.reader(),
            fold.segment_pass,
            class(space.span.len)
        )),
    )
}

/// The fastest strategy for calls like `call`.
pub(crate) fn fastest(call: Call) -> Result<Strategy> {
    let prepare = |strategy| {
        Call { options: &Options { strategy, ..call.options.clone() }, ..call }.prepare()
    };
    let (plan, _) = prepare(Strategy::default())?;
    if call.options.batch_invariant {
        return Err(Error::Unsupported {
            op: plan.signature.name,
            what: "be both tuned and batch-invariant",
        });
    }
    let (client, key) = (call.client, key(&call, &plan));
    let device = format!("{}-{}", client.name(), client.properties().identity.name)
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let set = TUNER.init(&device, || {
        let set = TunableSet::<String, Arc<Contest>, (), String>::new_cloning_inputs(
            |contest: &Arc<Contest>| contest.key.clone(),
        );
        Strategy::candidates().into_iter().fold(set, |set, (name, _)| {
            set.with(Tunable::identified(name.clone(), move |contest: Arc<Contest>| {
                contest.run(&name)
            }))
        })
    });
    if TUNER.fastest_identity(&device, &set, &key).is_none() {
        let mut seen = HashSet::new();
        let planned = Strategy::candidates()
            .into_iter()
            .filter_map(|(name, strategy)| Some((name, prepare(strategy).ok()?)));
        let plans = planned.filter(|(_, (plan, _))| seen.insert(plan.to_string())).collect();
        let contest = Contest { key: key.clone(), client: client.clone(), plans };
        TUNER.execute(&device, client, set.clone(), Arc::new(contest));
    }
    let winner = TUNER.fastest_identity(&device, &set, &key);
    let winner = Strategy::candidates().into_iter().find(|(name, _)| Some(name) == winner.as_ref());
    // Another shape of the class may have chosen what this one refuses.
    Ok(winner
        .map(|(_, strategy)| strategy)
        .filter(|&strategy| prepare(strategy).is_ok())
        .unwrap_or_default())
}
