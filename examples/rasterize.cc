// Paints soft-edged ellipses over one another. rasterize.py fits them to a picture.

#include <tfops/op.h>

#include <cmath>

// One row of `shapes`, in pixels and radians.
template <class T>
struct Ellipse {
  T x, y, log_width, log_height, angle, opacity, colour[3];
};

template <class T>
void Rasterize(tfops::Context& ctx, tfops::In<T, 2> shapes, tfops::In<T, 3> background,
               tfops::Out<T, 3> image) {
  constexpr int kSharpness = 6, kReach = 2;  // The paint fades out between radius 0 and 2.
  const auto* ellipses = reinterpret_cast<const Ellipse<T>*>(shapes.data());
  // For each ellipse, the matrix that turns it into the unit circle.
  const auto to_circle = ctx.Scratch<T>(shapes.dim(0), 4);
  for (int64_t s = 0; s < shapes.dim(0); ++s) {
    const Ellipse<T>& e = ellipses[s];
    to_circle(s, 0) = std::cos(e.angle) / std::exp(e.log_width);
    to_circle(s, 1) = std::sin(e.angle) / std::exp(e.log_width);
    to_circle(s, 2) = -std::sin(e.angle) / std::exp(e.log_height);
    to_circle(s, 3) = std::cos(e.angle) / std::exp(e.log_height);
  }
  ctx.Shard(image.dim(0) * image.dim(1), [&](int64_t start, int64_t limit) {
    for (int64_t pixel = start; pixel < limit; ++pixel) {
      const int64_t i = pixel / image.dim(1), j = pixel % image.dim(1);
      for (int c = 0; c < 3; ++c) image(i, j, c) = background(i, j, c);
      for (int64_t s = 0; s < shapes.dim(0); ++s) {
        const T dx = j - ellipses[s].x, dy = i - ellipses[s].y;
        const T u = to_circle(s, 0) * dx + to_circle(s, 1) * dy;
        const T v = to_circle(s, 2) * dx + to_circle(s, 3) * dy;
        const T square = u * u + v * v;
        if (square > kReach * kReach) continue;
        const T alpha = ellipses[s].opacity / (1 + std::exp(kSharpness * (square - 1)));
        for (int c = 0; c < 3; ++c) {
          image(i, j, c) += alpha * (ellipses[s].colour[c] - image(i, j, c));
        }
      }
    }
  });
}

TFOPS_OP("Rasterize")
    .Input("shapes: T[count, 9]", "x, y, log width, log height, angle, opacity, red, green, blue")
    .Input("background: T[height, width, 3]")
    .Output("image: T[height, width, 3]")
    .Cpu(TFOPS_DIFFERENTIABLE(Rasterize, float, double));
