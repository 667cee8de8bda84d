// The ways to compute a gradient, from the leanest to the most general.
//
// Nothing says in advance whether a function's units are independent. So a pass assumes that they
// are, and checks that as it goes. If it is wrong, it stops, and the next one assumes less.

#pragma once

#include "shadows.h"

namespace tfops::internal {
namespace {

enum class Method {
  // A few units at a time are recorded, swept and forgotten. No other unit, and no later code, may
  // use their numbers. A term of `y(i) += term` gets its gradient at once, so y(i) is not read.
  kSpendSums,
  kForgetUnits,  // The same, but a unit may read the outputs that it wrote.
  kKeepAll,      // Everything is recorded. Then the Shards are swept in reverse, each in parallel.
  kOneThread,    // The units of one Shard use each other's numbers, as under a mutex.
};

struct Settings {
  bool Forgets() const { return method < Method::kKeepAll; }

  Method method;
  int threads;
  // The memory that tapes may fill. Zero stands for small tapes, which are kept between calls.
  double budget = 0;
};

Settings FirstSettings(const Shadows& shadows, int threads) {
  const Method lean = shadows.is_second_order() ? Method::kForgetUnits : Method::kSpendSums;
  return {shadows.unwatched() ? Method::kKeepAll : lean, std::max(threads, 1)};
}

// What stopped a pass. Several threads may each add a reason.
enum Obstacle {
  kReadsSpentOutput = 1,
  kSharesNumbers = 2,
  kUnitIsTooLong = 4,
  kTapeIsFull = 8,
};

[[noreturn]] void ThrowOutOfMemory(double budget) {
  char* message = static_cast<char*>(std::malloc(512));
  if (!message) throw std::bad_alloc();
  std::snprintf(message, 512,
                "the gradient needs more than the %.1f GB of memory that are left for it, at 24 "
                "bytes for each operation. Operations are forgotten only inside a Shard whose "
                "units each write their own outputs, which nothing else reads. Use smaller units "
                "or a smaller batch, or compute on tfops::Value(x) where no derivative is needed",
                budget / 1e9);
  tfops_throw_status({kTfOpsResourceExhausted, message});
}

// Throws if nothing is left to try. `has_spent_sums` tells whether kSpendSums made a difference.
Settings SettingsAfter(Settings settings, int obstacles, bool has_spent_sums) {
  if (obstacles & (kUnitIsTooLong | kTapeIsFull)) {
    if (settings.budget == 0) {
      settings.budget = std::max(BytesForTapes(settings.threads + 1), 1.0);
    } else if (!(obstacles & kTapeIsFull) && settings.threads > 1) {
      settings.threads = 1;  // One unit then has all of the memory.
    } else {
      ThrowOutOfMemory(settings.budget);
    }
  } else if (settings.Forgets()) {
    const bool is_sums_fault = has_spent_sums && !(obstacles & kSharesNumbers);
    settings.method = is_sums_fault ? Method::kForgetUnits : Method::kKeepAll;
  } else if (settings.method == Method::kKeepAll) {
    settings.method = Method::kOneThread;
  } else {
    throw std::runtime_error(
        "a result depends on a number that was not recorded. Write every element of each output "
        "and of scratch before reading it, use no threads but those of ctx.Shard, and keep no T "
        "in a static variable");
  }
  return settings;
}

}  // namespace
}  // namespace tfops::internal
