// The one OpKernel behind every TFOPS_OP.

#ifndef TFOPS_RUNTIME_TF_KERNEL_H_
#define TFOPS_RUNTIME_TF_KERNEL_H_

#include <tfops/isa.h>
#include <tfops/op_kernel.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include "../../core/lists.h"
#include "../../core/parameters.h"
#include "attributes.h"
#include "call.h"
#include "tensorflow/core/platform/denormal.h"

namespace tfops::internal {
namespace {

class DeclaredKernel : public NamedKernel {
 public:
  DeclaredKernel(tf::OpKernelConstruction* context, const Signature& signature,
                 const TypedKernel& kernel)
      : NamedKernel(context), signature_(signature), entry_(kernel.entry) {
    try {
      if (ChosenIsa().error) throw std::invalid_argument(ChosenIsa().error);
      attrs_ = ReadAttrs(signature, context);
      written_out_ = WriteOutLists(signature, attrs_);
      const size_t first = signature.inputs.size() + signature.outputs.size();
      for (size_t i = 0; i < attrs_.size(); ++i) AddItems(i, kernel.parameters[first + i]);
    } catch (...) {
      context->SetStatus(StatusOfException(signature.name));
    }
  }

  void Compute(tf::OpKernelContext* context) override {
    try {
      Run(context);
    } catch (...) {
      context->SetStatus(StatusOfException(signature_.name));
    }
  }

 private:
  void AddItems(size_t attr, Parameter parameter) {
    const AttrSpec& spec = signature_.attrs[attr];
    const std::string objection = NarrowingObjection(spec, attrs_[attr], parameter);
    if (!objection.empty()) throw std::invalid_argument(objection);
    std::vector<Item>& items = items_.emplace_back();
    for (const auto& [integer, real, text] : attrs_[attr]) {
      items.push_back({spec.dtype, integer, real, text.data(), text.size()});
    }
  }

  // Its inputs and outputs are numbered as the context's are.
  const Signature& tensors() const { return written_out_ ? *written_out_ : signature_; }

  std::shared_ptr<const Layout> LayoutFor(tf::OpKernelContext* context) {
    const std::lock_guard lock(mutex_);
    if (!layout_ || !layout_->Fits(context)) {
      layout_ = std::make_shared<Layout>(tensors(), attrs_, context);
    }
    return layout_;
  }

  void Run(tf::OpKernelContext* context) {
    const std::shared_ptr<const Layout> layout = LayoutFor(context);
    Call call = {context, tensors(), *layout, timings_, entry_.device};
    // TensorFlow's threads do this. So must any other caller, or a block's thread would matter.
    const tf::port::ScopedFlushDenormal flush;

    Argument arguments[kMostClauses];
    std::vector<Argument> listed(written_out_ ? layout->arguments.size() : 0);
    Argument* next = written_out_ ? listed.data() : arguments;
    std::copy(layout->arguments.begin(), layout->arguments.end(), next);
    for (int i = 0; i < num_inputs(); ++i, ++next) next->data = context->input(i).data();
    for (int i = 0; i < num_outputs(); ++i, ++next) {
      if (layout->outputs[i]) next->data = Allocate(call, i, *layout->outputs[i]);
    }
    if (written_out_) next = GroupLists(signature_, attrs_, listed.data(), arguments);
    for (const std::vector<Item>& items : items_) {
      *next++ = {nullptr, nullptr, {static_cast<int64_t>(items.size())}, items.data(), -1};
    }

    entry_.invoke(entry_.function, &call, arguments);
    for (int i = 0; i < num_outputs(); ++i) {
      if (layout->outputs[i] || context->mutable_output(i)) continue;
      throw std::runtime_error(
          Cat("the function did not call ", tensors().outputs[i].name, ".Allocate"));
    }
  }

  const Signature& signature_;
  const Kernel entry_;
  std::vector<AttrValue> attrs_;
  std::optional<Signature> written_out_;  // If it has lists of tensors.
  std::vector<std::vector<Item>> items_;  // The same values, as the headers read them.
  ShardTimings timings_;
  std::mutex mutex_;
  std::shared_ptr<const Layout> layout_;
};

class DeclaredKernelFactory : public tf::kernel_factory::OpKernelFactory {
 public:
  DeclaredKernelFactory(const Signature& signature, const TypedKernel& kernel)
      : signature_(signature), kernel_(kernel) {}

  tf::OpKernel* Create(tf::OpKernelConstruction* context) override {
    return new DeclaredKernel(context, signature_, kernel_);
  }

 private:
  const Signature& signature_;
  const TypedKernel& kernel_;
};

}  // namespace
}  // namespace tfops::internal

#endif  // TFOPS_RUNTIME_TF_KERNEL_H_
