// Times CUB for the comparison; `benches/src/protocol.rs` defines the lines.
//
// CUB reduces or scans a whole buffer, or rows or segments that lie end to end, so it has no way
// for other layouts. The CUB of CUDA 13.0 has no top-k.
// Its temporary storage and its output are allocated before it is timed.

#include <chrono>
#include <fstream>
#include <functional>
#include <iostream>
#include <limits>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <cub/cub.cuh>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <thrust/device_vector.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

using Bytes = thrust::device_vector<char>;
// A CUB call: temporary storage and its size, input, output.
using Way = std::function<cudaError_t(void*, size_t&, const char*, char*)>;

static void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

static char* raw(Bytes& bytes) { return thrust::raw_pointer_cast(bytes.data()); }

template <class Acc> struct Widen {
  template <class T> __host__ __device__ Acc operator()(T x) const { return Acc(x); }
};
template <class Acc> struct Magnitude {
  template <class T> __host__ __device__ Acc operator()(T x) const {
    return Acc(x) < 0 ? -Acc(x) : Acc(x);
  }
};
template <class Acc> struct Square {
  template <class T> __host__ __device__ Acc operator()(T x) const { return Acc(x) * Acc(x); }
};
struct RowStart {
  int64_t len;
  __host__ __device__ int64_t operator()(int64_t row) const { return row * len; }
};

struct RowOf {
  int64_t len;
  __host__ __device__ int64_t operator()(int64_t at) const { return at / len; }
};

static auto row_starts(int64_t len) {
  return thrust::make_transform_iterator(thrust::counting_iterator<int64_t>(0), RowStart{len});
}

// The fixed-size overloads came after the CUB of CUDA 13.0.
#define HAS_FIXED_SIZE (CUB_VERSION >= 300100)

template <class T, class Acc, class Map, class Op>
static std::vector<Way> fold(int64_t rows, int64_t len, Map map, Op op, Acc identity) {
  auto input = [=](const char* in) {
    // A plain pointer lets CUB use vector loads.
    if constexpr (std::is_same_v<Map, Widen<T>>) return reinterpret_cast<const T*>(in);
    else return thrust::make_transform_iterator(reinterpret_cast<const T*>(in), map);
  };
  if (rows == 1) {
    return {[=](void* temp, size_t& bytes, const char* in, char* out) {
      return cub::DeviceReduce::Reduce(temp, bytes, input(in), (Acc*)out, len, op, identity);
    }};
  }
  return {
#if HAS_FIXED_SIZE
      [=](void* temp, size_t& bytes, const char* in, char* out) {
        return cub::DeviceSegmentedReduce::Reduce(temp, bytes, input(in), (Acc*)out, rows, int(len),
                                                  op, identity);
      },
#endif
      [=](void* temp, size_t& bytes, const char* in, char* out) {
        return cub::DeviceSegmentedReduce::Reduce(temp, bytes, input(in), (Acc*)out, rows,
                                                  row_starts(len), row_starts(len) + 1, op, identity);
      }};
}

template <class T, bool LARGEST> static std::vector<Way> position(int64_t rows, int64_t len) {
  using Segments = cub::DeviceSegmentedReduce;
  using Pair = cub::KeyValuePair<int, T>;
  if (rows == 1) {
    return {[=](void* temp, size_t& bytes, const char* in, char* out) {
      auto at = (int64_t*)(out + 8);
      return LARGEST ? cub::DeviceReduce::ArgMax(temp, bytes, (const T*)in, (T*)out, at, len)
                     : cub::DeviceReduce::ArgMin(temp, bytes, (const T*)in, (T*)out, at, len);
    }};
  }
  auto by_rows = [=](auto... rest) -> Way {
    return [=](void* temp, size_t& bytes, const char* in, char* out) {
      return LARGEST ? Segments::ArgMax(temp, bytes, (const T*)in, (Pair*)out, rows, rest...)
                     : Segments::ArgMin(temp, bytes, (const T*)in, (Pair*)out, rows, rest...);
    };
  };
  return {by_rows(row_starts(len), row_starts(len) + 1)};
}

template <class T, class Acc> static std::vector<Way> running_sum(int64_t rows, int64_t len) {
  return {[=](void* temp, size_t& bytes, const char* in, char* out) {
    if (rows == 1) {
      return cub::DeviceScan::InclusiveScanInit(temp, bytes, (const T*)in, (Acc*)out,
                                                cuda::std::plus<>{}, Acc(0), len);
    }
    auto keys = thrust::make_transform_iterator(thrust::counting_iterator<int64_t>(0), RowOf{len});
    auto terms = thrust::make_transform_iterator((const T*)in, Widen<Acc>{});
    return cub::DeviceScan::InclusiveSumByKey(temp, bytes, keys, terms, (Acc*)out, rows * len);
  }};
}

