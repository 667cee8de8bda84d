// The text of an op's Python docstring.

#ifndef TFOPS_CORE_HELP_H_
#define TFOPS_CORE_HELP_H_

#include <string>

#include "signature.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

struct Help {
  std::string summary, description;
};

Help HelpFor(const Signature& signature);
std::string HelpFor(const Signature& signature, const TensorSpec& tensor);
std::string HelpFor(const AttrSpec& attr);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_HELP_H_
