// Runs the chunks of one Shard in parallel, and lets them finish in order.

#pragma once

#include <tfops/internal/errors.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <vector>

namespace tfops::internal {
namespace {

// Chunks depend on the number of units alone. That fixes the order of every sum.
constexpr int kMaxChunks = 64;

class Chunks {
 public:
  // Each takes the number of a worker, which no other running chunk has, and that of a chunk.
  using Step = std::function<void(int worker, int chunk)>;

  // The host times each use of Shard by its function, so there are several to choose from.
  static constexpr size_t kPlaces = 8;

  Chunks(int count, int workers, Step compute, Step finish)
      : count_(count), compute_(std::move(compute)), finish_(std::move(finish)), failed_(count) {
    while (workers > 0) idle_.push_back(--workers);
  }

  // Throws the exception of the lowest chunk that failed.
  void Run(TfOpsCall& call, size_t place, const int64_t* cost_per_chunk) {
    const TfOpsWork work = {sizeof work,    Runners(std::make_index_sequence<kPlaces>())[place],
                            this,           count_,
                            cost_per_chunk, /*is_uneven=*/true};
    ThrowIfError(call.host->shard(&call, &work));
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  using Runner = TfOpsStatus (*)(const void*, int64_t, int64_t);

  template <size_t kPlace>
  static TfOpsStatus RunBlock(const void* self, int64_t start, int64_t limit) {
    TFOPS_RETURN_STATUS_OF(
        const_cast<Chunks*>(static_cast<const Chunks*>(self))->Work(limit - start));
  }

  template <size_t... kPlace>
  static std::array<Runner, kPlaces> Runners(std::index_sequence<kPlace...>) {
    return {&RunBlock<kPlace>...};
  }

  // A block takes the next chunks, whichever its own range is. So a chunk only ever waits for
  // chunks that are running, and a busy pool cannot deadlock.
  void Work(int64_t share) {
    std::unique_lock lock(mutex_);
    for (; share > 0; --share) {
      changed_.wait(lock, [this] { return !idle_.empty(); });
      const int chunk = claimed_++, worker = idle_.back();
      idle_.pop_back();
      Unlocked(lock, compute_, worker, chunk);
      WaitForTurn(lock, chunk);
      Unlocked(lock, finish_, worker, chunk);
      ++finished_;
      idle_.push_back(worker);
      changed_.notify_all();
    }
  }

  // The wait is usually shorter than the time that a sleeping thread needs to wake.
  void WaitForTurn(std::unique_lock<std::mutex>& lock, int chunk) {
    constexpr int kSpins = 100'000;
    lock.unlock();
    for (int spin = 0; spin < kSpins && finished_ != chunk; ++spin) continue;
    lock.lock();
    changed_.wait(lock, [&] { return finished_ == chunk; });
  }

  void Unlocked(std::unique_lock<std::mutex>& lock, const Step& step, int worker, int chunk) {
    if (chunk >= failed_) return;
    lock.unlock();
    try {
      step(worker, chunk);
      lock.lock();
    } catch (...) {
      lock.lock();
      if (chunk < failed_) failed_ = chunk, failure_ = std::current_exception();
    }
  }

  const int count_;
  const Step compute_, finish_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<int> idle_;
  int claimed_ = 0, failed_;
  std::atomic<int> finished_ = 0;
  std::exception_ptr failure_;
};

}  // namespace
}  // namespace tfops::internal
