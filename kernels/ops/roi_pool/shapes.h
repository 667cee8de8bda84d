// Shape inference, which sees only as much of each shape as the graph knows.

#ifndef TFOPS_ROI_POOL_SHAPES_H_
#define TFOPS_ROI_POOL_SHAPES_H_

#include "checks.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tfops::roi_pool {

using tf::shape_inference::DimensionHandle;
using tf::shape_inference::InferenceContext;
using tf::shape_inference::ShapeHandle;

// In every op, input 1 is the boxes.
inline absl::Status InferPooledShape(InferenceContext* c, ShapeHandle features,
                                     ShapeHandle* pooled) {
  PooledSize size;
  ShapeHandle rois;
  DimensionHandle columns;
  TF_RETURN_IF_ERROR(size.Read(c));
  TF_RETURN_IF_ERROR(c->WithRank(features, 4, &features));
  TF_RETURN_IF_ERROR(c->WithRank(c->input(1), 2, &rois));
  TF_RETURN_IF_ERROR(c->WithValue(c->Dim(rois, 1), kRoiColumns, &columns));
  *pooled = c->MakeShape({c->Dim(rois, 0), size.height, size.width, c->Dim(features, 3)});
  return absl::OkStatus();
}

// For ops whose input 0 is the features, and whose outputs are all pooled.
inline absl::Status PoolShape(InferenceContext* c) {
  ShapeHandle pooled;
  TF_RETURN_IF_ERROR(InferPooledShape(c, c->input(0), &pooled));
  for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, pooled);
  return absl::OkStatus();
}

// For ops whose inputs 2 and 3 are argmax and the pooled gradient.
inline absl::Status GradientShape(InferenceContext* c, ShapeHandle features) {
  ShapeHandle pooled;
  TF_RETURN_IF_ERROR(InferPooledShape(c, features, &pooled));
  TF_RETURN_IF_ERROR(c->Merge(pooled, c->input(2), &pooled));
  TF_RETURN_IF_ERROR(c->Merge(pooled, c->input(3), &pooled));
  TF_RETURN_IF_ERROR(c->WithRank(features, 4, &features));
  TF_RETURN_IF_ERROR(c->ReplaceDim(features, 3, c->Dim(pooled, 3), &features));
  c->set_output(0, features);
  return absl::OkStatus();
}

}  // namespace tfops::roi_pool

#endif  // TFOPS_ROI_POOL_SHAPES_H_
