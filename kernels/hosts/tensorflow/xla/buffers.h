// Presents XLA's buffers to a kernel as tensors.

#ifndef TFOPS_XLA_BUFFERS_H_
#define TFOPS_XLA_BUFFERS_H_

#include <cstdint>
#include <cstring>
#include <string>
#include <utility>

#include "tensorflow/core/framework/allocator.h"
#include "tensorflow/core/framework/tensor.h"

namespace tfops::xla_bridge {
namespace {

namespace tf = ::tensorflow;

// Eigen ends the process if a kernel reads a tensor with less than this alignment.
bool IsAligned(const void* data) {
  return reinterpret_cast<uintptr_t>(data) % tf::Allocator::kAllocatorAlignment == 0;
}

size_t BytesOf(tf::DataType dtype, const tf::TensorShape& shape) {
  return shape.num_elements() * tf::DataTypeSize(dtype);
}

class BorrowedBuffer : public tf::TensorBuffer {
 public:
  BorrowedBuffer(void* data, size_t bytes) : TensorBuffer(data), bytes_(bytes) {}

  size_t size() const override { return bytes_; }
  TensorBuffer* root_buffer() override { return this; }
  void FillAllocationDescription(tf::AllocationDescription*) const override {}
  // This keeps forward_input from letting a kernel write over what XLA will read again.
  bool OwnsMemory() const override { return false; }

 private:
  const size_t bytes_;
};

// The result is not initialized if it needed a copy, and there was no memory for one.
tf::Tensor AsInput(tf::DataType dtype, const tf::TensorShape& shape, void* data, bool may_borrow) {
  const size_t bytes = BytesOf(dtype, shape);
  if (!may_borrow || bytes == 0 || !IsAligned(data)) {
    tf::Tensor copy(tf::cpu_allocator(), dtype, shape);
    if (bytes > 0 && copy.IsInitialized()) std::memcpy(copy.data(), data, bytes);
    return copy;
  }
  const tf::core::RefCountPtr<BorrowedBuffer> buffer(new BorrowedBuffer(data, bytes));
  return tf::Tensor(dtype, shape, buffer.get());
}

// Answers allocate_output with the buffer that XLA has set aside for that output, if it fits.
class OutputAllocator : public tf::Allocator {
 public:
  OutputAllocator(void* data, size_t bytes) : data_(data), bytes_(bytes) {}

  std::string Name() override { return "tfops_xla_output"; }

  void* AllocateRaw(size_t alignment, size_t bytes) override {
    if (bytes == bytes_ && IsAligned(data_) && !std::exchange(is_taken_, true)) return data_;
    return tf::cpu_allocator()->AllocateRaw(alignment, bytes);
  }

  void DeallocateRaw(void* data) override {
    if (data != data_) tf::cpu_allocator()->DeallocateRaw(data);
  }

 private:
  void* const data_;
  const size_t bytes_;
  bool is_taken_ = false;
};

}  // namespace
}  // namespace tfops::xla_bridge

#endif  // TFOPS_XLA_BUFFERS_H_
