// Works out what "..." and other groups of dimensions stand for, with axes and broadcasting.

#pragma once

#include "dims.h"

namespace tfops::internal {
namespace {

bool HasAllGroups(const TensorSpec& spec, const Groups& groups) {
  const auto is_known = [&](auto& dim) { return !IsGroup(dim) || groups.count(dim.text); };
  return std::all_of(spec.dims.begin(), spec.dims.end(), is_known);
}

// As in "x is [8, 10]".
std::string Stated(const TensorSpec& spec, const Dims& dims) {
  if (spec.kind == Kind::kRagged) return Cat(spec.name, "'s flat values are ", Describe(dims));
  if (spec.kind == Kind::kRowSplits && dims.size() == 1 && dims[0] > 0) {
    return Cat(spec.name.substr(0, spec.name.rfind('_')), " has ", dims[0] - 1, " rows");
  }
  return Cat(spec.name, " is ", Describe(dims));
}

// The dimensions that a broadcast input has in the place of its group.
Dims LeadingDims(const TensorSpec& spec, const Dims& dims) {
  return Dims(dims.begin(), dims.end() - (spec.dims.size() - 1));
}

// The inputs have at least the ranks that their signature asks for.
class GroupSolver {
 public:
  GroupSolver(const Signature& signature, const std::vector<AttrValue>& attrs,
              const std::vector<Shape>& inputs)
      : signature_(signature), specs_(signature.inputs), attrs_(attrs), inputs_(inputs) {}

  Groups Solve() {
    for (size_t input = 0; input < specs_.size(); ++input) {
      if (inputs_[input] && SettlesGroups(specs_[input])) Read(input, OwnStarts(input));
    }
    for (size_t input = 0; input < specs_.size(); ++input) {
      if (specs_[input].kind == Kind::kBroadcast) Broadcast(input);
    }
    for (size_t input = 0; input < specs_.size(); ++input) {
      const TensorSpec& spec = specs_[input];
      if (!inputs_[input] || spec.group_count < 2 || spec.axis_attr >= 0) continue;
      if (HasAllGroups(spec, groups_)) Read(input, StartsOf(spec, *inputs_[input], groups_));
    }
    return std::move(groups_);
  }

 private:
  std::vector<int> OwnStarts(int input) const {
    const TensorSpec& spec = specs_[input];
    const Dims& dims = *inputs_[input];
    if (spec.axis_attr < 0) return StartsOf(spec, dims, {});
    const int64_t given = attrs_[spec.axis_attr][0].integer, rank = dims.size();
    const int64_t spare = rank - (spec.dims.size() - 2), least = spec.placed_dim - 1;
    const int64_t axis = given < 0 ? given + rank : given;
    if (axis < least || axis > least + spare) {
      ThrowInvalid(Stated(spec, dims), ", so ", signature_.attrs[spec.axis_attr].name,
                   " must be from ", least, " to ", least + spare, " or from ", least - rank,
                   " to ", least + spare - rank, ", but it is ", given);
    }
    Groups ranks;
    for (const Expression& dim : spec.dims) {
      if (!IsGroup(dim)) continue;
      const int64_t count = ranks.empty() ? axis - least : spare - (axis - least);
      ranks[dim.text].resize(count);
    }
    return StartsOf(spec, dims, ranks);
  }

  void Read(int input, const std::vector<int>& starts) {
    const TensorSpec& spec = specs_[input];
    const Dims& dims = *inputs_[input];
    for (size_t axis = 0; axis < spec.dims.size(); ++axis) {
      if (!IsGroup(spec.dims[axis])) continue;
      const std::string& group = spec.dims[axis].text;
      if (starts.back() != static_cast<int>(dims.size())) Refuse(input, group, " and must be ");
      const Dims given(dims.begin() + starts[axis], dims.begin() + starts[axis + 1]);
      Dims& known = groups_.try_emplace(group, given).first->second;
      const auto agree = [](int64_t a, int64_t b) {
        return a == b || a == kUnknown || b == kUnknown;
      };
      if (!std::equal(given.begin(), given.end(), known.begin(), known.end(), agree)) {
        Refuse(input, group, " and must be ");
      }
      for (size_t i = 0; i < given.size(); ++i) known[i] = std::max(known[i], given[i]);
      readers_[group].push_back(input);
    }
  }

  // An input that does not broadcast fixes its group. Otherwise the group grows to fit them all.
  void Broadcast(int input) {
    const std::string& group = specs_[input].dims[0].text;
    bool is_fixed = false, are_ranks_known = true;
    for (size_t other = 0; other < specs_.size(); ++other) {
      if (!specs_[other].Has(group)) continue;
      is_fixed |= SettlesGroups(specs_[other]);
      are_ranks_known &= specs_[other].kind != Kind::kBroadcast || inputs_[other];
    }
    if (is_fixed ? !inputs_[input] || !groups_.count(group) : !are_ranks_known) return;
    const Dims given = LeadingDims(specs_[input], *inputs_[input]);
    Dims merged = groups_[group];
    if (given.size() > merged.size()) {
      if (is_fixed) Refuse(input, group, " and must broadcast to ");
      merged.insert(merged.begin(), given.size() - merged.size(), 1);
    }
    auto size = merged.end() - given.size();
    for (const int64_t own : given) {
      if (!is_fixed && (*size == 1 || (*size == kUnknown && own != 1))) *size = own;
      if (own != 1 && own != kUnknown && *size != kUnknown && own != *size) {
        Refuse(input, group, " and must broadcast to ");
      }
      ++size;
    }
    if (merged.size() > TFOPS_MAX_DIMS) {
      ThrowInvalid("at most ", TFOPS_MAX_DIMS, " dimensions broadcast, but ", group, " would be ",
                   Describe(merged), ". Merge some of them with tf.reshape");
    }
    CheckSize(group, merged);
    groups_[group] = merged;
    if (!is_fixed) readers_[group].push_back(input);
  }

  [[noreturn]] void Refuse(int input, const std::string& group, const char* demand) {
    std::vector<std::string> earlier;
    for (const int other : readers_[group])
      earlier.push_back(Stated(specs_[other], *inputs_[other]));
    ThrowInvalid(Join(earlier, " and "), ", so ", group, " = ", Describe(groups_[group]), ", but ",
                 Stated(specs_[input], *inputs_[input]), demand, specs_[input].shape_text);
  }

  const Signature& signature_;
  const std::vector<TensorSpec>& specs_;
  const std::vector<AttrValue>& attrs_;
  const std::vector<Shape>& inputs_;
  Groups groups_;
  std::map<std::string, std::vector<int>> readers_;  // The inputs that gave each group its sizes.
};

// Neighbouring dimensions that the input has in full make one run.
[[maybe_unused]] TfOpsBroadcast MapBroadcast(const TensorSpec& spec, const Dims& dims,
                                             const Groups& groups) {
  const Dims& all = groups.at(spec.dims[0].text);
  Dims own = LeadingDims(spec, dims);
  own.insert(own.begin(), all.size() - own.size(), 1);
  TfOpsBroadcast map = {1, 0, {}};
  int64_t stride = 1;
  bool is_in_run = false;
  for (size_t axis = all.size(); axis-- > 0;) {
    if (all[axis] == 1) continue;
    if (own[axis] != 1 && !is_in_run) map.runs[map.run_count++] = {map.size, 1, stride};
    if ((is_in_run = own[axis] != 1)) map.runs[map.run_count - 1].size *= own[axis];
    stride *= own[axis];
    map.size *= all[axis];
  }
  return map;
}

}  // namespace
}  // namespace tfops::internal
