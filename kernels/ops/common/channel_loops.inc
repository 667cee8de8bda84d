// Covering any number of channels with vectors. Include it in a file of TFOPS_LOOPS.

// Compilers make poor code of a vector with one lane, so that is a plain number here.
template <int N, class T>
TFOPS_INLINE auto Read(const T* from) {
  if constexpr (N == 1) {
    return static_cast<Wide<T>>(*from);
  } else {
    return Load<N>(from);
  }
}

template <int N, class T, class Values>
TFOPS_INLINE void Write(T* to, Values values, [[maybe_unused]] bool stream = false) {
  if constexpr (N == 1) {
    *to = values;
  } else {
    Store<N>(to, values, stream);
  }
}

// Calls job.Take on K * N channels at a time, and on the remaining channels in ever smaller steps.
template <int N, int K, class Job>
TFOPS_INLINE void CoverChannels(const Job& job, int64_t channel, int64_t count) {
  for (; channel + K * N <= count; channel += K * N) job.template Take<N, K>(channel);
  if (channel == count) return;
  if constexpr (K > 1) {
    CoverChannels<N, K / 2>(job, channel, count);
  } else if constexpr (N > 1) {
    CoverChannels<(N > 4 ? 4 : 1), 1>(job, channel, count);
  }
}
