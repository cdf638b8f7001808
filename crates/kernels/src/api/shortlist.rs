//! The state of a selection: the best `k` values so far, in order, and their indices.

use cubecl::client::Client;
use cubecl::ir::ElemType;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::op::{Output, Selection, Wanted};
use cubefold_reduce::ops::Max;
use cubefold_reduce::plan::{Hardware, Strategy, TypeChoice, View, check_reach};
use cubefold_reduce::{Error, Result, dtype};
use smallvec::{SmallVec, smallvec};

use crate::api::call::{Call, Options};
use crate::exec::launch::{Tensors, allocate};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Shortlist {
    pub name: &'static str,
    /// What to give at the finish.
    selection: Selection,
    k: usize,
    axis: usize,
    drop_axes: bool,
    types: TypeChoice,
    /// The shape of the input, with 0 for the axis.
    shape: Vec<usize>,
    /// The types of the elements and of the indices.
    dtypes: [ElemType; 2],
}

impl Shortlist {
    /// The shortlist of `call`, its tensors, and the length of the axis.
    pub fn of(
        call: &Call,
        name: &'static str,
        selection: Selection,
    ) -> Result<(Self, Tensors, usize)> {
        let (Wanted::Sorted(k) | Wanted::Unsorted(k) | Wanted::Kth(k)) = selection.wanted else {
            return Err(Error::Unsupported {
                op: name,
                what: "give a partial result, as it needs every element",
            });
        };
        let Options { drop_axes, types, .. } = *call.options;
        let wide = call.options.hardware(call.client).has_wide_indices();
        let index = if wide && types.index.is_none_or(|index| index.size() == 8) {
            dtype::U64
        } else {
            dtype::U32
        };
        let options = Options {
            types: TypeChoice { index: Some(index), ..TypeChoice::default() },
            ..call.options.clone()
        };
        let first = |k| Selection::new(selection.end, Wanted::Sorted(k));

        // A list of none has the shape of the input, but for the axis.
        let (none, _) = Call { op: &first(0), options: &options, ..*call }.prepare()?;
        let (input, shape) = (call.inputs[0], none.outputs[0].shape.to_vec());
        let given = options.axes.as_ref().map_or(0, |axes| axes[0]);
        let axis = given.rem_euclid(shape.len() as isize) as usize;
        let len = input.shape()[axis];
        // What the finish would refuse must be refused now, while the batch can still be left out.
        Call { op: &Selection { wanted: Wanted::Sorted(0), ..selection }, ..*call }.prepare()?;
        let tensors = Call { op: &first(k.min(len)), options: &options, ..*call }.run()?;
        let dtypes = [input.dtype, index];
        Ok((Self { name, selection, k, axis, drop_axes, types, shape, dtypes }, tensors, len))
    }

    /// The tensors, after `count` elements.
    pub fn views(&self, count: usize) -> SmallVec<[View; 2]> {
        self.lists(self.k.min(count))
    }

    fn lists(&self, len: usize) -> SmallVec<[View; 2]> {
        let mut shape = self.shape.clone();
        shape[self.axis] = len;
        self.dtypes.iter().map(|&dtype| View::dense(dtype::of_result(dtype), &shape)).collect()
    }

    /// Checks that indices can go up to `end`.
    pub fn check_reach(&self, end: usize, hardware: &Hardware) -> Result<()> {
        let chosen = self.types.index.filter(|_| self.selection.indices);
        let mut dtypes = chosen.into_iter().chain([self.dtypes[1]]);
        dtypes.try_for_each(|dtype| check_reach(Output::Position, dtype, end, hardware))
    }

    pub fn check_alike(&self, other: &Self) -> Result<()> {
        let what = if self == other {
            return Ok(());
        } else if self.selection != other.selection {
            "ops"
        } else if (&self.shape, self.axis, self.drop_axes)
            != (&other.shape, other.axis, other.drop_axes)
        {
            "shapes"
        } else {
            "types"
        };
        Err(Error::StateMismatch { what })
    }

    /// Lays two lists end to end, where equal values are in index order, and selects again.
    pub fn merge(
        &self,
        client: &Client,
        hardware: Option<Hardware>,
        lists: [&Tensors; 2],
    ) -> Result<Tensors> {
        let lens = lists.map(|list| list[0].shape()[self.axis]);
        let joined: Tensors =
            self.lists(lens[0] + lens[1]).iter().map(|view| allocate(client, view)).collect();
        // A maximum over no axes is a copy that keeps every bit.
        let copying = Options { axes: Some(smallvec![]), hardware, ..Options::default() };
        for (list, start) in lists.into_iter().zip([0, lens[0]]) {
            for (from, to) in list.iter().zip(&joined) {
                let bytes = start * to.strides()[self.axis] * to.dtype.size();
                let buffer = to.handle.clone().offset_start(bytes as u64);
                let to =
                    TensorHandle::new(buffer, from.shape().clone(), to.strides().clone(), to.dtype);
                Call { outputs: Some(&[&to]), ..Call::new(client, &Max, &copying, &[from]) }
                    .run()?;
            }
        }
        let best =
            Selection::new(self.selection.end, Wanted::Sorted(self.k.min(lens[0] + lens[1])));
        let types = TypeChoice { index: Some(self.dtypes[1]), ..TypeChoice::default() };
        self.select(client, best, &joined, Options { types, hardware, ..Options::default() })
    }

    /// The results, from a list whose indices lie below `end`.
    pub fn finish(
        &self,
        client: &Client,
        hardware: Option<Hardware>,
        list: &[TensorHandle],
        end: usize,
    ) -> Result<Tensors> {
        let types = TypeChoice { index: self.types.index.or(Some(self.dtypes[1])), ..self.types };
        // Labels take the place of indices, so this only has their type checked.
        let first_index = end.saturating_sub(list[0].shape()[self.axis]);
        let options = Options {
            types,
            hardware,
            first_index,
            drop_axes: self.drop_axes,
            ..Options::default()
        };
        self.select(client, self.selection, list, options)
    }

    fn select(
        &self,
        client: &Client,
        selection: Selection,
        list: &[TensorHandle],
        options: Options,
    ) -> Result<Tensors> {
        let selection = Selection { labelled: Some(self.dtypes[0]), ..selection };
        let strategy =
            Strategy { wide_addresses: self.dtypes[1] == dtype::U64, ..Strategy::default() };
        let options = Options { axes: Some(smallvec![self.axis as isize]), strategy, ..options };
        Call::new(client, &selection, &options, &[&list[0], &list[1]]).run()
    }
}
