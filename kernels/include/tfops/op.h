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
// This includes no TensorFlow header. It describes the op in the terms of abi.h. The OpKernel and
// the shape function are in the host, which is compiled once and linked into each library.

#ifndef TFOPS_OP_H_
#define TFOPS_OP_H_

#include <cstdint>

#include "elements.h"
#include "internal/binding.h"
#include "internal/context.h"
#include "internal/deriving.h"
#include "internal/functions.h"
#include "internal/standard_library.h"
#include "internal/views.h"
#include "internal/with_derivative.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// Unoptimised, clang keeps the address of a function that is passed to anything but a C ellipsis.
template <class Launcher>
#if defined(__clang__) && !defined(__OPTIMIZE__)
constexpr bool kLeavesNoAddress = !std::is_function_v<Launcher>;
#else
constexpr bool kLeavesNoAddress = true;
#endif

// Each clause takes its `line` from the caller, so that an error can point at the clause.
class OpBuilder {
 public:
  TFOPS_AT_LOAD OpBuilder(TfOpsEntry* entry, const char* name, const char* file, int line,
                          bool is_defined_elsewhere)
      : entry_(entry),
        op_(new TfOpsOp{sizeof(TfOpsOp), TFOPS_ABI_VERSION, Copy(name), file, line,
                        is_defined_elsewhere, nullptr, nullptr}),
        clauses_end_(&op_->clauses),
        kernels_(&op_->kernels) {}

  // "name: dtype[dimensions]", as in "boxes: T[..., count, 4]". A list of tensors has an attribute
  // for its length: "maps: levels * T[height[i], width[i], channels]". An input that
  // may be None is "bias: optional T[channels]".
  OpBuilder& Input(const char* spec, const char* doc = "", int line = __builtin_LINE()) {
    return Add(kTfOpsInput, spec, doc, line);
  }

  // As for Input. "?" stands for a size that the function chooses. With "if with_indices" after the
  // shape, the output is empty unless that condition on attributes holds.
  OpBuilder& Output(const char* spec, const char* doc = "", int line = __builtin_LINE()) {
    return Add(kTfOpsOutput, spec, doc, line);
  }

  // "name: type bounds = default", as in "width: int >= 1 = 2".
  OpBuilder& Attr(const char* spec, const char* doc = "", int line = __builtin_LINE()) {
    return Add(kTfOpsAttr, spec, doc, line);
  }

  // A condition on dimensions and attributes, as in "cols % width == 0". If the `rule` is given in
  // words, an error shows those words in place of the formula.
  OpBuilder& Require(const char* condition, const char* rule = "", int line = __builtin_LINE()) {
    return Add(kTfOpsRequire, condition, rule, line);
  }

  // Names a computed size, as in "bins = cols / width". Errors explain the size by its `meaning`.
  OpBuilder& Dim(const char* spec, const char* meaning = "", int line = __builtin_LINE()) {
    return Add(kTfOpsDim, spec, meaning, line);
  }

  // Runs the function with subnormal numbers intact. TensorFlow's threads read them as zero.
  OpBuilder& KeepSubnormals(int line = __builtin_LINE()) {
    return Add(kTfOpsKeepSubnormals, "", "", line);
  }

  // Promises that the results at one index of a leading "..." depend on the inputs at that index
  // alone. tf.vectorized_map and Jacobians then make one call in place of a loop.
  OpBuilder& Batched(int line = __builtin_LINE()) { return Add(kTfOpsBatched, "", "", line); }

  // Names another op of this library that computes the gradient. See docs/gradients.md.
  OpBuilder& Gradient(const char* op_name, int line = __builtin_LINE()) {
    return Add(kTfOpsGradient, op_name, "", line);
  }

  // Text for Python's help(). Its first line is the summary.
  OpBuilder& Doc(const char* text, int line = __builtin_LINE()) {
    return Add(kTfOpsDoc, "", text, line);
  }

