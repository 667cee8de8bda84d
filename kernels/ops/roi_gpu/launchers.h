// ROI pooling and RoIAlign on a GPU's memory, for float, double, Float16 and BFloat16. Nothing here
// waits for the GPU, so a bad box cannot raise an error: its bins are NaN, and it adds nothing to
// the features' gradient.

#ifndef TFOPS_ROI_GPU_LAUNCHERS_H_
#define TFOPS_ROI_GPU_LAUNCHERS_H_

#include <tfops/elements.h>

#include <cstddef>
#include <cstdint>
#include <functional>

#include "../roi_align/sides.h"
#include "../roi_pool/geometry.h"

namespace tfops::roi_gpu {

using roi_align::Derivative;
using roi_align::SamplingRule;
using roi_pool::Geometry;

// Of the height and the width, so that the tables can count in 32 bits.
constexpr int64_t kLargestMapSide = 1 << 24;

// Where the threads run. The second lets tests run the same code with no GPU.
struct Cuda;
struct Host;

struct Queue {
  void* stream;
  bool deterministic;
  // Memory that is aligned to 16 bytes, and lasts until the queued work is done.
  std::function<void*(size_t bytes)> allocate;

  template <class T>
  T* Scratch(int64_t count) const {
    return static_cast<T*>(allocate(count * sizeof(T)));
  }
};

template <class T, class Device>
struct Pool {
  using Shapes = Geometry<Wide<T>>;

  // `argmax` may be null.
  static void Forward(const Queue&, const Shapes&, const T* features, T* pooled, void* argmax);
  static void Gradient(const Queue&, const Shapes&, const T* grad, const void* argmax,
                       T* features_grad);
  // Picks the pixels that argmax names.
  static void Gather(const Queue&, const Shapes&, const T* features, const void* argmax, T* pooled);
};

struct Sampling {
  SamplingRule rule;
  Derivative derivatives[2];  // Along the rows, then the columns.
};

template <class T, class Device>
struct Align {
  using Shapes = Geometry<Wide<T>>;

  static void Forward(const Queue&, const Shapes&, Sampling, const T* features, T* pooled);
  static void Gradient(const Queue&, const Shapes&, Sampling, const T* grad, T* features_grad);
  static void BoxGradient(const Queue&, const Shapes&, Sampling, const T* features, const T* grad,
                          Wide<T>* rois_grad);
};

#define TFOPS_ROI_GPU_INSTANTIATE(Op, Device) \
  template struct Op<float, Device>;          \
  template struct Op<double, Device>;         \
  template struct Op<Float16, Device>;        \
  template struct Op<BFloat16, Device>

}  // namespace tfops::roi_gpu

#endif  // TFOPS_ROI_GPU_LAUNCHERS_H_
