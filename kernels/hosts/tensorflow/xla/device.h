// The device that a kernel sees when XLA calls it.

#ifndef TFOPS_XLA_DEVICE_H_
#define TFOPS_XLA_DEVICE_H_

#include <deque>
#include <string>

#include "buffers.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/device_factory.h"
#include "tensorflow/core/public/session_options.h"

namespace tfops::xla_bridge {
namespace {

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

#endif  // TFOPS_XLA_DEVICE_H_
