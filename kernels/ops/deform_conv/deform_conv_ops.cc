// Deformable convolution. The mask and the bias are lists of at most one tensor, which is how an
// input is made optional.

#include <tfops/op.h>

#include <vector>

#include "filter_gradient.h"
#include "forward.h"
#include "input_gradient.h"

namespace tfops::deform_conv {
namespace {

template <class View>
using Optional = const std::vector<View>&;

template <class View>
auto DataOrNull(Optional<View> tensor) {
  return tensor.empty() ? nullptr : tensor[0].data();
}

template <class T>
void DeformConv(Context& ctx, In<T, 4> input, In<T, 4> offset, In<T, 4> filters,
                Optional<In<T, 4>> mask, Optional<In<T, 1>> bias, Out<T, 4> output,
                int64_t /*masks*/, Pair strides, Pair padding, Pair dilations, bool same,
                Pair derivative, int64_t /*biases*/) {
  if (output.size() == 0) return;
  const Convolution<T> c(input, offset, filters, mask,
                         {strides, padding, dilations, same, derivative});
  Forward(ctx, c, filters, DataOrNull(bias), output);
}

template <class T>
void InputGrad(Context& ctx, In<T, 4> input, In<T, 4> offset, In<T, 4> filters,
               Optional<In<T, 4>> mask, In<T, 4> grad, Out<T, 4> input_grad, Out<T, 4> offset_grad,
               Optional<Out<T, 4>> mask_grad, int64_t /*masks*/, Pair strides, Pair padding,
               Pair dilations, bool same, Pair derivative) {
  if (grad.size() == 0 || input.size() == 0) {
    input_grad.fill(0);
    offset_grad.fill(0);
    for (const auto& only : mask_grad) only.fill(0);
    return;
  }
  const Convolution<T> c(input, offset, filters, mask,
                         {strides, padding, dilations, same, derivative});
  InputGradient<T>(ctx, c, filters, grad.data(), offset_grad.data(), DataOrNull(mask_grad))
      .Run(input_grad);
}

template <class T>
void FilterGrad(Context& ctx, In<T, 4> input, In<T, 4> offset, In<T, 4> filters,
                Optional<In<T, 4>> mask, In<T, 4> grad, Out<T, 4> filters_grad, Out<T, 1> bias_grad,
                int64_t /*masks*/, Pair strides, Pair padding, Pair dilations, bool same,
                Pair derivative) {
  BiasGradient(ctx, grad, bias_grad);
  if (grad.size() == 0) return filters_grad.fill(0);
  const Convolution<T> c(input, offset, filters, mask,
                         {strides, padding, dilations, same, derivative});
  FilterGradient(ctx, c, grad.data(), filters_grad);
}

constexpr auto kSharedClauses = [](auto& op) {
  op.Input("input: T[images, height, width, channels]")
      .Input("offset: T[images, out_height, out_width, offsets]",
             "For each offset group, kernel row and kernel column: y, then x.")
      .Input("filters: T[rows, columns, group_channels, out_channels]")
      .Input("mask: masks * T[images, out_height, out_width, offsets / 2]")
      .Attr("masks: int >= 0, <= 1")
      .Attr("strides: list(int >= 1, <= 65536) == 2 = [1, 1]")
      .Attr("padding: list(int >= 0, <= 65536) == 2 = [0, 0]", "Zeros on both sides of each axis.")
      .Attr("dilations: list(int >= 1, <= 65536) == 2 = [1, 1]")
      .Attr("same_padding: bool = false", "Whether to add TensorFlow's SAME padding.")
      .Attr("derivative: list(int >= 0, <= 1) == 2 = [0, 0]",
            "For gradients of higher order: whether samples are differentiated by y, and by x.")
      .Require("min(rows, columns) >= 1")
      .Require("min(channels, group_channels) >= 1")
      .Require("channels % group_channels == 0")
      .Require("out_channels % (channels / group_channels) == 0")
      .Require("offsets >= 1 && offsets % (2 * rows * columns) == 0")
      .Require("channels % (offsets / (2 * rows * columns)) == 0")
      .Require(
          "out_height == (height + 2 * padding[0] - !same_padding * dilations[0] * (rows - 1) - 1) "
          "/ strides[0] + 1")
      .Require(
          "out_width == (width + 2 * padding[1] - !same_padding * dilations[1] * (columns - 1) - 1)"
          " / strides[1] + 1");
};

TFOPS_OP("TfOps>DeformConv2D")
    .Doc("A convolution whose kernel samples the input at offset places, weighted by a mask.")
    .With(kSharedClauses)
    .Input("bias: biases * T[out_channels]")
    .Attr("biases: int >= 0, <= 1")
    .Output("output: T[images, out_height, out_width, out_channels]")
    .Cpu(TFOPS_TYPES(DeformConv, float, double, Float16, BFloat16));

TFOPS_OP("TfOps>DeformConv2DInputGrad")
    .Doc("The gradients of DeformConv2D with respect to its input, offsets and mask.")
    .With(kSharedClauses)
    .Input("grad: T[images, out_height, out_width, out_channels]")
    .Output("input_grad: T[images, height, width, channels]")
    .Output("offset_grad: T[images, out_height, out_width, offsets]")
    .Output("mask_grad: masks * T[images, out_height, out_width, offsets / 2]")
    .Cpu(TFOPS_TYPES(InputGrad, float, double, Float16, BFloat16));

TFOPS_OP("TfOps>DeformConv2DFilterGrad")
    .Doc("The gradients of DeformConv2D with respect to its filters and bias.")
    .With(kSharedClauses)
    .Input("grad: T[images, out_height, out_width, out_channels]")
    .Output("filters_grad: T[rows, columns, group_channels, out_channels]")
    .Output("bias_grad: T[out_channels]")
    .Cpu(TFOPS_TYPES(FilterGrad, float, double, Float16, BFloat16));

}  // namespace
}  // namespace tfops::deform_conv
