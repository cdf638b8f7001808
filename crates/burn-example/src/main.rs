//! Reduces a Burn tensor where it lies, and checks the result against Burn's own.

use burn::tensor::{Device, Distribution, Int, Tensor, Tolerance};
use burn_cubecl::CubeBackend;
use burn_cubecl::tensor::CubeTensor;
use cubefold_kernels::prelude::{Client, Error, TensorHandle, TopK, VarMean, dtype, reduce};

/// A Burn tensor's buffer, lent to cubefold.
struct Lent {
    source: CubeTensor,
    handle: TensorHandle,
}

impl Lent {
    fn new<const D: usize>(tensor: &Tensor<D>) -> Self {
        // Cloning either kind of tensor shares its buffer.
        let source =
            tensor.clone().try_into_primitive::<CubeBackend>().expect("it is on a CubeCL device");
        Self { handle: source.clone().into(), source }
    }

    fn client(&self) -> &Client {
        &self.source.client
    }

    /// `result` as Burn holds it.
    fn adopt(&self, result: TensorHandle, dtype: burn::tensor::DType) -> CubeTensor {
        let CubeTensor { client, device, .. } = self.source.clone();
        CubeTensor::new(client, result.handle, *result.metadata, device, dtype)
    }
}

fn var_mean<const D: usize>(x: &Tensor<D>, axis: isize) -> Result<[Tensor<D>; 2], Error> {
    let x = Lent::new(x);
    let (variance, mean) = reduce(VarMean::sample()).axis(axis).run(x.client(), &x.handle)?;
    Ok([variance, mean]
        .map(|result| Tensor::from_primitive::<CubeBackend>(x.adopt(result, x.source.dtype))))
}

fn top_k<const D: usize>(x: &Tensor<D>, k: usize) -> Result<(Tensor<D>, Tensor<D, Int>), Error> {
    let x = Lent::new(x);
    let top = reduce(TopK::largest(k)).axis(-1).index_type(dtype::I32);
    let (values, indices) = top.run(x.client(), &x.handle)?;
    Ok((
        Tensor::from_primitive::<CubeBackend>(x.adopt(values, x.source.dtype)),
        Tensor::from_primitive::<CubeBackend>(x.adopt(indices, burn::tensor::DType::I32)),
    ))
}

fn main() -> Result<(), Error> {
    let x = Tensor::<2>::random([300, 1000], Distribution::Default, &Device::default()).transpose();

    let [variance, mean] = var_mean(&x, 1)?;
    let (burn_variance, burn_mean) = x.clone().var_mean(1);
    variance.to_data().assert_approx_eq::<f32>(&burn_variance.to_data(), Tolerance::relative(1e-5));
    mean.to_data().assert_approx_eq::<f32>(&burn_mean.to_data(), Tolerance::relative(1e-5));

    let (values, indices) = top_k(&x, 5)?;
    // Burn 0.22.1's own `topk` gives elements of other rows for this transposed tensor.
    values.to_data().assert_eq(&x.clone().sort_descending(1).narrow(1, 0, 5).to_data(), true);
    values.to_data().assert_eq(&x.gather(1, indices).to_data(), true);
    println!("the variance, the mean and the top 5 of a transposed tensor agree with Burn's");
    Ok(())
}
