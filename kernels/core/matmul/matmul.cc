// tfops::MatMul, by oneDNN where TensorFlow exports it, and otherwise by Eigen.

#include <tfops/matmul.h>

#include <cstdint>
#include <new>
#include <stdexcept>
#include <type_traits>

// Eigen's templates have the same names whatever instructions they were compiled for, so the
// linker could mix these with a copy in the author's own sources.
#define Eigen tfops_eigen
#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Core>

// TensorFlow's own products call this function, which picks the widest instructions at run time.
// It is weak, so it is null in a process without oneDNN.
extern "C" __attribute__((weak, visibility("default"))) int dnnl_sgemm(
    char transpose_a, char transpose_b, int64_t m, int64_t n, int64_t k, float alpha,
    const float* a, int64_t lda, const float* b, int64_t ldb, float beta, float* c, int64_t ldc);

namespace tfops {
namespace {

#if defined(__x86_64__)
constexpr bool kOneDnnIsFast = true;
#else
constexpr bool kOneDnnIsFast = false;
#endif

template <int kOrder, class T>
auto ForEigen(Matrix<T> m) {
  using Plain = Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic, kOrder>;
  using Mapped = std::conditional_t<std::is_const_v<T>, const Plain, Plain>;
  return Eigen::Map<Mapped, 0, Eigen::OuterStride<>>(m.data, m.rows, m.columns, m.stride);
}

template <class Real, class Use>
void WithEigen(Matrix<const Real> m, Use use) {
  m.transposed ? use(ForEigen<Eigen::ColMajor>(m)) : use(ForEigen<Eigen::RowMajor>(m));
}

template <class T>
bool HasValidSizes(Matrix<T> m) {
  return m.rows >= 0 && m.columns >= 0 && m.stride >= (m.transposed ? m.rows : m.columns);
}

// Two blocks of columns of one matrix interleave in memory, so this compares rows.
template <class Real>
bool Overlap(Matrix<const Real> a, Matrix<const Real> b) {
  if (a.transposed) a = a.Transposed();
  if (b.transposed) b = b.Transposed();
  if (a.rows == 0 || a.columns == 0 || b.rows == 0 || b.columns == 0) return false;
  const auto address = [](Matrix<const Real> m, int64_t row, int64_t column) {
    return reinterpret_cast<uintptr_t>(m.data + row * m.stride + column);
  };
  if (address(a, a.rows - 1, a.columns) <= address(b, 0, 0)) return false;
  if (address(b, b.rows - 1, b.columns) <= address(a, 0, 0)) return false;
  for (int64_t i = 0, k = 0; i < a.rows && k < b.rows;) {
    if (address(a, i, a.columns) <= address(b, k, 0)) {
      ++i;
    } else if (address(b, k, b.columns) <= address(a, i, 0)) {
      ++k;
    } else {
      return true;
    }
  }
  return false;
}

template <class Real>
void Multiply(Matrix<const Real> a, Matrix<const Real> b, Matrix<Real> c, bool accumulate) {
  if (a.columns != b.rows || a.rows != c.rows || b.columns != c.columns) {
    throw std::invalid_argument("MatMul was given matrices whose sizes do not fit one another");
  }
  if (!HasValidSizes(a) || !HasValidSizes(b) || !HasValidSizes(c)) {
    throw std::invalid_argument("MatMul was given a negative size, or a stride shorter than a row");
  }
  if (Overlap<Real>(a, c) || Overlap<Real>(b, c)) {
    throw std::invalid_argument(
        "MatMul was given a result that overlaps a factor. Write the product to scratch memory");
  }
  if (c.rows == 0 || c.columns == 0) return;
  if (c.transposed) return Multiply(b.Transposed(), a.Transposed(), c.Transposed(), accumulate);

  if constexpr (kOneDnnIsFast && std::is_same_v<Real, float>) {
    if (dnnl_sgemm && a.columns > 0) {
      const int status = dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', c.rows,
                                    c.columns, a.columns, 1, a.data, a.stride, b.data, b.stride,
                                    accumulate, c.data, c.stride);
      if (status != 0) throw std::bad_alloc();  // The arguments have been checked.
      return;
    }
  }

  auto result = ForEigen<Eigen::RowMajor>(c);
  if (!accumulate) result.setZero();
  if (a.columns == 0) return;
  WithEigen(
      a, [&](auto left) { WithEigen(b, [&](auto right) { result.noalias() += left * right; }); });
}

}  // namespace

void tfops_matmul_float(Matrix<const float> a, Matrix<const float> b, Matrix<float> c,
                        bool accumulate) {
  Multiply(a, b, c, accumulate);
}

void tfops_matmul_double(Matrix<const double> a, Matrix<const double> b, Matrix<double> c,
                         bool accumulate) {
  Multiply(a, b, c, accumulate);
}

}  // namespace tfops
