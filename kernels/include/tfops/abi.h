// The C interface between an op and its host, which is the code that runs the op in a framework.
//
// TFOPS_OP writes the op's side for you. The op's object file holds a TfOpsOp, which the host finds
// and reads. The op reaches the host only through the TfOpsHost table that comes with each call.
// No exception crosses this interface: a function that can fail returns a TfOpsStatus.
//
// A struct that starts with struct_size may gain members at its end, and a reader must check the
// size before using them. Any other change needs a new TFOPS_ABI_VERSION.

#ifndef TFOPS_ABI_H_
#define TFOPS_ABI_H_

#include <stddef.h>
#include <stdint.h>

#define TFOPS_ABI_VERSION 2
#define TFOPS_MAX_DIMS 8

#ifdef __cplusplus
extern "C" {
#endif

// These have the numbers of absl::StatusCode.
typedef enum TfOpsCode {
  kTfOpsOk = 0,
  kTfOpsInvalidArgument = 3,
  kTfOpsResourceExhausted = 8,
  kTfOpsInternal = 13,
} TfOpsCode;

typedef struct TfOpsStatus {
  TfOpsCode code;
  char* message;  // Null, or from malloc. Whoever receives the status frees the message.
} TfOpsStatus;

// These have the numbers of tensorflow::DataType.
typedef enum TfOpsDType {
  kTfOpsNoDType = 0,
  kTfOpsFloat = 1,
  kTfOpsDouble = 2,
  kTfOpsInt32 = 3,
  kTfOpsUInt8 = 4,
  kTfOpsInt16 = 5,
  kTfOpsInt8 = 6,
  kTfOpsString = 7,
  kTfOpsComplex64 = 8,
  kTfOpsInt64 = 9,
  kTfOpsBool = 10,
  kTfOpsBFloat16 = 14,
  kTfOpsUInt16 = 17,
  kTfOpsComplex128 = 18,
  kTfOpsHalf = 19,
  kTfOpsUInt32 = 22,
  kTfOpsUInt64 = 23,
} TfOpsDType;

// ---- What the host passes to a kernel ----

// One element of an attribute. The dtype says which member holds it; a bool is an integer.
typedef struct TfOpsItem {
  TfOpsDType dtype;
  int64_t integer;
  double real;
  const char* text;
  size_t length;
} TfOpsItem;

typedef struct TfOpsText {
  const char* data;
  size_t length;
} TfOpsText;

// How an index below `size`, into the broadcast dimensions, becomes an index into an input's own:
// it is the sum of index / divisor % size * stride over the runs of dimensions that the input has.
typedef struct TfOpsBroadcast {
  int64_t size;
  int run_count;
  struct {
    int64_t divisor, size, stride;
  } runs[TFOPS_MAX_DIMS / 2];
} TfOpsBroadcast;

// The value of one parameter. A kernel gets an array: its inputs, its outputs, then its attributes.
// A ragged tensor takes two places, for its values and then its row splits. The `data` of a string
// tensor is for read_text and write_text alone, and that of a state is the op's own object.
typedef struct TfOpsArgument {
  const char* name;              // Null for an optional tensor that is absent or not wanted.
  void* data;                    // A tensor's elements, or a TfOpsArgument for each one of a list.
  int64_t dims[TFOPS_MAX_DIMS];  // An attribute or a list has its length in dims[0].
  const TfOpsItem* items;        // An attribute's elements. They last until the kernel's destroy.
  int output;                    // An output's number, as allocate_output takes it.
  const TfOpsBroadcast* broadcast;
} TfOpsArgument;

// The work of one Shard.
typedef struct TfOpsWork {
  size_t struct_size;
  TfOpsStatus (*run)(const void* closure, int64_t start, int64_t limit);
  const void* closure;
  int64_t total;
  const int64_t* cost_per_unit;  // In processor cycles. If it is null, the host times the work.
  int is_uneven;                 // Whether some units take much longer than others.
} TfOpsWork;

typedef struct TfOpsCall TfOpsCall;
typedef TfOpsStatus (*TfOpsFinish)(TfOpsCall* call, void* data, int are_outputs_wanted);

// What a kernel may ask of its host, from any block of a Shard too.
typedef struct TfOpsHost {
  size_t struct_size;
  TfOpsStatus (*shard)(TfOpsCall* call, const TfOpsWork* work);
  int (*count_threads)(TfOpsCall* call);
  TfOpsStatus (*allocate_scratch)(TfOpsCall* call, const int64_t* dims, int rank,
                                  size_t element_bytes, void** data);
  void (*free_scratch)(TfOpsCall* call, void* data);
  // Takes one size for each "?" in the output's shape, or for each that has no size yet.
  TfOpsStatus (*allocate_output)(TfOpsCall* call, int output, const int64_t* sizes, int size_count,
                                 TfOpsArgument* allocated);
  TfOpsText (*read_text)(TfOpsCall* call, const void* data, int64_t index);
  TfOpsStatus (*write_text)(TfOpsCall* call, void* data, int64_t index, TfOpsText text);
  // Has `finish` run exactly once, even if this fails. It runs when the kernel has returned, and
  // may still write to the outputs if `are_outputs_wanted`.
  TfOpsStatus (*defer)(TfOpsCall* call, TfOpsFinish finish, void* data);
} TfOpsHost;

// What a GPU kernel gets as well.
typedef struct TfOpsGpu {
  size_t struct_size;
  void* stream;  // A cudaStream_t.
  int is_deterministic;
  TfOpsStatus (*check)(int cuda_error);
  TfOpsStatus (*finish)(void* stream, int wait);  // Reports any launch that failed.
} TfOpsGpu;

// One run of a kernel. The host keeps its own data behind these members.
struct TfOpsCall {
  const TfOpsHost* host;
  const TfOpsGpu* gpu;  // Null on the CPU.
};

// Asks for a derivative of the outputs, taken along each of the given directions in turn. Arrays
// have one element for each input or output tensor, so a list takes several. Null stands for zeros,
// or for a result that is not wanted. Each tensor has the dtype and the shape of its partner.
//
// Without `weights`, the result for an output goes where `run` would write that output. With them,
// the results are the gradient of the weighted sum of those derivatives, and no output has data.
typedef struct TfOpsDerivative {
  size_t struct_size;
  int direction_count;               // At most 2, or 1 with weights.
  const void* const* directions[2];  // By input.
  const void* const* weights;        // By output.
  const int64_t* weight_sizes;       // By output, in elements, since a "?" is not known yet.
  void* const* gradients;            // By input.
} TfOpsDerivative;

// ---- What an op tells the host ----

typedef enum TfOpsRole {
  kTfOpsIn,
  kTfOpsOut,  // An output, or an input that is a variable.
  kTfOpsDynamicOut,
  kTfOpsValue,  // An attribute, or a scalar input in the CPU's memory.
  kTfOpsBroadcastIn,
  kTfOpsSeed,  // Two int64 numbers in the CPU's memory.
  kTfOpsState,
  kTfOpsConstState,
} TfOpsRole;

typedef enum TfOpsCount {
  kTfOpsOne,
  kTfOpsList,
  kTfOpsOptional,
  kTfOpsRagged,     // The values of a ragged tensor.
  kTfOpsRowSplits,  // It follows them, and has their role.
} TfOpsCount;

// The class of a state. The host owns the objects, and locks them for each call.
typedef struct TfOpsStateClass {
  size_t struct_size;
  TfOpsStatus (*create)(const TfOpsText* saved, void** object);  // Null stands for a new state.
  TfOpsStatus (*save)(void* object, void (*write)(void* sink, TfOpsText bytes), void* sink);
  void (*destroy)(void* object);
} TfOpsStateClass;

// The type in which a kernel takes one argument. The host checks it against the signature.
typedef struct TfOpsParameter {
  TfOpsRole role;
  TfOpsCount count;
  TfOpsDType dtype;
  int rank;
  int is_struct_member;
  int is_recorded;  // Whether the kernel's `derive` step follows derivatives through it.
  const TfOpsStateClass* state;
} TfOpsParameter;

typedef enum TfOpsDevice { kTfOpsCpu, kTfOpsGpu } TfOpsDevice;

// The code for one device and one choice of dtypes. Any of its steps may be null.
typedef struct TfOpsKernel {
  size_t struct_size;
  const struct TfOpsKernel* next;
  TfOpsDevice device;
  const TfOpsParameter* parameters;
  int parameter_count;
  void (*function)(void);  // The author's function, which `run` calls. Not null if `run` is not.

  // Runs once for each node of a graph. Only the attributes among the arguments are set.
  TfOpsStatus (*create)(const TfOpsArgument* arguments, void** state);
  // Runs before the first call, and again when the shapes change. No tensor has data yet. Calls
  // with other shapes may be running on other threads.
  TfOpsStatus (*prepare)(void* state, const TfOpsArgument* arguments);
  // May run on several threads at once. Without it, the kernel is only checked against the
  // signature, as a GPU kernel is in a build without CUDA.
  TfOpsStatus (*run)(const struct TfOpsKernel* kernel, void* state, TfOpsCall* call,
                     const TfOpsArgument* arguments);
  void (*destroy)(void* state);

  // Like `run`, but computes a derivative. If any kernel has it, the host defines a second op.
  TfOpsStatus (*derive)(const struct TfOpsKernel* kernel, TfOpsCall* call,
                        const TfOpsArgument* arguments, const TfOpsDerivative* derivative);
  const void* data;  // For the op's own use.
} TfOpsKernel;

// Each is the method of the same name in op.h.
typedef enum TfOpsClauseKind {
  kTfOpsInput,
  kTfOpsOutput,
  kTfOpsAttr,
  kTfOpsRequire,
  kTfOpsBatched,
  kTfOpsDoc,
  kTfOpsDim,
  kTfOpsKeepSubnormals,
  kTfOpsGradient,
} TfOpsClauseKind;

typedef struct TfOpsClause {
  const struct TfOpsClause* next;
  TfOpsClauseKind kind;
  const char* text;
  const char* doc;
  int line;
} TfOpsClause;

typedef struct TfOpsOp {
  size_t struct_size;
  int abi_version;  // It stays in this place in every version.
  const char* name;
  const char* file;
  int line;
  int is_defined_elsewhere;  // Whether these are only kernels, for another library's op.
  const TfOpsClause* clauses;
  const TfOpsKernel* kernels;
} TfOpsOp;

// Each op puts one of these in the linker section that TFOPS_ENTRY names, where the host looks
// when the library is loaded. C++ fills in `op` in a static initializer. If the link order makes
// the host look first, the host sets `when_ready`, and the initializer then calls it.
typedef struct TfOpsEntry {
  const TfOpsOp* op;
  void (*when_ready)(const TfOpsOp* op);
} TfOpsEntry;

#if __has_attribute(no_reorder)
#define TFOPS_ENTRY __attribute__((used, section("tfops_ops"), no_reorder)) static TfOpsEntry
#else
#define TFOPS_ENTRY __attribute__((used, section("tfops_ops"))) static TfOpsEntry
#endif

#ifdef __cplusplus
}  // extern "C"
#endif

#endif  // TFOPS_ABI_H_
