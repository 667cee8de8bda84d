// Deformable convolution and its gradients.

#include <tfops/op.h>

#include <optional>

#include "filter_gradient.h"
#include "forward.h"
#include "input_gradient.h"

namespace tfops::deform_conv {
namespace {

using std::optional;

template <class T>
void DeformConv(Context& ctx, In<T, 4> input, In<T, 4> offset, In<T, 4> filters,
                optional<In<T, 4>> mask, optional<In<T, 1>> bias, Out<T, 4> output,
                const Settings& settings) {
  if (output.size() == 0) return;
  const Convolution<T> c(input, offset, filters, mask, settings);
  Forward(ctx, c, filters, DataOrNull(bias), output);
}

template <class T>
void InputGrad(Context& ctx, In<T, 4> input, In<T, 4> offset, In<T, 4> filters,
               optional<In<T, 4>> mask, In<T, 4> grad, Out<T, 4> input_grad, Out<T, 4> offset_grad,
               optional<Out<T, 4>> mask_grad, const Settings& settings) {
  if (grad.size() == 0 || input.size() == 0) {
    input_grad.fill(0);
    offset_grad.fill(0);
    if (mask_grad) mask_grad->fill(0);
    return;
  }
  const Convolution<T> c(input, offset, filters, mask, settings);
  InputGradient<T>(ctx, c, filters, grad.data(), offset_grad.data(), DataOrNull(mask_grad))
      .Run(input_grad);
}

// An output that the graph does not read, such as the gradient of an absent bias, is skipped.
template <class T>
void FilterGrad(Context& ctx, In<T, 4> input, In<T, 4> offset, In<T, 4> filters,
                optional<In<T, 4>> mask, In<T, 4> grad, optional<Out<T, 4>> filters_grad,
                optional<Out<T, 1>> bias_grad, const Settings& settings) {
  if (bias_grad) BiasGradient(ctx, grad, *bias_grad);
  if (!filters_grad) return;
  if (grad.size() == 0) return filters_grad->fill(0);
  const Convolution<T> c(input, offset, filters, mask, settings);
  FilterGradient(ctx, c, grad.data(), *filters_grad);
}

constexpr auto kSharedClauses = [](auto& op) {
  op.Input("input: T[images, height, width, channels]")
      .Input("offset: T[images, out_height, out_width, offsets]",
             "For each offset group, kernel row and kernel column: y, then x.")
      .Input("filters: T[rows, columns, group_channels, out_channels]")
      .Input("mask: optional(masks) T[images, out_height, out_width, samples]")
      .Attr("strides: list(int >= 1, <= 65536) == 2 = [1, 1]")
      .Attr("padding: list(int >= 0, <= 65536) == 2 = [0, 0]", "Zeros on both sides of each axis.")
      .Attr("dilations: list(int >= 1, <= 65536) == 2 = [1, 1]")
      .Attr("same_padding: bool = false", "Whether to add TensorFlow's SAME padding.")
      .Attr("derivative: list(int >= 0, <= 1) == 2 = [0, 0]",
            "For gradients of higher order: whether samples are differentiated by y, and by x.")
      .Require("min(rows, columns) >= 1", "the filters must have at least one row and one column")
      .Require("min(channels, group_channels) >= 1",
               "the input and the filters must have at least one input channel")
      .Require("channels % group_channels == 0",
               "the input's channels must be a multiple of the filters' input channels")
      .Require("out_channels % (channels / group_channels) == 0",
               "the filters' output channels must be a multiple of the number of groups, which is "
               "the input's channels divided by the filters' input channels")
      .Dim("group_offsets = 2 * rows * columns")
      .Require("offsets >= 1 && offsets % group_offsets == 0",
               "offset's last axis must be a multiple of group_offsets, which counts a y and an x "
               "for each of the filters' rows and columns")
      .Require("channels % (offsets / group_offsets) == 0",
               "the input's channels must be a multiple of the number of offset groups, which is "
               "the size of offset's last axis divided by group_offsets")
      .Dim("samples = offsets / 2", "one weight for each y and x in offset's last axis")
      .Dim(
          "out_height = "
          "(height + 2 * padding[0] - !same_padding * dilations[0] * (rows - 1) - 1) / strides[0] "
          "+ 1",
          "the height of the convolution's output")
      .Dim(
          "out_width = "
          "(width + 2 * padding[1] - !same_padding * dilations[1] * (columns - 1) - 1) / "
          "strides[1] + 1",
          "the width of the convolution's output");
};

TFOPS_OP("TfOps>DeformConv2D")
    .Doc("A convolution whose kernel samples the input at offset places, weighted by a mask.")
    .With(kSharedClauses)
    .Input("bias: optional(biases) T[out_channels]")
    .Output("output: T[images, out_height, out_width, out_channels]")
    .Cpu(TFOPS_TYPES(DeformConv, float, double, Float16, BFloat16));

TFOPS_OP("TfOps>DeformConv2DInputGrad")
    .Doc("The gradients of DeformConv2D with respect to its input, offsets and mask.")
    .With(kSharedClauses)
    .Input("grad: T[images, out_height, out_width, out_channels]")
    .Output("input_grad: T[images, height, width, channels]")
    .Output("offset_grad: T[images, out_height, out_width, offsets]")
    .Output("mask_grad: masks * T[images, out_height, out_width, samples]")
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
