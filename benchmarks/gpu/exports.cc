// The float32 launchers, for gpu_race.py to call through ctypes on PyTorch's memory and stream.

#include <cstdio>
#include <exception>
#include <stdexcept>

#include "memory.h"

using namespace tfops;

struct Request {
  int64_t images, height, width, channels, boxes, pooled, ratio, deterministic, scratch_bytes;
  const float *rois, *input;
  float* output;
  char *argmax, *scratch;
  void* stream;
  float scale;
};

enum Kernel { kPool, kPoolGradient, kAlign, kAlignGradient };

extern "C" int launch(Kernel kernel, const Request* request) try {
  const Request& r = *request;
  const roi_pool::Geometry<float> g = {
      {r.images, r.height, r.width, r.channels, r.boxes, r.pooled, r.pooled, r.rois, r.scale},
      roi_pool::ArgmaxFormat::kPixel16};
  const roi_align::Sampler sampler = {{r.ratio, true}, {}};
  int64_t used = 0;
  const auto allocate = [&](size_t bytes) {
    char* data = r.scratch + used;
    used += (bytes + 255) / 256 * 256;
    if (used > r.scratch_bytes) throw std::length_error("the scratch is too small");
    return data;
  };
  const gpu::Queue queue = {r.stream, r.deterministic != 0, allocate};
  using P = roi_pool::Launchers<float>;
  using A = roi_align::Launchers<float>;
  if (kernel == kPool) P::Forward(queue, g, r.input, r.output, r.argmax);
  if (kernel == kPoolGradient) P::Gradient(queue, g, r.input, r.argmax, r.output);
  if (kernel == kAlign) A::Forward(queue, g, sampler, r.input, r.output);
  if (kernel == kAlignGradient) A::Gradient(queue, g, sampler, r.input, r.output);
#ifdef __CUDACC__
  gpu::ThrowIfError(cudaGetLastError());
#endif
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
