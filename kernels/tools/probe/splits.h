// Cuts the work of a Shard or ParallelFor as the check asks, whatever its cost.

#pragma once

#include "lockstep.h"
#include "overlap.h"
#include "tensorflow.h"

namespace tfops::probe {

enum class Cut : int32_t { kNatural, kWhole, kUnits, kUneven };
enum class Order : int32_t { kForward, kReversed, kThreads, kLockstep, kWatched };

struct SplitCounts {
  int64_t calls, most_units;
};

class Splits {
 public:
  // While one exists, this thread's calls go to TensorFlow unchanged, as nested calls must.
  class Unforced {
   public:
    Unforced() { ++depth_; }
    ~Unforced() { --depth_; }
  };

  void Force(Cut cut, Order order, uint64_t seed) {
    cut_ = cut;
    order_ = order;
    seed_ = seed;
    calls_ = most_units_ = 0;
  }

  bool IsOn() const { return cut_ != Cut::kNatural; }

  bool Forces(Pool* pool, int64_t total) const {
    return IsOn() && depth_ == 0 && total > 0 && ThreadCount(pool) > 1 && ThreadId(pool) < 0;
  }

  SplitCounts counts() const { return {calls_, most_units_}; }

  // Blocks of a `fixed_size` were promised to the caller, so only their order is forced.
  void Run(Pool* pool, int64_t total, int64_t fixed_size, const Work& work) {
    const int64_t call = calls_++;
    most_units_ = std::max<int64_t>(most_units_, fixed_size ? (total - 1) / fixed_size + 1 : total);
    std::vector<Block> blocks = fixed_size ? Even(total, fixed_size) : CutUp(total);
    const Unforced unforced;
    if (order_ == Order::kWatched) return overlaps.Run(blocks, work);
    if (order_ == Order::kReversed) std::reverse(blocks.begin(), blocks.end());

    // Stepping is slow, so an op that shards in a loop is stepped only in its first calls.
    const bool in_lockstep = order_ == Order::kLockstep && call < kMaxLocksteps;
    const int wanted = in_lockstep ? 2 : order_ == Order::kThreads ? ThreadCount(pool) : 1;
    const size_t threads = std::min<size_t>(wanted, blocks.size());
    if (in_lockstep) lockstep.Prepare(kInstructionsOfBlocks, seed_);
    OnThreads(pool, threads, [&](size_t thread) {
      if (in_lockstep && threads == 2) lockstep.Join();
      for (size_t i = thread; i < blocks.size(); i += threads) {
        work(blocks[i].start, blocks[i].limit);
      }
      if (in_lockstep && threads == 2) Stepper::Stop();
    });
  }

 private:
  static constexpr int64_t kMaxBlocks = 4096, kMaxLocksteps = 4, kInstructionsOfBlocks = 1500;

  static std::vector<Block> Even(int64_t total, int64_t size) {
    std::vector<Block> blocks;
    for (int64_t start = 0; start < total; start = blocks.back().limit) {
      blocks.push_back({start, start + std::min(size, total - start)});
    }
    return blocks;
  }

  std::vector<Block> CutUp(int64_t total) const {
    if (cut_ == Cut::kWhole) return Even(total, total);
    if (cut_ == Cut::kUnits) {
      const int64_t most = order_ == Order::kWatched ? overlaps.MaxBlocks() : kMaxBlocks;
      return Even(total, ((total - 1) / most + 1) | 1);  // Odd, to fit no vector's width.
    }
    Random random(seed_);
    std::vector<Block> blocks;
    for (int64_t start = 0; start < total; start = blocks.back().limit) {
      blocks.push_back(
          {start, start + std::min(1 + random.Below(total * 2 / 3 + 1), total - start)});
    }
    return blocks;
  }

  // The pool's own threads take part, since a kernel may keep scratch for each of their ids.
  template <class Task>
  static void OnThreads(Pool* pool, size_t threads, const Task& task) {
    std::atomic<size_t> running = threads - 1;
    for (size_t thread = 1; thread < threads; ++thread) {
      Schedule(pool, [&, thread] {
        const Unforced unforced;
        task(thread);
        --running;
      });
    }
    task(0);
    while (running > 0) sched_yield();
  }

  static inline thread_local int depth_ = 0;
  Cut cut_ = Cut::kNatural;
  Order order_ = Order::kForward;
  uint64_t seed_ = 0;
  std::atomic<int64_t> calls_ = 0, most_units_ = 0;
};

inline Splits splits;

}  // namespace tfops::probe
