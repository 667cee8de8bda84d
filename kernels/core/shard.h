// The policy behind Context::Shard: whether work is worth threads, and how it is cut up.

#pragma once

#include <chrono>
#include <exception>

#include "instance.h"

// tools/probe defines these in the child processes of checks and profiles. In any other process
// they are null, and cost one test each.
#pragma GCC visibility push(default)
extern "C" {
__attribute__((weak)) bool tfops_forces_splits();
__attribute__((weak)) bool tfops_enter_shard(const void* place, int64_t total, bool is_timed);
__attribute__((weak)) void tfops_leave_shard();
}
#pragma GCC visibility pop

namespace tfops::internal {
namespace {

// tensorflow::Shard counts in cycles, and uses more than one thread from about 210,000 of them.
constexpr double kCyclesPerNanosecond = 3, kCyclesForThreads = 250'000;
// A shorter sample may be one cache miss or page fault, and says nothing about the other units.
constexpr int64_t kMinSampleNanoseconds = 5'000;
constexpr int64_t kSampledShare = 16;
// A sample overrides the estimate only if it is this many times slower.
constexpr double kSurprise = 3;

int64_t Now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Each use of Shard in a kernel has its own lambda, and so its own function.
const void* PlaceOf(const TfOpsWork& work) { return reinterpret_cast<const void*>(work.run); }

// Whether the probe chooses the blocks, and so needs all the work in one call.
bool IsSteeredByProbe() { return tfops_forces_splits && tfops_forces_splits(); }

// While one exists, a profile counts this thread's calls to the host's Shard as one.
class ProfiledShard {
 public:
  ProfiledShard(const TfOpsWork& work, int64_t total)
      : entered_(tfops_enter_shard &&
                 tfops_enter_shard(PlaceOf(work), total, /*is_timed=*/!work.cost_per_unit)) {}
  ~ProfiledShard() {
    if (entered_) tfops_leave_shard();
  }

 private:
  const bool entered_;
};

// Runs the blocks of one Shard, and keeps their errors away from the host's threads.
class Blocks {
 public:
  Blocks(Call& call, const TfOpsWork& work, bool is_timed)
      : call_(call), work_(work), is_timed_(is_timed) {}

  void Run(int64_t first, int64_t count, double cost_per_unit) {
    OnHost(count, cost_per_unit,
           [this, first](int64_t start, int64_t limit) { RunOne(first + start, first + limit); });
  }

  // The host's units are the workers here. Each claims ever shorter blocks until none is left.
  void RunClaiming(int64_t workers, double total_cost) {
    OnHost(workers, __builtin_ceil(total_cost / workers), [this, workers](int64_t, int64_t) {
      for (int64_t start = unclaimed_; start < work_.total; start = unclaimed_) {
        const int64_t limit = start + 1 + (work_.total - start - 1) / (3 * workers);
        if (unclaimed_.compare_exchange_strong(start, limit)) RunOne(start, limit);
      }
    });
  }

  int64_t nanoseconds() const { return nanoseconds_; }

 private:
  void OnHost(int64_t count, double cost, const std::function<void(int64_t, int64_t)>& block) {
    if (count == 0) return;
    // tensorflow::Shard multiplies the count by the cost, and does not check for overflow.
    call_.Shard(count, std::min(cost, 0x1p62 / count), block);
    if (failure_) std::rethrow_exception(failure_);
  }

  void RunOne(int64_t start, int64_t limit) {
    if (start > failed_start_.load(std::memory_order_relaxed)) return;
    const int64_t began = is_timed_ ? Now() : 0;
    try {
      ThrowIfError(work_.run(work_.closure, start, limit));
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (start < failed_start_) {
        failed_start_ = start;
        failure_ = std::current_exception();
      }
    }
    if (is_timed_) nanoseconds_.fetch_add(Now() - began, std::memory_order_relaxed);
  }

  Call& call_;
  const TfOpsWork& work_;
  const bool is_timed_;
  std::atomic<int64_t> nanoseconds_ = 0, unclaimed_ = 0, failed_start_ = INT64_MAX;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

void ShardTimed(Call& call, const TfOpsWork& work, int threads) {
  Blocks blocks(call, work, /*is_timed=*/true);
  ShardTiming& timing = call.timings->At(PlaceOf(work));
  const int64_t total = work.total;
  const double elements = call.layout->elements;
  // Waking threads for nothing wastes microseconds, and not waking them can waste seconds. So the
  // first call assumes that its work is expensive.
  double expected = timing.ExpectedWork(total, elements).value_or(1e12);
  int64_t done = 0;
  if (!timing.WorthThreads(expected, threads)) {
    if (work.is_uneven) {  // A sample of such units would say little about the rest.
      blocks.RunClaiming(/*workers=*/threads, /*total_cost=*/0);
      return timing.RecordAlone(total, elements, threads, blocks.nanoseconds());
    }
    // For the same reason, work that should be cheap runs a sample first, to show that it is.
    done = (total - 1) / kSampledShare + 1;
    blocks.Run(0, done, 0);
    const double sampled = 1.0 * blocks.nanoseconds() * total / done;
    if (blocks.nanoseconds() < kMinSampleNanoseconds || sampled < kSurprise * expected) {
      blocks.Run(done, total - done, 0);
      return timing.RecordAlone(total, elements, threads, blocks.nanoseconds());
    }
    expected = sampled;
  }

  const double cycles = std::max(expected * kCyclesPerNanosecond, kCyclesForThreads);
  const int64_t began = Now();
  if (work.is_uneven) {
    blocks.RunClaiming(threads, cycles);
  } else {
    blocks.Run(done, total - done, __builtin_ceil(cycles / (total - done)));
  }
  timing.Record(total, elements, blocks.nanoseconds(), Now() - began);
}

// If blocks fail, throws the error that a single thread would have met first.
void Shard(Call& call, const TfOpsWork& work) {
  const int64_t cost = work.cost_per_unit ? *work.cost_per_unit : 0;
  if (work.total < 0) ThrowInvalid("Shard was given a total of ", work.total);
  if (cost < 0) ThrowInvalid("Shard was given a cost of ", cost);
  const int threads = std::min<int64_t>(call.CountThreads(), work.total);
  // A check cuts up the units themselves, so it must not be handed the workers.
  const bool is_claiming = work.is_uneven && threads > 1 && !IsSteeredByProbe();
  const ProfiledShard profiled(work, is_claiming ? threads : work.total);
  if (!work.cost_per_unit && threads > 1 && !IsSteeredByProbe()) {
    return ShardTimed(call, work, threads);
  }
  Blocks blocks(call, work, /*is_timed=*/false);
  is_claiming ? blocks.RunClaiming(threads, 1.0 * cost * work.total)
              : blocks.Run(0, work.total, cost);
}

}  // namespace
}  // namespace tfops::internal
