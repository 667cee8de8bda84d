// An op from one signature and one function. See docs/writing_ops.md.
//
//   void Twice(tfops::Context& ctx, tfops::In<float, 1> x, tfops::Out<float, 1> y) {
//     ctx.Shard(y.size(), [&](int64_t start, int64_t limit) {
//       for (int64_t i = start; i < limit; ++i) y(i) = 2 * x(i);
//     });
//   }
//
//   TFOPS_OP("Twice").Input("x: float[...]").Output("y: float[...]").Cpu(Twice);
//
// No TensorFlow header is included. The OpKernel and the shape function are in kernels/core,
// which is compiled once and linked into each library.

#ifndef TFOPS_OP_H_
#define TFOPS_OP_H_

#include <cstdint>

#include "elements.h"
#include "internal/binding.h"
#include "internal/context.h"
#include "internal/gpu_context.h"
#include "internal/views.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// Unoptimised, clang keeps the address of a function that is passed to anything but a C ellipsis.
template <class Launcher>
#if defined(__clang__) && !defined(__OPTIMIZE__)
constexpr bool kLeavesNoAddress = !std::is_function_v<Launcher>;
#else
constexpr bool kLeavesNoAddress = true;
#endif

// `line` lets an error in a clause point at it.
class OpBuilder {
 public:
  OpBuilder(const char* name, const char* file, int line) : op_(BeginOp(name, file, line)) {}

  // "name: dtype[dimensions]", as in "boxes: T[..., count, 4]". A list of tensors has an attribute
  // for its length: "maps: levels * T[height[i], width[i], channels]".
  OpBuilder& Input(const char* spec, const char* doc = "", int line = __builtin_LINE()) {
    return Add(ClauseKind::kInput, spec, doc, line);
  }

  // Likewise. "?" stands for a size that the function chooses.
  OpBuilder& Output(const char* spec, const char* doc = "", int line = __builtin_LINE()) {
    return Add(ClauseKind::kOutput, spec, doc, line);
  }

  // "name: type bounds = default", as in "width: int >= 1 = 2".
  OpBuilder& Attr(const char* spec, const char* doc = "", int line = __builtin_LINE()) {
    return Add(ClauseKind::kAttr, spec, doc, line);
  }

  // A condition on dimensions and attributes, as in "cols % width == 0".
  OpBuilder& Require(const char* condition, int line = __builtin_LINE()) {
    return Add(ClauseKind::kRequire, condition, "", line);
  }

  // Promises that the results at one index of a leading "..." depend on the inputs at that index
  // alone. tf.vectorized_map and Jacobians then make one call in place of a loop.
  OpBuilder& Batched(int line = __builtin_LINE()) {
    return Add(ClauseKind::kBatched, "", "", line);
  }

  // Text for Python's help(). Its first line is the summary.
  OpBuilder& Doc(const char* text, int line = __builtin_LINE()) {
    return Add(ClauseKind::kDoc, "", text, line);
  }

  // Calls add_clauses(*this), so that an op and its gradients can share clauses.
  template <class Function>
  OpBuilder& With(Function add_clauses) {
    add_clauses(*this);
    return *this;
  }

  // Functions, or TFOPS_TYPES. Each takes the context, the inputs, the outputs and the attributes.
  template <class... Kernels>
  OpBuilder& Cpu(Kernels... kernels) {
    (AddKernels<Role::kCpu>(op_, kernels), ...);
    return *this;
  }

  // Likewise, with a GpuContext. A build without CUDA needs only their declarations.
#if (defined(GOOGLE_CUDA) && GOOGLE_CUDA) || defined(__CUDACC__)
  template <class... Launchers>
  OpBuilder& Gpu(Launchers... launchers) {
    (AddKernels<Role::kGpu>(op_, launchers), ...);
    return *this;
  }
#else
  template <class... Launchers, class = std::enable_if_t<(kLeavesNoAddress<Launchers> && ...)>>
  TFOPS_INLINE OpBuilder& Gpu(const Launchers&...) {
    (AddLeftOut(op_, static_cast<const std::decay_t<Launchers>*>(nullptr)), ...);
    return *this;
  }
  TFOPS_INLINE OpBuilder& Gpu(...) { return *this; }
#endif

  struct Registered {
    Registered(const OpBuilder& builder) { RegisterOp(builder.op_); }
  };

 private:
  OpBuilder& Add(ClauseKind kind, const char* text, const char* doc, int line) {
    AddClause(op_, kind, text, doc, line);
    return *this;
  }

  Declaration* op_;
};

}  // namespace tfops::internal
#pragma GCC visibility pop

#define TFOPS_INTERNAL_JOIN(a, b) a##b
#define TFOPS_INTERNAL_OP(name, number)                                                       \
  [[maybe_unused]] static const ::tfops::internal::OpBuilder::Registered TFOPS_INTERNAL_JOIN( \
      tfops_op_, number) = ::tfops::internal::OpBuilder(name, __FILE__, __LINE__)

#define TFOPS_OP(name) TFOPS_INTERNAL_OP(name, __COUNTER__)

// The function template, once for each of the types.
#define TFOPS_TYPES(function, ...)              \
  ::tfops::internal::MakeForTypes<__VA_ARGS__>( \
      [](auto* tfops_null) { return &function<std::remove_pointer_t<decltype(tfops_null)>>; })

#endif  // TFOPS_OP_H_
