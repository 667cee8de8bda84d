// Address space for tapes, and how much of it may be filled.

#pragma once

#include <sys/mman.h>
#include <tfops/memory.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <new>
#include <utility>

namespace tfops::internal {
namespace {

// So much of each buffer stays in memory between calls, which spares small calls the page faults.
constexpr size_t kKeptBytes = 2 << 20;

// Zeros that take memory only once they are touched. A tape therefore never has to move.
class Reservation {
 public:
  Reservation() = default;
  Reservation(const Reservation&) = delete;
  ~Reservation() { Free(); }

  void* data() const { return data_; }
  size_t bytes() const { return bytes_; }

  // If the reservation has to grow, its contents are lost.
  bool TryReserve(size_t bytes) {
    if (bytes <= bytes_) return true;
    Free();
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED) return false;
    data_ = static_cast<char*>(data), bytes_ = bytes;
    return true;
  }

  void Reserve(size_t bytes) {
    if (!TryReserve(bytes)) throw std::bad_alloc();
  }

  // For a buffer that is filled from its start.
  void UseHugePages() {
    if (bytes_ > kKeptBytes) AdviseHugePages(data_ + kKeptBytes, bytes_ - kKeptBytes);
  }

  // What lies beyond reads as zero again.
  void KeepOnly(size_t bytes) {
    if (bytes_ > bytes) madvise(data_ + bytes, bytes_ - bytes, MADV_DONTNEED);
  }

  void Free() {
    if (data_) munmap(std::exchange(data_, nullptr), std::exchange(bytes_, 0));
  }

 private:
  char* data_ = nullptr;
  size_t bytes_ = 0;
};

// The number in the first line of the file that fits the format, or else infinity.
double NumberIn(const char* path, const char* format) {
  double number = __builtin_inf();
  if (FILE* file = std::fopen(path, "re")) {
    char line[256];
    while (std::fgets(line, sizeof line, file) && std::sscanf(line, format, &number) != 1) continue;
    std::fclose(file);
  }
  return number;
}

// Linux kills a process that goes past its memory, so tapes stop well before that.
// Under a limit on address space, each of the tapes reserves the whole amount.
double BytesForTapes(int tape_count) {
  const double machine = 1.0 * sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const double available = 1024 * NumberIn("/proc/meminfo", "MemAvailable: %lf");
  const double container = std::min(NumberIn("/sys/fs/cgroup/memory.max", "%lf"),
                                    NumberIn("/sys/fs/cgroup/memory/memory.limit_in_bytes", "%lf"));
  const double address_space = NumberIn("/proc/self/limits", "Max address space %lf");
  // Without /proc, a difference below is no finite number, and the machine's size has to do.
  if (available == __builtin_inf()) return 0.75 * machine;
  return 0.75 *
         std::min(
             {machine, available, container - 1024 * NumberIn("/proc/self/status", "VmRSS: %lf"),
              (address_space - 1024 * NumberIn("/proc/self/status", "VmSize: %lf")) / tape_count});
}

}  // namespace
}  // namespace tfops::internal
