//! A composed op under a name of its own.

use crate::Result;
use crate::contract::{HasCode, Op, Signature, Types, signature_of};

/// `F`, which plans and errors call by this name.
#[derive(Clone, Copy, Debug)]
pub struct Named<F>(pub(crate) &'static str, pub(crate) F);

impl<F: Op> HasCode for Named<F> {}

impl<F: Op> Op for Named<F> {
    type Outputs = F::Outputs;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature { name: self.0, opaque: true, ..signature_of(&self.1, types)? })
    }
}
