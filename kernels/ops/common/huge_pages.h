#ifndef TFOPS_COMMON_HUGE_PAGES_H_
#define TFOPS_COMMON_HUGE_PAGES_H_

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(hidden)
namespace tfops {

// Call this before writing a large, fresh buffer. Taking a page fault for every 4 KiB can cost
// ten times as much as the writing. It is only advice, so failure does not matter.
inline void AdviseHugePages(void* data, size_t bytes) {
  constexpr uintptr_t kPage = 4096;
  constexpr size_t kWorthwhileBytes = 4 << 20;
  if (bytes < kWorthwhileBytes) return;
  const uintptr_t begin = reinterpret_cast<uintptr_t>(data) & ~(kPage - 1);
  madvise(reinterpret_cast<void*>(begin), reinterpret_cast<uintptr_t>(data) + bytes - begin,
          MADV_HUGEPAGE);
}

}  // namespace tfops
#pragma GCC visibility pop

#endif  // TFOPS_COMMON_HUGE_PAGES_H_
