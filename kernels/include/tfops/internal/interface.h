// What the headers and the compiled runtime say to each other. Both end up in one library, so
// this may change from release to release.

#ifndef TFOPS_INTERNAL_INTERFACE_H_
#define TFOPS_INTERNAL_INTERFACE_H_

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(hidden)
namespace tfops::internal {

constexpr int kMostDims = 8;

// Numbered as tensorflow::DataType is.
enum class DType {
  kNone = 0,
  kFloat = 1,
  kDouble = 2,
  kInt32 = 3,
  kUInt8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kString = 7,
  kComplex64 = 8,
  kInt64 = 9,
  kBool = 10,
  kBFloat16 = 14,
  kUInt16 = 17,
  kComplex128 = 18,
  kHalf = 19,
  kUInt32 = 22,
  kUInt64 = 23,
};

// One element of an attribute, or one part of a message.
struct Item {
  DType dtype;
  int64_t integer;
  double real;
  const char* text;
  size_t length;
};

// The C++ type of one of a kernel function's parameters.
struct Parameter {
  enum Kind { kIn, kOut, kDynamicOut, kValue, kList };
  Kind kind;
  DType dtype;
  int rank;
  bool is_tensor_list = false;
};

// What one call passes for a parameter.
struct Argument {
  const char* name;
  void* data;               // Of a tensor. A list of tensors has their Arguments here.
  int64_t dims[kMostDims];  // An attribute or a list has its length in the first.
  const Item* items;        // Of an attribute.
  int output;               // The number of an output.
};

enum class Device { kCpu, kGpu };

struct Kernel {
  Device device;
  void (*function)();
  // Null for a launcher that a build without CUDA leaves out.
  void (*invoke)(void (*function)(), void* call, const Argument* arguments);
};

// A function of [start, limit), with its captures.
struct Work {
  void (*run)(const void* closure, int64_t start, int64_t limit);
  const void* closure;
};

// `call` is the runtime's state for one run of a kernel. All of these throw on failure.
void ShardWithCost(void* call, int64_t total, int64_t cost_per_unit, Work work);
void ShardTimed(void* call, int64_t total, Work work);
int CountThreads(void* call);
void* AllocateScratch(void* call, const int64_t* dims, int rank, size_t element_bytes);
void FreeScratch(void* call, void* data) noexcept;
Argument AllocateOutput(void* call, int output, const int64_t* sizes, int size_count);
[[noreturn]] void Fail(const Item* parts, int part_count);
// `access` is how the index was written: "()", "[]" or ".dim()".
[[noreturn]] void FailBounds(const char* name, const int64_t* dims, int rank, const char* access,
                             const int64_t* index, int index_count);
void* DeviceContextOf(void* call);  // A tensorflow::DeviceContext, or null.

// These are in kernels/hosts/tensorflow/gpu, which is linked only beside the CUDA runtime.
void* BeginLaunches(void* call);  // Returns the stream.
void EndLaunches(void* stream, bool wait);
void CheckCuda(int error);
bool WantsDeterminism();

// A TFOPS_OP is collected clause by clause, then checked and registered as a whole.
enum class ClauseKind { kInput, kOutput, kAttr, kRequire, kBatched, kDoc };
struct Declaration;
Declaration* BeginOp(const char* name, const char* file, int line);
void AddClause(Declaration* op, ClauseKind kind, const char* text, const char* doc, int line);
void AddKernel(Declaration* op, const Kernel& kernel, const Parameter* parameters, int count);
void RegisterOp(Declaration* op);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_INTERNAL_INTERFACE_H_
