// What Context::Shard tells the probe, which only the child processes of checks and profiles have.
// Anywhere else these symbols are null, and cost one test each.

#ifndef TFOPS_RUNTIME_TF_WATCHERS_H_
#define TFOPS_RUNTIME_TF_WATCHERS_H_

#include <cstdint>

#pragma GCC visibility push(default)
extern "C" {
__attribute__((weak)) bool tfops_forces_splits();
__attribute__((weak)) bool tfops_enter_shard(const void* place, int64_t total, bool is_timed);
__attribute__((weak)) void tfops_leave_shard();
}
#pragma GCC visibility pop

namespace tfops::internal {
namespace {

// While one lives, a profile counts this thread's calls to tensorflow::Shard as one.
class WatchedShard {
 public:
  WatchedShard(const void* place, int64_t total, bool is_timed)
      : entered_(tfops_enter_shard && tfops_enter_shard(place, total, is_timed)) {}
  ~WatchedShard() {
    if (entered_) tfops_leave_shard();
  }

  // Whether the probe decides the blocks, and so needs all the work in one call.
  bool IsSteered() const { return tfops_forces_splits && tfops_forces_splits(); }

 private:
  const bool entered_;
};

}  // namespace
}  // namespace tfops::internal

#endif  // TFOPS_RUNTIME_TF_WATCHERS_H_
