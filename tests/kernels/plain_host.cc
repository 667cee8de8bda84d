// A host with no framework. It runs each op that it is linked with on a row of the numbers 1 to 4,
// with every attribute set to the program's argument, and prints the result. See test_abi.py.

#include <cstdio>
#include <cstdlib>

#include "../../kernels/core/instance.h"

using namespace tfops::internal;

namespace {

class PlainCall final : public Call {
 public:
  int InputRank(int) const override { return 2; }
  int64_t InputDim(int, int axis) const override { return axis == 0 ? 1 : 4; }
  void* InputData(int) const override { return input; }
  bool IsOutputWanted(int) const override { return true; }
  bool IsOutputAllocated(int) const override { return !output.empty(); }
  void* AllocateOutput(int, const Dims& dims) override {
    output.resize(dims[0] * dims[1]);
    return output.data();
  }
  TfOpsText ReadText(const void*, int64_t) const override { std::abort(); }
  void WriteText(void*, int64_t, TfOpsText) override { std::abort(); }
  void* AllocateScratch(int64_t bytes) override { return aligned_alloc(64, (bytes | 63) + 1); }
  void FreeScratch(void* data) override { free(data); }
  int CountThreads() const override { return 1; }
  void Shard(int64_t total, int64_t, const std::function<void(int64_t, int64_t)>& block) override {
    for (int64_t unit = 0; unit < total; ++unit) block(unit, unit + 1);
  }

  mutable float input[4] = {1, 2, 3, 4};
  std::vector<float> output;
};

// This file is linked first, so the host looks before the C++ ops have been initialised.
std::vector<const TfOpsOp*> ops;
const bool kHasLooked = (VisitOps([](const TfOpsOp* op) { ops.push_back(op); }), true);

}  // namespace

int main(int, char** arguments) {
  for (const TfOpsOp* op : ops) {
    try {
      const Signature signature = ReadOp(*op);
      const AttrValue value = {{std::atoi(arguments[1]), 0, ""}};
      Instance instance(signature, signature.kernels[0], {signature.attrs.size(), value});
      PlainCall first, second;
      instance.Run(first);
      instance.Run(second);
      std::printf("%s", op->name);
      for (const float number : second.output) std::printf(" %g", number);
      std::puts("");
    } catch (const std::exception& error) {
      std::printf("error: %s\n", error.what());
    }
  }
}
