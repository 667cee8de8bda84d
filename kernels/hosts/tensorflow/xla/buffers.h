// Presents XLA's buffers to a kernel: inputs as tensors, and outputs through a device's allocators.

#pragma once

#include <cstring>
#include <deque>
#include <string>
#include <utility>

#include "../registry.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/device_factory.h"
#include "tensorflow/core/public/session_options.h"

namespace tfops::xla_bridge {
namespace {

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

// All CPU devices share the pool that the first one made. So call this only once the runtime has
// started, or the default size would override the user's.
tf::Device& HostDevice() {
  static tf::Device* const device =
      tf::DeviceFactory::NewDevice(tf::DEVICE_CPU, {}, "/job:localhost/replica:0/task:0").release();
  return *device;
}

// Behaves as the CPU device, but has a separate allocator for each output of one call.
class CallDevice : public tf::Device {
 public:
  CallDevice() : Device(HostDevice().env(), HostDevice().attributes()) {
    set_tensorflow_cpu_worker_threads(
        const_cast<CpuWorkerThreads*>(HostDevice().tensorflow_cpu_worker_threads()));
  }

  // Returns the attributes that select the output's allocator. Outputs beyond the 255th are copied.
  tf::AllocatorAttributes AddOutput(void* data, size_t bytes) {
    tf::AllocatorAttributes attributes;
    if (outputs_.size() < kMaxOutputs) {
      outputs_.emplace_back(data, bytes);
      attributes.value = outputs_.size() << kDeviceBits;
    }
    return attributes;
  }

  tf::Allocator* GetAllocator(tf::AllocatorAttributes attributes) override {
    const size_t number = attributes.value >> kDeviceBits;
    const bool is_output = number > 0 && number <= outputs_.size();
    return is_output ? &outputs_[number - 1] : HostDevice().GetAllocator(attributes);
  }

  const Eigen::ThreadPoolDevice* eigen_cpu_device() override {
    return HostDevice().eigen_cpu_device();
  }

  absl::Status MakeTensorFromProto(const tf::TensorProto& proto, tf::AllocatorAttributes attributes,
                                   tf::Tensor* tensor) override {
    return HostDevice().MakeTensorFromProto(proto, attributes, tensor);
  }

  absl::Status Sync() override { return absl::OkStatus(); }

 private:
  // The top byte of the attributes is reserved for a device's own use.
  static constexpr size_t kDeviceBits = 24, kMaxOutputs = 255;

  std::deque<OutputAllocator> outputs_;
};

}  // namespace
}  // namespace tfops::xla_bridge
