// The matrix product for one instruction set. A panel of b is copied to where it stays in the
// cache, and each tile of c is then summed in registers.

constexpr int kTileRows = 6;
// With 32 registers a tile is 4 vectors wide, and with 16 it is 2.
#if TFOPS_VECTOR_BYTES == 64 || defined(__aarch64__)
constexpr int kTileVectors = 4;
#else
constexpr int kTileVectors = 2;
#endif
constexpr int64_t kPanelDepth = 128;  // A panel then takes at most 32 KiB of the stack.
constexpr int64_t kRowsInCache = 96 * kTileRows;

template <class Values>
TFOPS_INLINE Values MultiplyAdd(Values a, Values b, Values sum) {
#if TFOPS_VECTOR_BYTES >= 32
  // vectors.h does not enable FMA with AVX2, so its intrinsics cannot be used.
  if constexpr (sizeof sum[0] == sizeof(float)) {
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  } else {
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  }
  return sum;
#else
  return sum + a * b;
#endif
}

// Copies b into rows of kWidth elements, which are padded with zeros.
template <int kWidth, class T>
void Pack(Strided<const T> b, T* panel) {
  if (b.columns < kWidth) std::memset(panel, 0, b.rows * kWidth * sizeof(T));
  if (b.column_step == 1 && b.columns == kWidth) {
    for (int64_t k = 0; k < b.rows; ++k) {
      Prefetch<kWidth>(&b.at(k, 0), kWidth);  // The next panel starts there.
      std::memcpy(panel + k * kWidth, &b.at(k, 0), kWidth * sizeof(T));
    }
    return;
  }
  int64_t j = 0;
  for (; j + 4 <= b.columns; j += 4) {  // Four columns at a time stay in the cache while they last.
    for (int64_t k = 0; k < b.rows; ++k) {
      const Vector<T, 4> four = {b.at(k, j), b.at(k, j + 1), b.at(k, j + 2), b.at(k, j + 3)};
      std::memcpy(panel + k * kWidth + j, &four, sizeof four);
    }
  }
  for (; j < b.columns; ++j) {
    for (int64_t k = 0; k < b.rows; ++k) panel[k * kWidth + j] = b.at(k, j);
  }
}

// `a` and `c` have at most kTileRows rows.
template <int kVectors, class T>
TFOPS_INLINE void MultiplyTile(Strided<const T> a, const T* panel, Strided<T> c, bool accumulate) {
  constexpr int N = kLanes<T>;
  Vector<T, N> sums[kTileRows][kVectors] = {};
  const T* rows[kTileRows];  // The last row stands in for those that are missing.
  TFOPS_UNROLL
  for (int i = 0; i < kTileRows; ++i) {
    rows[i] = &a.at(Min<int64_t>(i, a.rows - 1), 0);
    Prefetch<kVectors * N>(c.data, i * c.row_step);
  }

  for (int64_t k = 0; k < a.columns; ++k, panel += kVectors * N) {
    TFOPS_UNROLL
    for (int i = 0; i < kTileRows; ++i) {
      const auto factor = Broadcast<N>(rows[i][k * a.column_step]);
      TFOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[i][v] = MultiplyAdd(factor, Load<N>(panel + v * N), sums[i][v]);
      }
    }
  }

  if (c.rows == kTileRows && c.columns == kVectors * N) {
    TFOPS_UNROLL
    for (int i = 0; i < kTileRows; ++i) {
      TFOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        T* to = &c.at(i, v * N);
        Store<N>(to, accumulate ? Load<N>(to) + sums[i][v] : sums[i][v]);
      }
    }
    return;
  }
  T tile[kTileRows][kVectors * N];  // Indexing `sums` in a loop would keep it out of registers.
  TFOPS_UNROLL
  for (int i = 0; i < kTileRows; ++i) {
    TFOPS_UNROLL
    for (int v = 0; v < kVectors; ++v) Store<N>(&tile[i][v * N], sums[i][v]);
  }
  for (int64_t i = 0; i < c.rows; ++i) {
    for (int64_t j = 0; j < c.columns; ++j) {
      c.at(i, j) = accumulate ? c.at(i, j) + tile[i][j] : tile[i][j];
    }
  }
}

