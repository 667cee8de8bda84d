// What a kernel has learnt about the work that it gives to Shard.

#ifndef TFOPS_RUNTIME_UNIT_COSTS_H_
#define TFOPS_RUNTIME_UNIT_COSTS_H_

#include <atomic>
#include <cstdint>
#include <optional>

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// The last timing of one use of Shard. Concurrent calls may mix their fields, which can only make
// an estimate worse.
class UnitCost {
 public:
  // `elements` is the size of the call's tensors. When that changes, the work is taken to change
  // with it, since a unit that is a row may have grown while the number of rows has not.
  std::optional<double> NanosecondsPerUnit(int64_t total, int64_t elements) const {
    const int64_t last_total = total_.load(kRelaxed), last_elements = elements_.load(kRelaxed);
    if (last_total == 0) return std::nullopt;
    const double nanoseconds = nanoseconds_.load(kRelaxed);
    if (elements == last_elements) return nanoseconds / last_total;
    return nanoseconds * (elements + 1) / (last_elements + 1) / total;
  }

  void Record(int64_t total, int64_t elements, int64_t nanoseconds) {
    nanoseconds_.store(nanoseconds, kRelaxed);
    elements_.store(elements, kRelaxed);
    total_.store(total, kRelaxed);
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  std::atomic<int64_t> total_ = 0, elements_ = 0, nanoseconds_ = 0;
};

// A UnitCost for each place in a kernel function that calls Shard.
class UnitCosts {
 public:
  UnitCost& At(const void* place) {
    for (int i = 0; i < kPlaces - 1; ++i) {
      const void* owner = places_[i].load(std::memory_order_relaxed);
      if (!owner && places_[i].compare_exchange_strong(owner, place)) return costs_[i];
      if (owner == place) return costs_[i];
    }
    return costs_[kPlaces - 1];  // Any further places share it.
  }

 private:
  static constexpr int kPlaces = 16;
  std::atomic<const void*> places_[kPlaces - 1] = {};
  UnitCost costs_[kPlaces];
};

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_RUNTIME_UNIT_COSTS_H_
