//! Each thread's prepared host calls. Planning takes several times as long as a small call.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use cubefold_reduce::Result;
use cubefold_reduce::op::{AnyOp, Method, RowInputs, Signature, Types};
use foldhash::fast::RandomState;
use smallvec::SmallVec;

use crate::exec::host::Prepared;

/// A thread forgets its calls when it has this many keys. Their kernels stay compiled.
const MOST_KEYS: usize = 1024;
/// The ops of one type, such as top-k with different `k`, that are kept for each key.
const MOST_VARIANTS: usize = 8;

thread_local! {
    static CALLS: RefCell<HashMap<Box<[u64]>, Vec<Entry>, RandomState>> = RefCell::default();
}

/// All that a call's plan depends on, but perhaps for the fields of its op.
pub(crate) struct Key {
    words: SmallVec<[u64; 96]>,
    has_fields: bool,
}

impl Key {
    #[inline]
    pub fn new() -> Self {
        Self { words: SmallVec::new(), has_fields: false }
    }

    pub fn add_op(&mut self, op: &dyn AnyOp) {
        self.add(&op.type_name().as_ptr());
        self.has_fields = op.hash_fields(self);
    }

    /// Keeps all that `value` gives a hasher, so keys are equal only if their values are.
    #[inline]
    pub fn add(&mut self, value: &impl Hash) {
        value.hash(self);
    }
}

impl Hasher for Key {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.words.push(u64::from_ne_bytes(word)));
        if !rest.is_empty() {
            self.words.push(rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    fn finish(&self) -> u64 {
        unreachable!("a key is compared whole")
    }
}

/// A prepared call, and what the planner learned from its op that the key does not hold.
struct Entry {
    answers: Vec<Answer>,
    prepared: Rc<Prepared>,
}

struct Answer {
    types: Types,
    signature: Signature,
    method: Method,
}

impl Entry {
    /// Whether `op` answers as the entry's op did, and so would get the same plan.
    fn serves(&self, op: &dyn AnyOp) -> bool {
        self.answers.iter().all(|known| {
            op.describe(&known.types).is_ok_and(|(signature, method)| {
                signature == known.signature
                    && signature.is_same_op(&known.signature)
                    && method == known.method
            })
        })
    }
}

/// An op that keeps its answers.
struct Recorder<'a> {
    op: &'a dyn AnyOp,
    answers: RefCell<Vec<Answer>>,
}

impl AnyOp for Recorder<'_> {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        let (signature, method) = self.op.describe(types)?;
        let mut answers = self.answers.borrow_mut();
        if answers.iter().all(|known| known.types != *types) {
            answers.push(Answer { types: *types, signature: signature.clone(), method });
        }
        Ok((signature, method))
    }

    fn row_inputs(&self) -> Option<RowInputs> {
        self.op.row_inputs()
    }
}

/// The call for `key` and `op`. If it is new, `prepare` makes it from the op that it is handed.
pub(crate) fn get_or_prepare(
    key: &Key,
    op: &dyn AnyOp,
    prepare: &dyn Fn(&dyn AnyOp) -> Result<Prepared>,
) -> Result<Rc<Prepared>> {
    // A call from the destructor of another thread-local goes without.
    let known = CALLS.try_with(|calls| {
        let calls = calls.borrow();
        let entry = calls.get(&key.words[..])?.iter().rev().find(|entry| entry.serves(op))?;
        Some(entry.prepared.clone())
    });
    if let Ok(Some(prepared)) = known {
        return Ok(prepared);
    }
    let recorder = Recorder { op, answers: RefCell::default() };
    let prepared = Rc::new(prepare(&recorder)?);
    let mut answers = recorder.answers.into_inner();
    // An op that has parameters but no fields takes them from elsewhere, so it is always asked.
    let is_opaque = |it: &Answer| size_of_val(op) == 0 && !it.signature.all_params().is_empty();
    answers.retain(|answer| !key.has_fields || is_opaque(answer));
    let entry = Entry { answers, prepared: prepared.clone() };
    let _ = CALLS.try_with(|calls| {
        let Ok(mut calls) = calls.try_borrow_mut() else { return };
        if calls.len() == MOST_KEYS {
            calls.clear();
        }
        let variants = calls.entry(key.words[..].into()).or_default();
        if variants.len() == MOST_VARIANTS {
            variants.remove(0);
        }
        variants.push(entry);
    });
    Ok(prepared)
}
