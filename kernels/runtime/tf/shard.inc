// Context::Shard, on top of tensorflow::Shard.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <mutex>

#include "call.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tfops::internal {
namespace {

// Shard uses more threads from about 200,000 cost units up. This puts that at the amount of work
// that pays for waking them, which benchmarks/shard_speed.py shows.
constexpr double kCostPerNanosecond = 3;
constexpr double kWorthThreadsNanoseconds = 200'000 / kCostPerNanosecond;
// A shorter time may be one cache miss or page fault, and says nothing about the other units.
constexpr int64_t kTellingNanoseconds = 5'000;
constexpr int64_t kSampledShare = 16;

int64_t Now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Runs the blocks of one Shard, and keeps their exceptions from TensorFlow's threads.
class Blocks {
 public:
  Blocks(Call& call, Work work, bool timed)
      : threads_(*call.context->device()->tensorflow_cpu_worker_threads()), work_(work), timed_(timed) {}

  bool HasThreads() const {
    return std::min(threads_.num_threads, tf::GetPerThreadMaxParallelism()) > 1;
  }

  void Run(int64_t first, int64_t count, double cost_per_unit) {
    if (count == 0) return;
    // Shard multiplies the two, unchecked.
    const int64_t cost = std::min(cost_per_unit, 0x1p62 / count);
    tf::Shard(threads_.num_threads, threads_.workers, count, cost,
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

void CheckNotNegative(const char* name, int64_t value) {
  if (value < 0) throw std::invalid_argument(Cat("Shard was given a ", name, " of ", value));
}

}  // namespace

void ShardWithCost(void* call, int64_t total, int64_t cost_per_unit, Work work) {
  CheckNotNegative("total", total);
  CheckNotNegative("cost", cost_per_unit);
  Blocks(Call::From(call), work, /*timed=*/false).Run(0, total, cost_per_unit);
}

void ShardTimed(void* opaque, int64_t total, Work work) {
  CheckNotNegative("total", total);
  Call& call = Call::From(opaque);
  Blocks blocks(call, work, /*timed=*/true);
  if (total < 2 || !blocks.HasThreads()) return ShardWithCost(opaque, total, 0, work);

  UnitCost& learnt = call.costs.At(reinterpret_cast<const void*>(work.run));
  // Waking threads for nothing wastes microseconds, and not waking them can waste seconds. So the
  // first call takes its work to be dear.
  double per_unit = learnt.NanosecondsPerUnit(total, call.elements).value_or(1e9);
  int64_t sampled = 0;
  if (per_unit * total < kWorthThreadsNanoseconds) {
    // For the same reason, work that should be cheap has to show that it is.
    sampled = (total + kSampledShare - 1) / kSampledShare;
    blocks.Run(0, sampled, 0);
    const double seen = blocks.nanoseconds();
    per_unit = seen < kTellingNanoseconds ? 0 : seen / sampled;
  }
  // Shard takes a whole number, and a unit may cost less than one.
  const bool worth_threads = per_unit * (total - sampled) >= kWorthThreadsNanoseconds;
  blocks.Run(sampled, total - sampled, worth_threads ? 1 + per_unit * kCostPerNanosecond : 0);
  learnt.Record(total, call.elements, blocks.nanoseconds());
}

}  // namespace tfops::internal
