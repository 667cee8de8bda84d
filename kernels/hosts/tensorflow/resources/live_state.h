// The value of a tfops.State, which is a scalar tf.Variable of the dtype variant.
//
// While ops use it, the variant is a LiveState, which holds the author's object. It encodes itself
// as one of TensorFlow's own optional values, so that checkpoints and saved models need no op of
// ours to keep it. An empty optional is a new state. Any other holds three strings: kStateFormat,
// the label from the signature, and the bytes from the author's Serialize.

#pragma once

#include "../conversions.h"
#include "tensorflow/core/framework/variant.h"
#include "tensorflow/core/framework/variant_encode_decode.h"
#include "tensorflow/core/framework/variant_tensor_data.h"

namespace tfops::internal {
namespace {

constexpr char kOptionalName[] = "tensorflow::data::Optional";
constexpr char kStateFormat[] = "tfops state 1", kUnsaved[] = "tfops state error";

// TensorFlow tells variants apart by the name of their class, and libraries pass them to one
// another. So a change to the members needs a new name.
class LiveState1 {
 public:
  LiveState1() = default;

  // Makes an object of the class from a state in any form: new, restored, or another library's.
  LiveState1(const tf::Variant& from, const TfOpsStateClass* its_class, const std::string& label)
      : class_(its_class), label_(label) {
    tf::VariantTensorData encoded;
    if (from.TypeName() == kOptionalName) from.Encode(&encoded);
    const bool is_new = encoded.type_name() == kOptionalName && encoded.tensors_size() == 0;
    const TfOpsText saved = is_new ? TfOpsText{} : BytesIn(encoded);
    void* object;
    internal::ThrowIfError(class_->create(is_new ? nullptr : &saved, &object));
    object_.reset(object, class_->destroy);
  }

  bool Is(const TfOpsStateClass* its_class, const std::string& label) const {
    return class_ == its_class && label_ == label;
  }
  bool is_shared() const { return object_.use_count() > 1; }
  void* object() const { return object_.get(); }

  // tf::Variant calls the remaining methods.
  std::string TypeName() const { return kOptionalName; }
  std::string DebugString() const { return Cat("tfops.State of ", label_); }
  bool Decode(tf::VariantTensorData) { return false; }

  // This cannot report a failure, so it records one for whoever reads the result.
  void Encode(tf::VariantTensorData* data) const {
    tf::Tensor tensor(tf::DT_STRING, tf::TensorShape({3}));
    auto parts = tensor.vec<tf::tstring>();
    parts(0) = kStateFormat;
    parts(1) = label_;
    try {
      const auto write = [](void* sink, TfOpsText bytes) {
        static_cast<tf::tstring*>(sink)->append(bytes.data, bytes.length);
      };
      internal::ThrowIfError(class_->save(object(), write, &parts(2)));
    } catch (...) {
      parts(0) = kUnsaved;
      parts(2) = std::string(CurrentError().what());
      LOG(ERROR) << "A " << DebugString() << " could not be saved: " << parts(2);
    }
    data->set_metadata(true);
    *data->add_tensors() = tensor;
  }

 private:
  TfOpsText BytesIn(const tf::VariantTensorData& encoded) const {
    if (encoded.tensors_size() != 1 || encoded.tensors(0).dtype() != tf::DT_STRING ||
        encoded.tensors(0).NumElements() != 3) {
      ThrowInvalid("it is no tfops.State");
    }
    const auto parts = encoded.tensors(0).flat<tf::tstring>();
    const std::string format = parts(0), label = parts(1);
    if (format == kUnsaved) ThrowInvalid("saving it had failed: ", std::string(parts(2)));
    if (format != kStateFormat) ThrowInvalid("it needs a later release of tf_custom_ops");
    if (label != label_) {
      ThrowInvalid("it holds a ", label, ", and not a ", label_, ". Pass another tfops.State()");
    }
    return {parts(2).data(), parts(2).size()};
  }

  const TfOpsStateClass* class_ = nullptr;
  std::string label_;
  std::shared_ptr<void> object_;
};

using LiveState = LiveState1;

}  // namespace
}  // namespace tfops::internal
