#ifndef TFOPS_INTERNAL_EXACTLY_H_
#define TFOPS_INTERNAL_EXACTLY_H_

#include <cstdio>
#include <cstdlib>
#include <limits>
#include <string>

#pragma GCC visibility push(hidden)
namespace tfops {

// Returns the shortest text that reads back as `value`. A plain "%g" would show 1.0000001 as 1.
template <class Real>
std::string Exactly(Real value) {
  char text[32];
  for (int digits = 6; digits <= std::numeric_limits<Real>::max_digits10; ++digits) {
    std::snprintf(text, sizeof text, "%.*g", digits, value);
    if (static_cast<Real>(std::strtod(text, nullptr)) == value) break;
  }
  return text;
}

}  // namespace tfops
#pragma GCC visibility pop

#endif  // TFOPS_INTERNAL_EXACTLY_H_