// `b` fits in one panel, which is as narrow as it can be.
template <int kVectors, class T>
void MultiplyPanel(Strided<const T> a, Strided<const T> b, Strided<T> c, bool accumulate) {
  if constexpr (kVectors > 1) {
    if (b.columns <= kVectors / 2 * kLanes<T>) {
      return MultiplyPanel<kVectors / 2>(a, b, c, accumulate);
    }
  }
  alignas(64) T panel[kPanelDepth * kVectors * kLanes<T>];
  Pack<kVectors * kLanes<T>>(b, panel);
  for (int64_t i = 0; i < c.rows; i += kTileRows) {
    MultiplyTile<kVectors>(a.Rows(i, kTileRows), panel, c.Rows(i, kTileRows), accumulate);
  }
}

// c = a * b for one row of a, whose elements scale the contiguous rows of b.
template <class T>
void AddScaledRows(Strided<const T> a, Strided<const T> b, T* c, bool accumulate) {
  constexpr int N = kLanes<T>;
  if (!accumulate) std::memset(c, 0, b.columns * sizeof(T));
  for (int64_t k = 0; k < b.rows; ++k) {
    const T factor = a.at(0, k), *row = &b.at(k, 0);
    int64_t j = 0;
    for (; j + N <= b.columns; j += N) {
      Store<N>(c + j, MultiplyAdd(Broadcast<N>(factor), Load<N>(row + j), Load<N>(c + j)));
    }
    for (; j < b.columns; ++j) c[j] += factor * row[j];
  }
}

// The same for a contiguous row of a, and contiguous columns of b.
template <class T>
void DotWithColumns(const T* a, Strided<const T> b, Strided<T> c, bool accumulate) {
  constexpr int N = kLanes<T>;
  for (int64_t j = 0; j < b.columns; ++j) {
    const T* column = &b.at(0, j);
    Vector<T, N> sums = {};
    int64_t k = 0;
    for (; k + N <= b.rows; k += N) sums = MultiplyAdd(Load<N>(a + k), Load<N>(column + k), sums);
    T sum = accumulate ? c.at(0, j) : 0;
    for (; k < b.rows; ++k) sum += a[k] * column[k];
    TFOPS_UNROLL
    for (int lane = 0; lane < N; ++lane) sum += sums[lane];
    c.at(0, j) = sum;
  }
}

// Copying a matrix into panels would cost more than its product with one vector. Returns false if
// the layout leaves no choice.
template <class T>
bool MultiplyRow(Strided<const T> a, Strided<const T> b, Strided<T> c, bool accumulate) {
  if (b.column_step == 1 && c.column_step == 1 && c.columns >= kLanes<T>) {
    AddScaledRows(a, b, c.data, accumulate);
  } else if (a.column_step == 1 && b.row_step == 1 && b.rows >= kLanes<T>) {
    DotWithColumns(a.data, b, c, accumulate);
  } else {
    return false;
  }
  return true;
}

// No size is zero, and the rows of `c` are contiguous.
template <class T>
void Multiply(Strided<const T> a, Strided<const T> b, Strided<T> c, bool accumulate) {
  if (c.rows == 1 && MultiplyRow(a, b, c, accumulate)) return;
  if (c.columns == 1 && MultiplyRow(b.Transposed(), a.Transposed(), c.Transposed(), accumulate)) {
    return;
  }
  constexpr int64_t kWidth = kTileVectors * kLanes<T>;
  for (int64_t i = 0; i < c.rows; i += kRowsInCache) {
    for (int64_t k = 0; k < a.columns; k += kPanelDepth) {
      for (int64_t j = 0; j < c.columns; j += kWidth) {
        MultiplyPanel<kTileVectors>(a.Rows(i, kRowsInCache).Columns(k, kPanelDepth),
                                    b.Rows(k, kPanelDepth).Columns(j, kWidth),
                                    c.Rows(i, kRowsInCache).Columns(j, kWidth),
                                    accumulate || k > 0);
      }
    }
  }
}
