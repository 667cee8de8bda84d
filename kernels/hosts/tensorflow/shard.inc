// Context::Shard, on top of tensorflow::Shard.

#include <tfops/op_kernel.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <exception>
#include <functional>
#include <mutex>

#include "call.h"
#include "tensorflow/core/util/work_sharder.h"
#include "watchers.h"

namespace tfops::internal {
namespace {

// Shard counts in cycles, and uses more than one thread from about 210,000 of them.
constexpr double kCyclesPerNanosecond = 3, kCyclesForThreads = 250'000;
// A shorter time may be one cache miss or page fault, and says nothing about the other units.
constexpr int64_t kTellingNanoseconds = 5'000;
constexpr int64_t kSampledShare = 16;
constexpr double kSurprise = 3;  // How much dearer than expected a sample must be, to be believed.

int64_t Now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Runs the blocks of one Shard, and keeps their exceptions from TensorFlow's threads.
class Blocks {
 public:
  Blocks(Call& call, Work work, bool timed)
      : threads_(*call.context->device()->tensorflow_cpu_worker_threads()),
        work_(work),
        timed_(timed) {}

  void Run(int64_t first, int64_t count, double cost_per_unit) {
    if (count == 0) return;
    // Shard multiplies the two, unchecked.
    const int64_t cost = std::min(cost_per_unit, 0x1p62 / count);
    tf::Shard(
        threads_.num_threads, threads_.workers, count, cost,
        [this, first](int64_t start, int64_t limit) { RunOne(first + start, first + limit); });
    if (failure_) std::rethrow_exception(failure_);
  }

  int64_t nanoseconds() const { return nanoseconds_; }

 private:
  // The failure that is kept is the one that a single thread would have met first.
  void RunOne(int64_t start, int64_t limit) {
    if (start > failed_start_.load(std::memory_order_relaxed)) return;
    // A Shard inside a block must not wait for threads that are all waiting too.
    tf::ScopedPerThreadMaxParallelism no_nesting(1);
    const int64_t began = timed_ ? Now() : 0;
    try {
      work_.run(work_.closure, start, limit);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (start < failed_start_) {
        failed_start_ = start;
        failure_ = std::current_exception();
      }
    }
    if (timed_) nanoseconds_.fetch_add(Now() - began, std::memory_order_relaxed);
  }

  const tf::DeviceBase::CpuWorkerThreads& threads_;
  const Work work_;
  const bool timed_;
  std::atomic<int64_t> nanoseconds_ = 0, failed_start_ = INT64_MAX;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

// Each use of Shard has a lambda, and so a function, of its own.
const void* PlaceOf(Work work) { return reinterpret_cast<const void*>(work.run); }

void CheckNotNegative(const char* name, int64_t value) {
  if (value < 0) throw std::invalid_argument(Cat("Shard was given a ", name, " of ", value));
}

}  // namespace

int CountThreads(void* call) { return UsableThreads(Call::From(call).context); }

void ShardWithCost(void* call, int64_t total, int64_t cost_per_unit, Work work) {
  CheckNotNegative("total", total);
  CheckNotNegative("cost", cost_per_unit);
  const WatchedShard watched(PlaceOf(work), total, /*is_timed=*/false);
  Blocks(Call::From(call), work, /*timed=*/false).Run(0, total, cost_per_unit);
}

void ShardTimed(void* opaque, int64_t total, Work work) {
  CheckNotNegative("total", total);
  Call& call = Call::From(opaque);
  Blocks blocks(call, work, /*timed=*/true);
  const int threads = std::min<int64_t>(CountThreads(opaque), total);
  const WatchedShard watched(PlaceOf(work), total, /*is_timed=*/true);
  if (threads < 2 || watched.IsSteered())
    return Blocks(call, work, /*timed=*/false).Run(0, total, 0);

  ShardTiming& timing = call.timings.At(PlaceOf(work));
  const double elements = call.layout.elements;
  // Waking threads for nothing wastes microseconds, and not waking them can waste seconds. So the
  // first call takes its work to be dear.
  double expected = timing.ExpectedWork(total, elements).value_or(1e12);
  int64_t done = 0;
  if (!timing.WorthThreads(expected, threads)) {
    // For the same reason, work that should be cheap has to show that it is.
    done = (total + kSampledShare - 1) / kSampledShare;
    blocks.Run(0, done, 0);
    const double sampled = 1.0 * blocks.nanoseconds() * total / done;
    if (blocks.nanoseconds() < kTellingNanoseconds || sampled < kSurprise * expected) {
      blocks.Run(done, total - done, 0);
      return timing.RecordAlone(total, elements, threads, blocks.nanoseconds());
    }
    expected = sampled;
  }

  const double cycles = std::max(expected * kCyclesPerNanosecond, kCyclesForThreads);
  const int64_t began = Now();
  blocks.Run(done, total - done, std::ceil(cycles / (total - done)));
  timing.Record(total, elements, blocks.nanoseconds(), Now() - began);
}

}  // namespace tfops::internal
