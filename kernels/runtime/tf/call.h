#ifndef TFOPS_RUNTIME_TF_CALL_H_
#define TFOPS_RUNTIME_TF_CALL_H_

#include <vector>

#include "../shapes.h"
#include "../unit_costs.h"
#include "status.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tfops::internal {
namespace {

// One run of a kernel function. The headers hold it as `void* call`.
struct Call {
  static Call& From(void* call) { return *static_cast<Call*>(call); }

  tf::OpKernelContext* context;
  const Signature& signature;
  UnitCosts& costs;
  std::vector<Shape> outputs;  // With kUnknown for each "?".
  int64_t elements;            // Of the inputs and the allocated outputs.
};

Argument ViewOf(const TensorSpec& spec, const Dims& dims, const tf::Tensor& tensor);
Argument Allocate(Call& call, int output, const Dims& dims);

}  // namespace
}  // namespace tfops::internal

#endif  // TFOPS_RUNTIME_TF_CALL_H_
