// Checks and copies the row splits of a call's ragged tensors, so that a kernel can trust them.

#pragma once

#include "dims.h"

namespace tfops::internal {
namespace {

// Each of these functions takes the argument of a ragged tensor's values, which its splits follow.
const int64_t* SplitsOf(const Argument& values) {
  return static_cast<const int64_t*>((&values)[1].data);
}

int64_t RowsOf(const Argument& values) { return (&values)[1].dims[0] - 1; }

void CheckRowSplits(const Argument& values) {
  const int64_t *first = SplitsOf(values), *last = first + RowsOf(values);
  if (*first == 0 && *last == values.dims[0] && std::is_sorted(first, last + 1)) return;
  ThrowInvalid("the row splits of ", values.name, " must start at 0, never fall, and end at ",
               values.dims[0], ", which is the number of its values");
}

// Returns why the rows of the two differ, or an empty string.
std::string CompareRows(const Argument& first, const Argument& second) {
  if (RowsOf(first) != RowsOf(second)) {
    return Cat(first.name, " has ", RowsOf(first), " rows, but ", second.name, " has ",
               RowsOf(second));
  }
  const int64_t *ours = SplitsOf(first), *theirs = SplitsOf(second);
  for (int64_t row = 0; row < RowsOf(first); ++row) {
    if (ours[row + 1] == theirs[row + 1]) continue;
    return Cat("row ", row, " of ", first.name, " has the length ", ours[row + 1] - ours[row],
               ", but that of ", second.name, " has ", theirs[row + 1] - theirs[row]);
  }
  return "";
}

// `tensors` are the inputs and then the outputs.
void PrepareRowSplits(const Signature& signature, Argument* tensors) {
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    if (signature.inputs[i].kind != Kind::kRagged) continue;
    CheckRowSplits(tensors[i]);
    const size_t source = signature.SourceOfRows(signature.inputs[i]);
    const std::string problem = source == i ? "" : CompareRows(tensors[source], tensors[i]);
    if (!problem.empty()) ThrowInvalid(problem, ", and their rows must be equally long");
  }
  Argument* output = tensors + signature.inputs.size();
  for (const TensorSpec& spec : signature.outputs) {
    Argument& values = *output++;
    if (spec.kind != Kind::kRagged || spec.dynamic_count) continue;
    // While a derivative is computed, the output has no memory, so the kernel reads the input's.
    const Argument& source = tensors[signature.SourceOfRows(spec)];
    if (output->data) {
      std::copy_n(SplitsOf(source), RowsOf(values) + 1, static_cast<int64_t*>(output->data));
    }
    output->data = (&source)[1].data;
  }
}

void CheckChosenRowSplits(const std::vector<TensorSpec>& specs, const Argument* outputs) {
  const auto is_shared = [&](size_t i) {
    return specs[i].kind == Kind::kRagged && specs[i].dynamic_count && specs[i].dims[0].text != "?";
  };
  for (size_t i = 0; i < specs.size(); ++i) {
    for (size_t j = 0; j < i && is_shared(i); ++j) {
      if (!is_shared(j) || specs[i].dims[0].text != specs[j].dims[0].text) continue;
      const std::string problem = CompareRows(outputs[j], outputs[i]);
      if (!problem.empty()) {
        throw std::runtime_error(Cat(problem, ", although both have ", specs[i].dims[0].text));
      }
    }
  }
}

}  // namespace
}  // namespace tfops::internal
