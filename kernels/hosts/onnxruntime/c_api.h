// The part of ONNX Runtime's C API that this host uses. Its wheels have no headers.
//
// The API is a table of functions that only ever grows at its end, so each function is declared
// here by its place in the table.

#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(hidden)
namespace tfops::ort {

// ONNX Runtime 1.17 has this version, and was the first to lend its threads to custom ops.
constexpr uint32_t kApiVersion = 17;

struct CustomOp;
struct Domain;
struct KernelContext;
struct KernelInfo;
struct SessionOptions;
struct Status;  // Null stands for success. Whoever receives one releases it.
struct TensorInfo;
struct Value;

enum ErrorCode : int { kFail = 1, kInvalidArgument = 2 };

// These have the numbers of ONNX's TensorProto.DataType.
enum ElementType : int {
  kAnyType = 0,
  kFloat = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kDouble = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kBFloat16 = 16,
};

class Api {
 public:
#define TFOPS_ORT_FUNCTION(slot, name, ...)                         \
  template <class... Arguments>                                     \
  auto name(Arguments... arguments) const {                         \
    using Function = __VA_ARGS__;                                   \
    return reinterpret_cast<Function*>(table_[slot])(arguments...); \
  }

  TFOPS_ORT_FUNCTION(0, CreateStatus, Status*(ErrorCode, const char*))
  TFOPS_ORT_FUNCTION(2, GetErrorMessage, const char*(const Status*))
  TFOPS_ORT_FUNCTION(26, CreateCustomOpDomain, Status*(const char*, Domain**))
  TFOPS_ORT_FUNCTION(27, CustomOpDomain_Add, Status*(Domain*, const CustomOp*))
  TFOPS_ORT_FUNCTION(28, AddCustomOpDomain, Status*(SessionOptions*, Domain*))
  TFOPS_ORT_FUNCTION(51, GetTensorMutableData, Status*(Value*, void**))
  TFOPS_ORT_FUNCTION(53, GetStringTensorDataLength, Status*(const Value*, size_t*))
  TFOPS_ORT_FUNCTION(54, GetStringTensorContent,
                     Status*(const Value*, void* bytes, size_t, size_t* starts, size_t))
  TFOPS_ORT_FUNCTION(60, GetTensorElementType, Status*(const TensorInfo*, ElementType*))
  TFOPS_ORT_FUNCTION(61, GetDimensionsCount, Status*(const TensorInfo*, size_t*))
  TFOPS_ORT_FUNCTION(62, GetDimensions, Status*(const TensorInfo*, int64_t*, size_t))
  TFOPS_ORT_FUNCTION(65, GetTensorTypeAndShape, Status*(const Value*, TensorInfo**))
  TFOPS_ORT_FUNCTION(87, KernelInfoGetAttribute_string,
                     Status*(const KernelInfo*, const char* name, char*, size_t*))
  TFOPS_ORT_FUNCTION(90, KernelContext_GetInput, Status*(const KernelContext*, size_t, Value**))
  TFOPS_ORT_FUNCTION(91, KernelContext_GetOutput,
                     Status*(KernelContext*, size_t, const int64_t* dims, size_t, Value**))
  TFOPS_ORT_FUNCTION(93, ReleaseStatus, void(Status*))
  TFOPS_ORT_FUNCTION(99, ReleaseTensorTypeAndShapeInfo, void(TensorInfo*))
  TFOPS_ORT_FUNCTION(230, KernelInfo_GetInputCount, Status*(const KernelInfo*, size_t*))
  TFOPS_ORT_FUNCTION(231, KernelInfo_GetOutputCount, Status*(const KernelInfo*, size_t*))
  TFOPS_ORT_FUNCTION(233, KernelInfo_GetOutputName,
                     Status*(const KernelInfo*, size_t, char*, size_t*))
  TFOPS_ORT_FUNCTION(252, GetResizedStringTensorElementBuffer,
                     Status*(Value*, size_t index, size_t length, char**))
  TFOPS_ORT_FUNCTION(274, KernelContext_ParallelFor,
                     Status*(const KernelContext*, void (*)(void*, size_t), size_t total,
                             size_t batches, void*))
#undef TFOPS_ORT_FUNCTION

 private:
  void (*table_[275])();
};

struct ApiBase {
  const Api* (*GetApi)(uint32_t version);  // Returns null if the runtime is older than that.
  const char* (*GetVersionString)();
};

constexpr int kVariadic = 2, kDefaultMemory = 0;

// The runtime reads this struct, so its members must stay in this order.
struct CustomOp {
  uint32_t version;
  void* (*CreateKernel)(const CustomOp*, const Api*, const KernelInfo*);
  const char* (*GetName)(const CustomOp*);
  const char* (*GetExecutionProviderType)(const CustomOp*);
  ElementType (*GetInputType)(const CustomOp*, size_t);
  size_t (*GetInputTypeCount)(const CustomOp*);
  ElementType (*GetOutputType)(const CustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const CustomOp*);
  void (*KernelCompute)(void* kernel, KernelContext*);
  void (*KernelDestroy)(void* kernel);
  int (*GetInputCharacteristic)(const CustomOp*, size_t);
  int (*GetOutputCharacteristic)(const CustomOp*, size_t);
  int (*GetInputMemoryType)(const CustomOp*, size_t);
  int (*GetVariadicInputMinArity)(const CustomOp*);
  int (*GetVariadicInputHomogeneity)(const CustomOp*);
  int (*GetVariadicOutputMinArity)(const CustomOp*);
  int (*GetVariadicOutputHomogeneity)(const CustomOp*);
  Status* (*CreateKernelV2)(const CustomOp*, const Api*, const KernelInfo*, void** kernel);
  Status* (*KernelComputeV2)(void* kernel, KernelContext*);
  Status* (*InferOutputShapeFn)(const CustomOp*, void* context);
  int (*GetStartVersion)(const CustomOp*);
  int (*GetEndVersion)(const CustomOp*);
};

}  // namespace tfops::ort
#pragma GCC visibility pop
