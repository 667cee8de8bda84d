// The probe is preloaded into the child processes of tfops.check, ahead of TensorFlow and the C
// library. There it stands in for Shard, ParallelFor and the allocation of tensors, so it works on
// any op, however that was built. It includes no TensorFlow header and is not linked to TensorFlow.
//
// This file holds what it exports: those stand-ins, and the controls that isolation/probe.py calls.

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <new>

#include "buffers.h"
#include "lockstep.h"
#include "overlap.h"
#include "splits.h"
#include "tensorflow.h"

using namespace tfops::probe;

#define TFOPS_EXPORT extern "C" __attribute__((visibility("default")))

// Memory. Tensors come from posix_memalign, or in newer releases from C++'s aligned new.

TFOPS_EXPORT int posix_memalign(void** result, size_t alignment, size_t size) noexcept {
  if (buffers.Takes(alignment)) {
    if (size > buffers.guards.largest) return ENOMEM;
    if ((*result = buffers.Allocate(size))) {
      lockstep.OnAllocation();
      return 0;
    }
  }
  static const auto real = Next<decltype(posix_memalign)>("posix_memalign");
  return real(result, alignment, size);
}

// The usual one rounds the size up, which would hide a small overrun. The usual delete calls free.
void* operator new(size_t size, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  void* result;
  const size_t bytes = std::max(static_cast<size_t>(alignment), sizeof(void*));
  return posix_memalign(&result, bytes, size) == 0 ? result : nullptr;
}

TFOPS_EXPORT void free(void* data) noexcept {
  if (buffers.Owns(data)) return buffers.Free(data);
  static decltype(free)* real;
  static thread_local bool looking = false;  // dlsym may free something itself.
  if (!real && !looking) {
    looking = true;
    real = Next<decltype(free)>("free");
  }
  if (real) real(data);
}

// TensorFlow.

TFOPS_EXPORT void Shard(int, Pool*, int64_t, int64_t, Work) __asm__(TFOPS_SHARD);
void Shard(int max_parallelism, Pool* pool, int64_t total, int64_t cost, Work work) {
  // A caller that allows one thread may rely on getting one block.
  const bool may_split = max_parallelism > 1 && MaxParallelism() > 1;
  if (may_split && splits.Forces(pool, total)) return splits.Run(pool, total, 0, work);
  const Splits::Unforced unforced;
  TFOPS_REAL(Shard, TFOPS_SHARD)(max_parallelism, pool, total, cost, std::move(work));
}

TFOPS_EXPORT void ByCost(Pool*, int64_t, int64_t, const Work&) __asm__(TFOPS_BY_COST);
void ByCost(Pool* pool, int64_t total, int64_t cost, const Work& work) {
  if (splits.Forces(pool, total)) return splits.Run(pool, total, 0, work);
  TFOPS_REAL(ByCost, TFOPS_BY_COST)(pool, total, cost, work);
}

TFOPS_EXPORT void BySize(Pool*, int64_t, int64_t, const Work&) __asm__(TFOPS_BY_SIZE);
void BySize(Pool* pool, int64_t size, int64_t total, const Work& work) {
  if (size > 0 && splits.Forces(pool, total)) return splits.Run(pool, total, size, work);
  TFOPS_REAL(BySize, TFOPS_BY_SIZE)(pool, size, total, work);
}

TFOPS_EXPORT void ByParams(Pool*, int64_t, const Params&, const Work&) __asm__(TFOPS_BY_PARAMS);
void ByParams(Pool* pool, int64_t total, const Params& params, const Work& work) {
  if (params.IsValid() && splits.Forces(pool, total)) {
    return splits.Run(pool, total, params.FixedSize(), work);
  }
  TFOPS_REAL(ByParams, TFOPS_BY_PARAMS)(pool, total, params, work);
}

TFOPS_EXPORT void IdsByCost(Pool*, int64_t, int64_t, const IdWork&) __asm__(TFOPS_IDS_BY_COST);
void IdsByCost(Pool* pool, int64_t total, int64_t cost, const IdWork& work) {
  if (splits.Forces(pool, total)) return splits.Run(pool, total, 0, WithWorkerId(pool, work));
  TFOPS_REAL(IdsByCost, TFOPS_IDS_BY_COST)(pool, total, cost, work);
}

TFOPS_EXPORT void IdsByParams(Pool*, int64_t, const Params&,
                              const IdWork&) __asm__(TFOPS_IDS_BY_PARAMS);
void IdsByParams(Pool* pool, int64_t total, const Params& params, const IdWork& work) {
  if (params.IsValid() && splits.Forces(pool, total)) {
    return splits.Run(pool, total, params.FixedSize(), WithWorkerId(pool, work));
  }
  TFOPS_REAL(IdsByParams, TFOPS_IDS_BY_PARAMS)(pool, total, params, work);
}

// For the runtime of TFOPS_OP, which otherwise cuts off a sample of the work to time it.
TFOPS_EXPORT bool tfops_forces_splits() { return splits.IsOn(); }

// Controls.

TFOPS_EXPORT bool tfops_guard(const Guards* guards) { return buffers.Start(*guards); }

TFOPS_EXPORT int64_t tfops_buffer_count() { return buffers.count(); }

TFOPS_EXPORT int64_t tfops_buffer_number(const void* data) { return buffers.NumberOf(data); }

TFOPS_EXPORT void tfops_take_overrun(int64_t first_buffer, Overrun* overrun) {
  *overrun = buffers.TakeOverrun(first_buffer);
}

TFOPS_EXPORT void tfops_force(Cut cut, Order order, uint64_t seed) {
  splits.Force(cut, order, seed);
}

TFOPS_EXPORT void tfops_split_counts(SplitCounts* counts) { *counts = splits.counts(); }

TFOPS_EXPORT void tfops_watch(int64_t buffer, int64_t element_bytes, bool examine) {
  overlaps.Watch(buffer, element_bytes, examine);
}

TFOPS_EXPORT void tfops_overlap(Overlap* overlap) { *overlap = overlaps.found(); }

TFOPS_EXPORT void tfops_interleave_calls(int64_t allocation, uint64_t seed) {
  lockstep.MeetAtAllocation(allocation, seed);
}
