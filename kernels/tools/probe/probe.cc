// The probe is preloaded into the child processes of tfops.check and tfops.profile, ahead of
// TensorFlow and the C library. There it intercepts Shard, ParallelFor, the running of a kernel
// and the allocation of tensors, so it works on any op, however that was built. It includes no
// TensorFlow header and is not linked to TensorFlow.
//
// This file holds what it exports: those replacements, and the controls that Python calls.

#include <new>

#include "buffers.h"
#include "lockstep.h"
#include "overlap.h"
#include "recorder.h"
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

// The standard aligned new rounds the size up, which would hide a small overrun. The standard
// delete calls free, so it needs no replacement.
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

namespace {

// real(total, cost, work) is TensorFlow's own function.
template <class Real>
void Intercept(Pool* pool, const Request& request, int64_t fixed_size, const Work& work,
               const Real& real) {
  // A caller that allows one thread may rely on getting one block.
  if (request.threads > 1 && splits.Forces(pool, request.total)) {
    return splits.Run(pool, request.total, fixed_size, work);
  }
  const Splits::Unforced unforced;
  if (recorder.Records()) return recorder.Run(request, work, real);
  real(request.total, request.cost, work);
}

// Each lambda has a type of its own, which identifies the call in the kernel's source.
template <class Function>
const void* PlaceOf(const Function& work) {
  return &work.target_type();
}

}  // namespace

TFOPS_EXPORT void Shard(int, Pool*, int64_t, int64_t, Work) __asm__(TFOPS_SHARD);
TFOPS_EXPORT void ByCost(Pool*, int64_t, int64_t, const Work&) __asm__(TFOPS_BY_COST);
TFOPS_EXPORT void BySize(Pool*, int64_t, int64_t, const Work&) __asm__(TFOPS_BY_SIZE);
TFOPS_EXPORT void ByParams(Pool*, int64_t, const Params&, const Work&) __asm__(TFOPS_BY_PARAMS);
TFOPS_EXPORT void IdsByCost(Pool*, int64_t, int64_t, const IdWork&) __asm__(TFOPS_IDS_BY_COST);
TFOPS_EXPORT void IdsByParams(Pool*, int64_t, const Params&,
                              const IdWork&) __asm__(TFOPS_IDS_BY_PARAMS);
TFOPS_EXPORT void Compute(Device*, Kernel*, KernelContext*) __asm__(TFOPS_COMPUTE);

// The forms of ParallelFor come down to this one, as they do in TensorFlow.
static void ParallelFor(Pool* pool, int64_t total, const Params& params, const Work& work,
                        const void* place) {
  if (!params.IsValid()) return TFOPS_REAL(ByParams, TFOPS_BY_PARAMS)(pool, total, params, work);
  const int64_t size = params.FixedSize();
  const Request request = {size ? Form::kFixedSize : Form::kParallelFor, place, total,
                           size ? 0 : *params.cost, ThreadCount(pool)};
  Intercept(pool, request, size, work, [&](int64_t count, int64_t cost, const Work& block) {
    if (size) return TFOPS_REAL(ByParams, TFOPS_BY_PARAMS)(pool, count, params, block);
    TFOPS_REAL(ByCost, TFOPS_BY_COST)(pool, count, cost, block);
  });
}

void Shard(int max_parallelism, Pool* pool, int64_t total, int64_t cost, Work work) {
  const int allowed = std::min(max_parallelism, MaxParallelism());
  const int threads = allowed > 1 ? std::min(allowed, ThreadCount(pool)) : 1;
  Intercept(pool, {Form::kShard, PlaceOf(work), total, cost, threads}, 0, work,
            [&](int64_t count, int64_t cost, const Work& block) {
              TFOPS_REAL(Shard, TFOPS_SHARD)(max_parallelism, pool, count, cost, std::cref(block));
            });
}

void ByCost(Pool* pool, int64_t total, int64_t cost, const Work& work) {
  ParallelFor(pool, total, {false, cost, {}}, work, PlaceOf(work));
}

void BySize(Pool* pool, int64_t size, int64_t total, const Work& work) {
  ParallelFor(pool, total, {true, {}, size}, work, PlaceOf(work));
}

void ByParams(Pool* pool, int64_t total, const Params& params, const Work& work) {
  ParallelFor(pool, total, params, work, PlaceOf(work));
}

void IdsByCost(Pool* pool, int64_t total, int64_t cost, const IdWork& work) {
  ParallelFor(pool, total, {false, cost, {}}, WithWorkerId(pool, work), PlaceOf(work));
}

void IdsByParams(Pool* pool, int64_t total, const Params& params, const IdWork& work) {
  ParallelFor(pool, total, params, WithWorkerId(pool, work), PlaceOf(work));
}

void Compute(Device* device, Kernel* kernel, KernelContext* context) {
  const auto real = [&] { TFOPS_REAL(Compute, TFOPS_COMPUTE)(device, kernel, context); };
  // The kernels that pass arguments and results have names such as _Arg.
  if (lockstep.MeetsAtStart() && OpNameOf(kernel, context)[0] != '_') lockstep.Join();
  recorder.IsOn() ? recorder.RunKernel(OpNameOf(kernel, context), real) : real();
}

// core/shard.h calls these for a TFOPS_OP.

TFOPS_EXPORT bool tfops_forces_splits() { return splits.IsOn() || recorder.Steers(); }

TFOPS_EXPORT bool tfops_enter_shard(const void* place, int64_t total, bool is_timed) {
  if (!recorder.Records()) return false;
  recorder.Enter({is_timed ? Form::kTimedShard : Form::kShard, place, total, 0, 1});
  return true;
}

TFOPS_EXPORT void tfops_leave_shard() { recorder.Leave(); }

// Controls for checks.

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

// Controls for profiles.

TFOPS_EXPORT void tfops_start_recording(int64_t max_records) { recorder.Start(max_records); }

TFOPS_EXPORT bool tfops_stop_recording() { return recorder.Stop(); }

struct Records {
  const void* data;
  size_t count;
};

TFOPS_EXPORT void tfops_records(Records records[3]) {
  records[0] = {recorder.kernels.data(), recorder.kernels.size()};
  records[1] = {recorder.calls.data(), recorder.calls.size()};
  records[2] = {recorder.blocks.data(), recorder.blocks.size()};
}

TFOPS_EXPORT const char* tfops_op_name(int64_t op) { return recorder.op_names[op].c_str(); }

TFOPS_EXPORT void tfops_try_cost(int64_t site, int64_t cost) { recorder.TryCost(site, cost); }

TFOPS_EXPORT void tfops_ask_layouts(int64_t site, Layout* layouts, int64_t count) {
  recorder.AskLayouts(site, layouts, count);
}