  // Calls add_clauses(*this), so that an op and its gradients can share clauses.
  template <class Function>
  OpBuilder& With(Function add_clauses) {
    add_clauses(*this);
    return *this;
  }

  // Functions, TFOPS_TYPES or TFOPS_DIFFERENTIABLE. Each function takes the context, the inputs,
  // the outputs and the attributes.
  template <class... Kernels>
  OpBuilder& Cpu(Kernels... kernels) {
    (AddKernels<Target::kCpu>(kernels_, kernels), ...);
    return *this;
  }

  // As for Cpu, with a GpuContext. A build without CUDA needs only their declarations.
#if (defined(GOOGLE_CUDA) && GOOGLE_CUDA) || defined(__CUDACC__)
  template <class... Launchers>
  OpBuilder& Gpu(Launchers... launchers) {
    (AddKernels<Target::kGpu>(kernels_, launchers), ...);
    return *this;
  }
#else
  template <class... Launchers, class = std::enable_if_t<(kLeavesNoAddress<Launchers> && ...)>>
  TFOPS_INLINE OpBuilder& Gpu(const Launchers&...) {
    (AddLeftOut(kernels_, static_cast<const std::decay_t<Launchers>*>(nullptr)), ...);
    return *this;
  }
  TFOPS_INLINE OpBuilder& Gpu(...) { return *this; }
#endif

  // Initialising one of these from the finished chain of clauses shows the op to the host.
  struct Published {
    Published(const OpBuilder& builder) {
      builder.entry_->op = builder.op_;
      if (builder.entry_->when_ready) builder.entry_->when_ready(builder.op_);
    }
  };

 private:
  // The text of a clause may be a temporary string.
  static TFOPS_INLINE const char* Copy(const char* text) {
    return __builtin_strdup(text ? text : "");
  }

  TFOPS_AT_LOAD OpBuilder& Add(TfOpsClauseKind kind, const char* text, const char* doc, int line) {
    auto* clause = new TfOpsClause{nullptr, kind, Copy(text), Copy(doc), line};
    *clauses_end_ = clause;
    clauses_end_ = &clause->next;
    return *this;
  }

  TfOpsEntry* entry_;
  TfOpsOp* op_;
  const TfOpsClause** clauses_end_;
  KernelList kernels_;
};

}  // namespace tfops::internal
#pragma GCC visibility pop

#define TFOPS_INTERNAL_JOIN(a, b) a##b
#define TFOPS_INTERNAL_OP(name, number, is_defined_elsewhere)                                  \
  TFOPS_ENTRY TFOPS_INTERNAL_JOIN(tfops_entry_, number);                                       \
  [[maybe_unused]] static const ::tfops::internal::OpBuilder::Published TFOPS_INTERNAL_JOIN(   \
      tfops_op_, number) =                                                                     \
      ::tfops::internal::OpBuilder(&TFOPS_INTERNAL_JOIN(tfops_entry_, number), name, __FILE__, \
                                   __LINE__, is_defined_elsewhere)

#define TFOPS_OP(name) TFOPS_INTERNAL_OP(name, __COUNTER__, false)

// Adds kernels to an op that another library defines. Give it the same clauses as that op has.
#define TFOPS_KERNELS(name) TFOPS_INTERNAL_OP(name, __COUNTER__, true)

#define TFOPS_INTERNAL_INSTANTIATE(function) \
  [](auto* tfops_null) { return function<std::remove_pointer_t<decltype(tfops_null)>>; }

// The function template, once for each of the types.
#define TFOPS_TYPES(function, ...) \
  ::tfops::internal::MakeForTypes<__VA_ARGS__>(TFOPS_INTERNAL_INSTANTIATE(function))

// The same, with derivatives. They come from running the function on numbers that record.
#define TFOPS_DIFFERENTIABLE(function, ...) \
  ::tfops::internal::MakeDifferentiable<__VA_ARGS__>(TFOPS_INTERNAL_INSTANTIATE(function))

#endif  // TFOPS_OP_H_
