//! An operand of a row op. One that a formula fills is made only when a call reads it, since a plan
//! needs only its view, and a suite's gradient has a hundred million elements.

use std::sync::OnceLock;

use anyhow::Result;
use cubefold_reduce::plan::View;

use crate::case::Operand;
use crate::tensor::HostTensor;

#[derive(Clone)]
pub struct Supplied {
    pub view: View,
    tensor: OnceLock<HostTensor>,
    formula: Option<Operand>,
}

impl Supplied {
    pub fn of(operand: &Operand) -> Result<Self> {
        if operand.fill.is_none() || operand.data.is_some() || !operand.set.is_empty() {
            return operand.tensor().map(Self::from);
        }
        let view = View::dense(operand.dtype, &operand.shape);
        Ok(Self { view, tensor: OnceLock::new(), formula: Some(operand.clone()) })
    }

    pub fn tensor(&self) -> &HostTensor {
        let fill = || self.formula.as_ref()?.tensor().ok();
        self.tensor.get_or_init(|| fill().expect("a formula alone always gives a tensor"))
    }
}

impl From<HostTensor> for Supplied {
    fn from(tensor: HostTensor) -> Self {
        Self { view: tensor.view.clone(), tensor: tensor.into(), formula: None }
    }
}
