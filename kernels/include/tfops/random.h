// Random numbers that depend on the seed and the unit of work, and never on the threads.
//
//   void Jitter(tfops::Context& ctx, tfops::In<float, 1> x, tfops::Random random,
//               tfops::Out<float, 1> y) {
//     ctx.Shard(x.size(), [&](int64_t start, int64_t limit) {
//       for (int64_t i = start; i < limit; ++i) y(i) = x(i) + random.For(i).Normal<float>();
//     });
//   }
//
//   TFOPS_OP("Jitter").Input("x: float[...]").Input("seed: random").Output("y: float[...]")
//       .Cpu(Jitter);

#ifndef TFOPS_RANDOM_H_
#define TFOPS_RANDOM_H_

#include <cmath>
#include <limits>

#include "op.h"

namespace tfops {

// The numbers of one unit. The distributions of <random> and std::shuffle accept it too.
// They come from Philox 4x32-10 (Salmon and others, 2011), which TensorFlow's own ops use.
class RandomStream {
 public:
  using result_type = uint32_t;
  static TFOPS_ANYWHERE constexpr uint32_t min() { return 0; }
  static TFOPS_ANYWHERE constexpr uint32_t max() { return UINT32_MAX; }

  TFOPS_ANYWHERE RandomStream(uint64_t key, uint64_t stream, uint64_t first_block = 0)
      : key_(key), stream_(stream), block_(first_block) {}

  // Returns 32 random bits.
  TFOPS_ANYWHERE uint32_t operator()() {
    if (used_ == 4) Refill();
    return words_[used_++];
  }

  TFOPS_ANYWHERE uint64_t Bits64() {
    const uint64_t low = (*this)();
    return low | uint64_t{(*this)()} << 32;
  }

  // Returns a number in [0, 1). It has only as many digits as T, so that it never rounds to 1.
  template <class T = float>
  TFOPS_ANYWHERE Wide<Plain<T>> Uniform() {
    static_assert(std::is_floating_point_v<Wide<Plain<T>>>, "for whole numbers, use Below");
    if constexpr (sizeof(Wide<Plain<T>>) == sizeof(float)) {
      constexpr int kDigits = std::numeric_limits<Plain<T>>::digits;
      return ((*this)() >> (32 - kDigits)) * (1.f / (1 << kDigits));
    } else {
      return (Bits64() >> 11) * 0x1p-53;
    }
  }

  // Returns a normally distributed number with the mean 0 and the standard deviation 1.
  template <class T = float>
  TFOPS_ANYWHERE Wide<Plain<T>> Normal() {
    using Real = Wide<Plain<T>>;
    const Real radius = std::sqrt(-2 * std::log(1 - Uniform<Real>()));
    return radius * std::cos(Real(6.283185307179586) * Uniform<Real>());
  }

  // Returns a whole number in [0, limit), each with the same probability.
  TFOPS_ANYWHERE int64_t Below(int64_t limit) {
#ifndef __CUDA_ARCH__
    if (limit <= 0) internal::FailWith("Below was given the limit ", limit);
#endif
    // The lowest values are rejected, so that the number of the others is a multiple of the limit.
    const uint64_t count = limit, rejected = -count % count;
    uint64_t bits = Bits64();
    while (bits < rejected) bits = Bits64();
    return bits % count;
  }

 private:
  TFOPS_ANYWHERE void Refill() {
    uint32_t a = block_, b = block_ >> 32, c = stream_, d = stream_ >> 32;
    uint32_t key_low = key_, key_high = key_ >> 32;
    for (int round = 0; round < 10; ++round) {
      const uint64_t first = uint64_t{0xD2511F53} * a, second = uint64_t{0xCD9E8D57} * c;
      a = (second >> 32) ^ b ^ key_low;
      c = (first >> 32) ^ d ^ key_high;
      b = second;
      d = first;
      key_low += 0x9E3779B9;
      key_high += 0xBB67AE85;
    }
    words_[0] = a, words_[1] = b, words_[2] = c, words_[3] = d;
    used_ = 0;
    ++block_;
  }

  uint64_t key_, stream_, block_;
  uint32_t words_[4] = {};
  int used_ = 4;
};

// The parameter for an input that is declared as "seed: random".
class Random {
 public:
  // The seed is scrambled, so that seeds such as [0, 1] and [0, 2] share no stream.
  TFOPS_INLINE Random(int64_t first, int64_t second) {
    RandomStream scrambled(0, second, first);
    key_ = scrambled.Bits64();
    first_stream_ = scrambled.Bits64();
  }

  // Within one call, the same unit gives the same numbers again. Keep the stream to draw several.
  TFOPS_ANYWHERE RandomStream For(int64_t unit) const { return {key_, first_stream_ + unit}; }

 private:
  uint64_t key_, first_stream_;
};

#pragma GCC visibility push(hidden)
namespace internal {

template <>
struct Binding<Random> {
  static constexpr TfOpsParameter kParameter = Describe<int64_t>(kTfOpsSeed, 1);
  static Random Make(TfOpsCall*, const Argument& given) {
    const auto* seed = static_cast<const int64_t*>(given.data);
    return {seed[0], seed[1]};
  }
};

}  // namespace internal
#pragma GCC visibility pop
}  // namespace tfops

#endif  // TFOPS_RANDOM_H_
