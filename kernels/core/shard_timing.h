// What a kernel has learnt about the work that it gives to Shard.

#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// Concurrent calls may mix these values, which can only make an estimate worse.
template <class T>
class Relaxed {
 public:
  Relaxed(T value) : value_(value) {}
  operator T() const { return value_.load(std::memory_order_relaxed); }
  void operator=(T value) { value_.store(value, std::memory_order_relaxed); }

 private:
  std::atomic<T> value_;
};

// The timings of one use of Shard, in nanoseconds. "Work" is the time on one thread.
class ShardTiming {
 public:
  // `elements` is the size of the call's tensors. The work is assumed to change in proportion,
  // since a unit that is a row may have grown while the number of rows has not.
  std::optional<double> ExpectedWork(int64_t total, double elements) const {
    const int64_t last_total = total_;
    if (last_total == 0) return std::nullopt;
    return elements == elements_ ? work_ * total / last_total
                                 : work_ * (elements + 1) / (elements_ + 1);
  }

  bool WorthThreads(double work, int threads) {
    const double gain = work - work / threads;
    // A close decision is sometimes reversed, to measure the overhead. It is reversed a few times
    // in a row, because threads that have slept for long are slower to wake.
    const bool close = gain > overhead_ / 3 && gain < overhead_ * 3;
    if (close) close_calls_ = (close_calls_ + 1) % 64;
    return (gain > overhead_) != (close && close_calls_ > 60);
  }

  void RecordAlone(int64_t total, double elements, int threads, double work) {
    if (shared_time_ > 0 && total == total_ && elements == elements_) {
      // One stall must not move the estimate far.
      const double last = overhead_;
      const double seen = std::clamp(shared_time_ - work / threads, last / 2, last * 1.5);
      overhead_ = std::clamp(last + (seen - last) / 3, 2e3, 3e5);
    }
    Record(total, elements, work, 0);
  }

  // `shared_time` is how long the call took, if it used threads.
  void Record(int64_t total, double elements, double work, double shared_time) {
    work_ = work;
    shared_time_ = shared_time;
    elements_ = elements;
    total_ = total;
  }

 private:
  Relaxed<int64_t> total_ = 0;
  Relaxed<double> elements_ = 0, work_ = 0, shared_time_ = 0;
  Relaxed<double> overhead_ = 40e3;  // The cost of waking threads and waiting for them.
  Relaxed<int> close_calls_ = 0;
};

// A ShardTiming for each place in a kernel function that calls Shard.
class ShardTimings {
 public:
  ShardTiming& At(const void* place) {
    for (int i = 0; i < kPlaces - 1; ++i) {
      const void* owner = places_[i].load(std::memory_order_relaxed);
      if (!owner && places_[i].compare_exchange_strong(owner, place)) return timings_[i];
      if (owner == place) return timings_[i];
    }
    return timings_[kPlaces - 1];  // Any further places share the last timing.
  }

 private:
  static constexpr int kPlaces = 16;
  std::atomic<const void*> places_[kPlaces - 1] = {};
  ShardTiming timings_[kPlaces];
};

}  // namespace tfops::internal
#pragma GCC visibility pop
