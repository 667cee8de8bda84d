// The arithmetic of adam.cc, which <tfops/vectors.h> compiles for each instruction set.

template <int N, class T>
TFOPS_INLINE void AdamLanes(T* w, T* m, T* v, const T* gradient, T alpha, T beta1, T beta2,
                            T epsilon) {
  const auto g = Load<N>(gradient);
  const auto mean = Load<N>(m) + (g - Load<N>(m)) * (1 - beta1);
  const auto square = Load<N>(v) + (g * g - Load<N>(v)) * (1 - beta2);
  Store<N>(m, mean);
  Store<N>(v, square);
  Store<N>(w, Load<N>(w) - alpha * mean / (Sqrt(square) + epsilon));
}

template <class T>
void AdamRun(T* w, T* m, T* v, const T* g, int64_t i, int64_t limit, T alpha, T beta1, T beta2,
             T epsilon) {
  for (; i + kLanes<T> <= limit; i += kLanes<T>) {
    AdamLanes<kLanes<T>>(w + i, m + i, v + i, g + i, alpha, beta1, beta2, epsilon);
  }
  for (; i < limit; ++i) AdamLanes<1>(w + i, m + i, v + i, g + i, alpha, beta1, beta2, epsilon);
}
