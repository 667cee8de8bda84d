// A matrix product on the calling thread, for use inside a block of Shard.
//
//   tfops::Matrix<const float> a = {x.data(), rows, depth, depth};
//   tfops::Matrix<const float> b = {weights.data(), columns, depth, depth};
//   tfops::MatMul(a, b.Transposed(), {y.data(), rows, columns, columns});
//
// The code behind it is in kernels/core/matmul, which needs no host. It is compiled once, and
// linked into each library that includes this header.

#ifndef TFOPS_MATMUL_H_
#define TFOPS_MATMUL_H_

#include <cstdint>

#include "internal/context.h"

namespace tfops {

// Row-major elements that something else owns. They may be part of a wider matrix.
template <class T>
struct Matrix {
  T* data;
  int64_t rows, columns;
  int64_t stride;  // From one stored row to the next, in elements.
  bool transposed = false;

  TFOPS_INLINE Matrix Transposed() const { return {data, columns, rows, stride, !transposed}; }
  TFOPS_INLINE operator Matrix<const T>() const {
    return {data, rows, columns, stride, transposed};
  }
};

extern "C" {
TFOPS_HIDDEN void tfops_matmul_float(Matrix<const float> a, Matrix<const float> b, Matrix<float> c,
                                     bool accumulate);
TFOPS_HIDDEN void tfops_matmul_double(Matrix<const double> a, Matrix<const double> b,
                                      Matrix<double> c, bool accumulate);
}

// c = a * b, or with `accumulate`, c += a * b.
// Throws std::invalid_argument if the sizes do not fit one another, or if c overlaps a or b.
TFOPS_HIDDEN inline void MatMul(Matrix<const float> a, Matrix<const float> b, Matrix<float> c,
                                bool accumulate = false) {
  tfops_matmul_float(a, b, c, accumulate);
}
TFOPS_HIDDEN inline void MatMul(Matrix<const double> a, Matrix<const double> b, Matrix<double> c,
                                bool accumulate = false) {
  tfops_matmul_double(a, b, c, accumulate);
}

// The same for the T of TFOPS_DIFFERENTIABLE, in plain loops that record each product.
template <class A, class T = std::remove_const_t<A>,
          class = std::enable_if_t<internal::kIsRecorded<T>>>
TFOPS_HIDDEN void MatMul(Matrix<A> a, std::decay_t<Matrix<const T>> b, std::decay_t<Matrix<T>> c,
                         bool accumulate = false) {
  if (a.rows != c.rows || a.columns != b.rows || b.columns != c.columns) {
    internal::FailWith("MatMul was given sizes that do not fit one another");
  }
  const auto at = [](const auto& matrix, int64_t row, int64_t column) -> auto& {
    if (matrix.transposed) return matrix.data[column * matrix.stride + row];
    return matrix.data[row * matrix.stride + column];
  };
  for (int64_t i = 0; i < c.rows; ++i) {
    for (int64_t j = 0; !accumulate && j < c.columns; ++j) at(c, i, j) = 0;
    for (int64_t k = 0; k < a.columns; ++k) {
      for (int64_t j = 0; j < c.columns; ++j) at(c, i, j) += at(a, i, k) * at(b, k, j);
    }
  }
}

}  // namespace tfops

#endif  // TFOPS_MATMUL_H_
