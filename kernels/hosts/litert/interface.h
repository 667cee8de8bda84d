// The part of LiteRT's C interface (tflite/core/c/common.h) that this host uses.
//
// LiteRT's wheels have no headers. Members that are not used only keep the others in their places,
// and a struct that LiteRT allocates ends at its last member of interest. layout.h checks these
// declarations against the runtime that has loaded the library.

#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(hidden)
namespace tfops::internal::litert {

enum class Status : int { kOk = 0, kError = 1 };

enum class Type : int {
  kFloat32 = 1,
  kInt32 = 2,
  kUInt8 = 3,
  kInt64 = 4,
  kString = 5,
  kBool = 6,
  kInt16 = 7,
  kComplex64 = 8,
  kInt8 = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kComplex128 = 12,
  kUInt64 = 13,
  kUInt32 = 16,
  kUInt16 = 17,
  kBFloat16 = 19,
};

enum class Allocation : int {
  kInModel = 1,         // A constant.
  kDynamic = 4,         // It is on the heap, and gets its size while the model runs.
  kSetWhenPrepared = 5  // A constant for as long as the inputs keep their shapes.
};

constexpr int32_t kCustomOp = 32;
constexpr int kNoBufferHandle = -1;
constexpr int64_t kAllowsDynamicTensors = 1;

// Its elements follow it in one block from malloc.
struct IntArray {
  int size;

  int* begin() { return &size + 1; }
  int* end() { return begin() + size; }
};

struct Context;
struct Delegate;

// Tensors are in an array, so the size of this struct matters too.
struct Tensor {
  Type type;
  void* data;
  IntArray* dims;
  float unused_scale;
  int32_t unused_zero_point;
  Allocation allocation;
  size_t bytes;
  const void* unused_owner_and_name[2];
  Delegate* delegate;
  int buffer_handle;
  bool unused_flags[2];
  struct {
    int type;
    void* parameters;
  } unused_quantization;
  const void* unused_sparsity_and_declared_dims[2];
};

struct Node {
  IntArray* inputs;
  IntArray* outputs;
  IntArray* unused_working_tensors[2];
  void* kernel;  // What Registration::init returned.
  void* unused_builtin_options;
  const char* custom_options;
  int custom_options_size;
};

// LiteRT adds members at the end of the two structs that a delegate fills in. A later runtime finds
// zeros there, which ask for its defaults.
struct RoomToGrow {
  void* zeros[16];
};
static_assert(sizeof(void*) == 8, "on a 32-bit machine, the room would displace other arguments");

struct Registration {
  void* (*init)(Context* context, const char* partition, size_t unused_length);
  void (*free)(Context* context, void* kernel);
  Status (*prepare)(Context* context, Node* node);
  Status (*invoke)(Context* context, Node* node);
  void* unused_profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int version;
  void* unused_other_interfaces[2];
  uint64_t unused_inplace_flags;
  RoomToGrow room;
};

// One subgraph of a model: a signature, a branch, or the body or the condition of a loop.
struct Context {
  size_t tensor_count;
  Status (*GetExecutionPlan)(Context*, IntArray** node_indices);
  Tensor* tensors;
  void* unused_implementation;
  Status (*ResizeTensor)(Context*, Tensor*, IntArray* dims_to_own);
  void (*ReportError)(Context*, const char* format, ...);
  void* unused_add_tensors;
  Status (*GetNodeAndRegistration)(Context*, int node_index, Node**, Registration**);
  Status (*ReplaceNodes)(Context*, Registration, const IntArray* node_indices, Delegate*);
  int thread_count;  // It is -1 if the application has not chosen one.
};

// The nodes that one of a delegate's kernels replaces.
struct Partition {
  Delegate* delegate;
  IntArray* node_indices;
};

struct Delegate {
  void* data;
  Status (*Prepare)(Context*, Delegate*);
  void* unused_buffer_functions[3];
  int64_t flags;
  void* unused_opaque_builder;
  RoomToGrow room;
};

}  // namespace tfops::internal::litert
#pragma GCC visibility pop
