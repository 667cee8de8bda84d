// Runs ROI pooling through TensorFlow's C API, with no Python in the process.
//
// scripts/compile_roi_pooling.sh
// cc examples/run_roi_pooling.c $(tfops flags --c-api) -o run_roi_pooling
// ./run_roi_pooling ./roi_pooling.so

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

enum { kRank = 4, kSide = 8, kPooledSide = 2 };

static void Check(const TF_Status* status, const char* action) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "Cannot %s: %s\n", action, TF_Message(status));
  exit(EXIT_FAILURE);
}

static TF_Output AddPlaceholder(TF_Graph* graph, const char* name, const int64_t* shape, int rank,
                                TF_Status* status) {
  TF_OperationDescription* node = TF_NewOperation(graph, "Placeholder", name);
  TF_SetAttrType(node, "dtype", TF_FLOAT);
  TF_SetAttrShape(node, "shape", shape, rank);
  const TF_Output output = {TF_FinishOperation(node, status), 0};
  Check(status, "add a placeholder");
  return output;
}

// TF_FinishOperation runs the op's shape function.
static TF_Output AddRoiPool(TF_Graph* graph, TF_Output features, TF_Output rois,
                            TF_Status* status) {
  TF_OperationDescription* node = TF_NewOperation(graph, "RoiPool", "pooled");
  TF_AddInput(node, features);
  TF_AddInput(node, rois);
  TF_SetAttrInt(node, "pooled_height", kPooledSide);
  TF_SetAttrInt(node, "pooled_width", kPooledSide);
  TF_SetAttrFloat(node, "spatial_scale", 1);
  const TF_Output output = {TF_FinishOperation(node, status), 0};
  Check(status, "add RoiPool");
  return output;
}

static TF_Tensor* NewTensor(const int64_t* shape, int rank, const float* values, size_t bytes) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, shape, rank, bytes);
  memcpy(TF_TensorData(tensor), values, bytes);
  return tensor;
}

static void PrintInferredShape(TF_Graph* graph, TF_Output output, TF_Status* status) {
  int64_t shape[kRank];
  TF_GraphGetTensorShape(graph, output, shape, kRank, status);
  Check(status, "read the shape");
  printf("inferred shape:");
  for (int i = 0; i < kRank; ++i) printf(" %" PRId64, shape[i]);
  printf("\n");
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "Usage: %s PATH/roi_pooling.so\n", argv[0]);
    return EXIT_FAILURE;
  }
  TF_Status* status = TF_NewStatus();
  TF_Library* library = TF_LoadLibrary(argv[1], status);
  Check(status, "load the library");

  // The graph leaves the number of boxes open, as -1.
  const int64_t features_shape[] = {1, kSide, kSide, 1}, any_rois[] = {-1, 5};
  TF_Graph* graph = TF_NewGraph();
  const TF_Output feeds[] = {AddPlaceholder(graph, "features", features_shape, kRank, status),
                             AddPlaceholder(graph, "rois", any_rois, 2, status)};
  const TF_Output pooled = AddRoiPool(graph, feeds[0], feeds[1], status);
  PrintInferredShape(graph, pooled, status);

  float features[kSide * kSide];
  for (int i = 0; i < kSide * kSide; ++i) features[i] = i;
  const float rois[] = {0, 0, 0, 3, 3};  // Image, x1, y1, x2, y2.
  const int64_t rois_shape[] = {1, 5};
  TF_Tensor* inputs[] = {NewTensor(features_shape, kRank, features, sizeof features),
                         NewTensor(rois_shape, 2, rois, sizeof rois)};

  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(graph, options, status);
  Check(status, "start a session");
  TF_Tensor* result;
  TF_SessionRun(session, NULL, feeds, inputs, 2, &pooled, &result, 1, NULL, 0, NULL, status);
  Check(status, "run the graph");

  const float* values = (const float*)TF_TensorData(result);
  printf("pooled:");
  for (int64_t i = 0; i < TF_TensorElementCount(result); ++i) printf(" %g", values[i]);
  printf("\n");

  TF_DeleteTensor(result);
  TF_DeleteTensor(inputs[0]);
  TF_DeleteTensor(inputs[1]);
  TF_CloseSession(session, status);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteLibraryHandle(library);
  TF_DeleteStatus(status);
  return EXIT_SUCCESS;
}
