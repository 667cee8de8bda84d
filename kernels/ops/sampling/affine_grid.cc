// The grid of an affine map, for grid_sample. Its gradients are derived.

#include <tfops/op.h>

#include <cstdint>
#include <vector>

namespace tfops::warping {
namespace {

// The centre of a pixel, on the scale from -1 to 1.
template <class Real>
Real Centre(int64_t index, int64_t size, bool align_corners) {
  return size == 1 ? 0 : Real(2 * index + 1 - size) / Real(size - align_corners);
}

// The grid is [images, (depth), height, width, axes], and `size` has the dimensions in between.
template <class T, int kRank>
void AffineGrid(Context& ctx, In<T, 3> theta, In<int32_t, 1> size, Out<T, kRank> grid,
                bool align_corners) {
  using Real = Plain<T>;
  constexpr int kAxes = kRank - 2;
  if (grid.size() == 0) return;
  const int64_t depth = kAxes == 3 ? size(0) : 1, height = grid.dim(-3), width = grid.dim(-2);
  std::vector<Real> xs(width);
  for (int64_t x = 0; x < width; ++x) xs[x] = Centre<Real>(x, width, align_corners);

  ctx.Shard(theta.dim(0) * depth * height, [&](int64_t start, int64_t limit) {
    for (int64_t row = start; row < limit; ++row) {
      const int64_t image = row / height / depth;
      const Real y = Centre<Real>(row % height, height, align_corners);
      const Real z = Centre<Real>(row / height % depth, depth, align_corners);
      for (int axis = 0; axis < kAxes; ++axis) {
        const T slope = theta(image, axis, 0);
        T rest = theta(image, axis, 1) * y + theta(image, axis, kAxes);
        if constexpr (kAxes == 3) rest += theta(image, axis, 2) * z;
        for (int64_t x = 0; x < width; ++x) {
          grid[(row * width + x) * kAxes + axis] = slope * xs[x] + rest;
        }
      }
    }
  });
}

template <class T>
constexpr auto kPlane = AffineGrid<T, 4>;
template <class T>
constexpr auto kVolume = AffineGrid<T, 5>;

constexpr auto kClauses = [](auto& op) {
  op.Attr("align_corners: bool = false",
          "Whether -1 and 1 are the centres of the outer pixels, and not their outer edges.")
      .Batched();
};

TFOPS_OP("TfOps>AffineGrid2D")
    .Doc("Applies each matrix to the x and y of every pixel, which run from -1 to 1.")
    .Input("theta: T[..., 2, 3]")
    .Input("size: int32[2]", "Height and width.")
    .Output("grid: T[..., size[0], size[1], 2]")
    .With(kClauses)
    .Cpu(TFOPS_DIFFERENTIABLE(kPlane, float, double));

TFOPS_OP("TfOps>AffineGrid3D")
    .Doc("Applies each matrix to the x, y and z of every voxel, which run from -1 to 1.")
    .Input("theta: T[..., 3, 4]")
    .Input("size: int32[3]", "Depth, height and width.")
    .Output("grid: T[..., size[0], size[1], size[2], 3]")
    .With(kClauses)
    .Cpu(TFOPS_DIFFERENTIABLE(kVolume, float, double));

}  // namespace
}  // namespace tfops::warping
