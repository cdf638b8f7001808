//! Making a request as a host call, between guard pages.

use cubefold_kernels::{HostArray, HostView, HostViewMut, Result};
use cubefold_reduce::plan::View;
use cubefold_tile::InitFrom;

use crate::guarded::{Flush, Guarded};
use crate::tensor::HostTensor;

/// The caller's outputs, and whether a call goes on from what they hold.
pub type Given<'a> = Option<(Vec<HostViewMut<'a>>, InitFrom)>;

/// A host call that is ready to be made many times. It returns the outputs that it allocated.
pub type HostCall = Box<dyn Fn(&[HostView], Given) -> Result<Vec<HostArray>> + Send + Sync>;

/// The outputs of `call`: new ones, or `given` as it leaves them.
///
/// It is made twice, with the tensors against the guard page before them and against the one after.
/// Inputs are read-only.
///
/// # Panics
///
/// If the two differ in any bit, as results must not depend on addresses.
pub fn eval_guarded(
    call: &HostCall,
    inputs: &[&HostTensor],
    given: Option<(&[HostTensor], InitFrom)>,
) -> Result<Vec<HostTensor>> {
    let once = |flush| -> Result<Vec<HostTensor>> {
        let inputs: Vec<_> = inputs.iter().map(|it| Guarded::read_only(it, flush)).collect();
        let inputs = inputs.iter().map(Guarded::view).collect::<Result<Vec<_>>>()?;
        let Some((outputs, init)) = given else {
            return Ok(call(&inputs, None)?.iter().map(to_tensor).collect());
        };
        let mut outputs: Vec<_> = outputs.iter().map(|it| Guarded::writable(it, flush)).collect();
        let views = outputs.iter_mut().map(Guarded::view_mut).collect::<Result<_>>()?;
        call(&inputs, Some((views, init)))?;
        Ok(outputs.iter().map(Guarded::to_tensor).collect())
    };
    let (first, second) = (once(Flush::Start)?, once(Flush::End)?);
    let same = first.iter().zip(&second).all(|(first, second)| first.bytes == second.bytes);
    assert!(same, "the results depend on where the tensors lie");
    Ok(first)
}

pub fn to_tensor(array: &HostArray) -> HostTensor {
    HostTensor { view: View::dense(array.dtype(), array.shape()), bytes: array.as_bytes().to_vec() }
}
