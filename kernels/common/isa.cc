#include "isa.h"

#include <cstdlib>
#include <vector>

namespace tfops {
namespace {

struct NamedIsa {
  const char* name;
  Isa isa;
};

// Narrowest first.
std::vector<NamedIsa> Supported() {
  std::vector<NamedIsa> sets = {{"baseline", Isa::kBaseline}};
#if defined(__x86_64__)
  // Every processor with AVX2 also has F16C, which older compilers cannot ask about.
  if (__builtin_cpu_supports("avx2")) sets.push_back({"avx2", Isa::kAvx2});
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
    sets.push_back({"avx512", Isa::kAvx512});
  }
#elif defined(__aarch64__)
  sets.push_back({"neon", Isa::kBaseline});
#endif
  return sets;
}

IsaChoice Choose() {
  const std::vector<NamedIsa> sets = Supported();
  const char* variable = std::getenv("TFOPS_ISA");
  const std::string wanted = variable && *variable ? variable : sets.back().name;
  std::string names;
  for (const NamedIsa& set : sets) {
    if (wanted == set.name) return {set.isa, ""};
    names += names.empty() ? set.name : std::string(", ") + set.name;
  }
  return {Isa::kBaseline, "TFOPS_ISA is \"" + wanted + "\", but this processor offers " + names};
}

}  // namespace

const IsaChoice& ChosenIsa() {
  static const IsaChoice* const choice = new IsaChoice(Choose());
  return *choice;
}

}  // namespace tfops

const char* tfops_chosen_isa_name() {
  const char* name = "";
  for (const auto& set : tfops::Supported()) {
    if (set.isa == tfops::ChosenIsa().isa) name = set.name;
  }
  return name;
}