template <class T, class Acc>
static std::vector<Way> ways_for(const std::string& op, int64_t rows, int64_t len) {
  const Acc least = std::numeric_limits<Acc>::lowest(), most = std::numeric_limits<Acc>::max();
  const cuda::std::plus<> plus;
  // A mean or a norm would also finish each row, which is left out in CUB's favour.
  if (op == "sum" || op == "mean") return fold<T>(rows, len, Widen<Acc>{}, plus, Acc(0));
  if (op == "l2_norm" || op == "sum_squares") return fold<T>(rows, len, Square<Acc>{}, plus, Acc(0));
  if (op == "max") return fold<T>(rows, len, Widen<Acc>{}, cuda::maximum<>{}, least);
  if (op == "min") return fold<T>(rows, len, Widen<Acc>{}, cuda::minimum<>{}, most);
  if (op == "max_abs") return fold<T>(rows, len, Magnitude<Acc>{}, cuda::maximum<>{}, Acc(0));
  if (op == "argmax" || op == "max_with_index") return position<T, true>(rows, len);
  if (op == "argmin" || op == "min_with_index") return position<T, false>(rows, len);
  // CUB would add 16-bit floats in their own type, or write them wider.
  if constexpr (sizeof(T) > 2) {
    if (op == "cumsum") return running_sum<T, Acc>(rows, len);
  }
  return {};
}

template <class Op>
static std::vector<Way> ragged(int64_t count, const int64_t* offsets, Op op, float identity) {
  return {[=](void* temp, size_t& bytes, const char* in, char* out) {
    return cub::DeviceSegmentedReduce::Reduce(temp, bytes, (const float*)in, (float*)out, count,
                                              offsets, offsets + 1, op, identity);
  }};
}

static Bytes read(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  std::vector<char> bytes(file.tellg());
  file.seekg(0).read(bytes.data(), bytes.size());
  return Bytes(bytes);
}

struct Job {
  std::vector<Way> ways;
  std::vector<Bytes> copies;
  Bytes output, offsets;

  void load(std::istream& words, const char* input_file) {
    std::string op, dtype;
    int64_t skip_nan, bounds;
    int64_t count, offset, buffer_len, rank, rows = 1, len = 1, expected = 1;
    words >> op >> dtype >> skip_nan >> bounds;
    words >> count >> offset >> buffer_len >> rank;
    std::vector<int64_t> axes(3 * rank);
    for (auto& number : axes) words >> number;
    bool dense_rows = offset == 0 && !skip_nan;
    for (int64_t at = 3 * (rank - 1); at >= 0; at -= 3) {
      const bool reduced = axes[at + 2];
      dense_rows &= axes[at] == 1 || (axes[at + 1] == expected && (!reduced || rows == 1));
      (reduced ? len : rows) *= axes[at];
      expected *= axes[at];
    }

    ways.clear();
    copies.clear();
    if (!dense_rows) return;
    if (dtype == "f32") ways = ways_for<float, float>(op, rows, len);
    if (dtype == "f16") ways = ways_for<__half, float>(op, rows, len);
    if (dtype == "bf16") ways = ways_for<__nv_bfloat16, float>(op, rows, len);
    if (dtype == "i32") ways = ways_for<int32_t, int64_t>(op, rows, len);
    if (bounds > 0) {
      ways.clear();
      if (dtype != "f32" || rows > 1) return;
      offsets = read(std::string(input_file) + ".offsets");
      const auto starts = (const int64_t*)raw(offsets);
      if (op == "sum" || op == "mean") ways = ragged(bounds - 1, starts, cuda::std::plus<>{}, 0);
      if (op == "max") ways = ragged(bounds - 1, starts, cuda::maximum<>{}, -INFINITY);
    }
    copies.assign(count, read(input_file));
    output.resize(op == "cumsum" ? 8 * rows * len : 16 * (rows + bounds));
  }

  // A call to warm up, and then the microseconds of each timed call.
  void turn(const Way& way, std::ostream& reply) {
    size_t size = 0;
    check(way(nullptr, size, raw(copies[0]), raw(output)));
    Bytes temp(size + 1);
    cudaEvent_t start, stop;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&stop));
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
    for (size_t call = 0; call < 2 || (call <= 200 && std::chrono::steady_clock::now() < end); call++) {
      check(cudaEventRecord(start));
      check(way(raw(temp), size, raw(copies[call % copies.size()]), raw(output)));
      check(cudaEventRecord(stop));
      check(cudaEventSynchronize(stop));
      float milliseconds;
      check(cudaEventElapsedTime(&milliseconds, start, stop));
      if (call > 0) reply << ' ' << milliseconds * 1e3;
    }
    check(cudaEventDestroy(start));
    check(cudaEventDestroy(stop));
  }
};

int main(int, char** argv) {
  Job job;
  for (std::string line, verb; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::ostringstream reply;
    words >> verb;
    try {
      if (verb == "case") {
        job.load(words, argv[1]);
        reply << ' ' << job.ways.size();
      } else if (size_t way; verb == "time" && words >> way) {
        job.turn(job.ways.at(way), reply);
      }
      std::cout << "ok" << reply.str() << std::endl;
    } catch (const std::exception& error) {
      std::cout << error.what() << std::endl;
    }
  }
}
