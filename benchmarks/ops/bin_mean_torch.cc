// examples/bin_mean.cc for PyTorch's load_inline. It includes only what it needs and registers
// through TORCH_LIBRARY, which compiles much faster than torch/extension.h and pybind11.

#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

static at::Tensor BinMean(const at::Tensor& input, int64_t width) {
  TORCH_CHECK(width >= 1 && input.dim() == 2 && input.size(1) % width == 0);
  const int64_t rows = input.size(0), bins = input.size(1) / width;
  at::Tensor output = at::empty({rows, bins}, input.options());
  AT_DISPATCH_FLOATING_TYPES(input.scalar_type(), "bin_mean", [&] {
    const auto x = input.accessor<scalar_t, 2>();
    auto y = output.accessor<scalar_t, 2>();
    at::parallel_for(0, rows, 1024, [&](int64_t start, int64_t limit) {
      for (int64_t row = start; row < limit; ++row)
        for (int64_t bin = 0; bin < bins; ++bin) {
          scalar_t sum = 0;
          for (int64_t k = 0; k < width; ++k) sum += x[row][bin * width + k];
          y[row][bin] = sum / width;
        }
    });
  });
  return output;
}

// A namespace cannot be defined twice, so each edit gets its own.
TORCH_LIBRARY(NAMESPACE, library) { library.def("bin_mean", &BinMean); }
