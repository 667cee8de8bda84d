// Helpers for large buffers. A TFOPS_OP's outputs and scratch memory already get both.

#ifndef TFOPS_MEMORY_H_
#define TFOPS_MEMORY_H_

#include <sys/mman.h>
#include <sys/sysinfo.h>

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

// Ask this before allocating. With oneDNN, TensorFlow's allocator waits 10 to 20 s before it
// fails, even for more memory than the machine has.
inline bool ExceedsHostMemory(int64_t bytes) {
  constexpr int64_t kWorthAskingBytes = 1 << 30;
  struct sysinfo machine;
  return bytes > kWorthAskingBytes && sysinfo(&machine) == 0 &&
         static_cast<uint64_t>(bytes) > (machine.totalram + machine.totalswap) * machine.mem_unit;
}

}  // namespace tfops
#pragma GCC visibility pop

#endif  // TFOPS_MEMORY_H_
