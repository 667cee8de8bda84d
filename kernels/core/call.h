// One run of a kernel. A host derives from Call, and supplies its framework's tensors and threads.

#ifndef TFOPS_CORE_CALL_H_
#define TFOPS_CORE_CALL_H_

#include <functional>

#include "shapes.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

struct Layout;
class ShardTimings;

// Inputs and outputs are numbered tensor by tensor, so a list takes several numbers. A method
// reports a failure by throwing.
class Call : public TfOpsCall {
 public:
  Call();

  virtual int InputRank(int input) const = 0;
  virtual int64_t InputDim(int input, int axis) const = 0;
  virtual void* InputData(int input) const = 0;

  virtual bool IsOutputWanted(int output) const = 0;
  virtual bool IsOutputAllocated(int output) const = 0;
  virtual void* AllocateOutput(int output, const Dims& dims) = 0;

  // Returns memory that is aligned to 64 bytes, or null if there is not enough.
  virtual void* AllocateScratch(int64_t bytes) = 0;
  virtual void FreeScratch(void* data) = 0;

  virtual int CountThreads() const = 0;
  // Runs block(start, limit) over [0, total), as tensorflow::Shard does. The block does not throw.
  virtual void Shard(int64_t total, int64_t cycles_per_unit,
                     const std::function<void(int64_t, int64_t)>& block) = 0;

  // Instance::Run sets these.
  const Signature* signature = nullptr;
  const Layout* layout = nullptr;
  ShardTimings* timings = nullptr;

 protected:
  ~Call() = default;
};

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_CALL_H_
