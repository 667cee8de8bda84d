// An op in plain C, written straight against abi.h, and one from a later version of that header.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tfops/abi.h>

typedef struct {
  const TfOpsArgument* arguments;
  float factor;
} Closure;

static TfOpsStatus Create(const TfOpsArgument* arguments, void** state) {
  puts("create");
  *state = malloc(sizeof(float));
  *(float*)*state = arguments[2].items[0].integer;
  return (TfOpsStatus){kTfOpsOk, NULL};
}

static TfOpsStatus Prepare(void* state, const TfOpsArgument* arguments) {
  printf("prepare %d\n", (int)arguments[1].dims[1]);
  if (*(float*)state == 3) return (TfOpsStatus){kTfOpsInternal, strcpy(malloc(6), "not 3")};
  return (TfOpsStatus){kTfOpsOk, NULL};
}

static TfOpsStatus RunBlock(const void* data, int64_t start, int64_t limit) {
  const Closure* closure = data;
  const float* x = closure->arguments[0].data;
  float* y = closure->arguments[1].data;
  for (int64_t i = start; i < limit; ++i) y[i] = x[i] * closure->factor;
  return (TfOpsStatus){kTfOpsOk, NULL};
}

static TfOpsStatus Run(const TfOpsKernel* kernel, void* state, TfOpsCall* call,
                       const TfOpsArgument* arguments) {
  const Closure closure = {arguments, *(float*)state};
  const TfOpsWork work = {sizeof work, RunBlock, &closure, arguments[1].dims[1], NULL, 0};
  (void)kernel;
  return call->host->shard(call, &work);
}

static void Destroy(void* state) {
  puts("destroy");
  free(state);
}

static const TfOpsClause kClauses[] = {{&kClauses[1], kTfOpsInput, "x: float[1, n]", "", 1},
                                       {&kClauses[2], kTfOpsOutput, "y: float[1, n]", "", 2},
                                       {NULL, kTfOpsAttr, "factor: int", "", 3}};
static const TfOpsParameter kParameters[] = {{kTfOpsIn, kTfOpsOne, kTfOpsFloat, 2, 0, 0, 0},
                                             {kTfOpsOut, kTfOpsOne, kTfOpsFloat, 2, 0, 0, 0},
                                             {kTfOpsValue, kTfOpsOne, kTfOpsInt64, 0, 0, 0, 0}};
static const TfOpsKernel kKernel = {.struct_size = sizeof kKernel,
                                    .parameters = kParameters,
                                    .parameter_count = 3,
                                    .function = (void (*)(void))RunBlock,
                                    .create = Create,
                                    .prepare = Prepare,
                                    .run = Run,
                                    .destroy = Destroy};
static const TfOpsOp kScale = {sizeof kScale, TFOPS_ABI_VERSION, "Scale", __FILE__, __LINE__, 0,
                               kClauses,      &kKernel};
static const TfOpsOp kLater = {.abi_version = TFOPS_ABI_VERSION + 1};

TFOPS_ENTRY scale_entry = {&kScale, NULL};
TFOPS_ENTRY later_entry = {&kLater, NULL};
