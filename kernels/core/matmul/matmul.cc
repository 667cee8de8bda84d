// tfops::MatMul. It uses no library, so it is as fast, and gives the same bits, in every host.

#include <tfops/matmul.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>

namespace tfops {
namespace {

// A matrix that is read in the same way whether it is transposed or not.
template <class T>
struct Strided {
  T* data;
  int64_t rows, columns, row_step, column_step;

  TFOPS_INLINE T& at(int64_t i, int64_t j) const { return data[i * row_step + j * column_step]; }
  TFOPS_INLINE Strided Transposed() const { return {data, columns, rows, column_step, row_step}; }
  // These two stop at the matrix's edge.
  TFOPS_INLINE Strided Rows(int64_t first, int64_t count) const {
    return {&at(first, 0), std::min(count, rows - first), columns, row_step, column_step};
  }
  TFOPS_INLINE Strided Columns(int64_t first, int64_t count) const {
    return {&at(0, first), rows, std::min(count, columns - first), row_step, column_step};
  }
};

}  // namespace
}  // namespace tfops

#define TFOPS_LOOPS "../../core/matmul/tiles.inc"
#include <tfops/vectors.h>

namespace tfops {
namespace {

template <class T>
Strided<T> AsStrided(Matrix<T> m) {
  return {m.data, m.rows, m.columns, m.transposed ? 1 : m.stride, m.transposed ? m.stride : 1};
}

template <class Real>
auto ChooseLoops() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("fma")) return &baseline::Multiply<Real>;
#endif
  return TFOPS_DISPATCH(Multiply<Real>);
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

  if (a.columns > 0) {
    return ChooseLoops<Real>()(AsStrided(a), AsStrided(b), AsStrided(c), accumulate);
  }
  for (int64_t i = 0; !accumulate && i < c.rows; ++i)
    std::fill_n(&c.data[i * c.stride], c.columns, 0);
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
