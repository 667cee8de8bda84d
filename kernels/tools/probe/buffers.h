// Allocates tensors with known contents, and with guards around them:
//
//   | no access | margin | data | margin | no access |
//
// Addresses are never used twice, so a freed buffer stays inaccessible.

#pragma once

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <utility>

namespace tfops::probe {

struct Guards {
  uint64_t largest;  // Larger tensors are refused.
  uint64_t margin;   // In bytes. Alignment adds to it.
  int32_t fill;      // The initial byte of data and margins. -1 gives zeros, and checks no margin.
};

// Bytes `first` to `last` of a buffer were written, counted from its start. A negative size means
// none.
struct Overrun {
  int64_t buffer, size = -1, first, last;
};

struct Buffer {
  unsigned char *begin, *data, *end;
  int64_t size;
  int32_t fill;
  bool live;
};

class Buffers {
 public:
  bool Start(const Guards& wanted) {
    if (!arena_ && !Reserve()) return false;
    guards = wanted;
    return true;
  }

  bool Takes(size_t alignment) const { return arena_ && alignment == kTensorAlignment; }

  bool Owns(const void* data) const { return arena_ && data >= arena_ && data < arena_ + kArena; }

  // Returns null if addresses or mappings have run out.
  void* Allocate(size_t size) {
    const size_t after = RoundUp(size + (size == 0), kTensorAlignment) + guards.margin;
    const size_t length = RoundUp(guards.margin + after, getpagesize());
    Buffer buffer = {nullptr, nullptr, nullptr, static_cast<int64_t>(size), guards.fill, true};
    const std::lock_guard lock(mutex_);
    if (count_ == kMaxBuffers || used_ + length + 2 * kGap > kArena) return nullptr;
    buffer.begin = arena_ + used_ + kGap;
    buffer.end = buffer.begin + length;
    buffer.data = buffer.end - after;
    if (mprotect(buffer.begin, length, PROT_READ | PROT_WRITE) != 0) return nullptr;
    if (buffer.fill > 0) std::memset(buffer.begin, buffer.fill, length);
    used_ += kGap + length;
    list_[count_] = buffer;
    ++count_;
    return buffer.data;
  }

  void Free(void* data) {
    const std::lock_guard lock(mutex_);
    const int64_t number = NumberOf(data);
    if (number < 0 || !list_[number].live) {
      std::fputs("tfops: a tensor's memory was freed twice, or by a wrong pointer\n", stderr);
      std::abort();
    }
    Inspect(number);
    Buffer& buffer = list_[number];
    buffer.live = false;
    mmap(buffer.begin, buffer.end - buffer.begin, PROT_NONE, kMapFlags | MAP_FIXED, -1, 0);
  }

  int64_t count() const { return count_; }

  const Buffer* Live(int64_t number) const {
    return number >= 0 && number < count_ && list_[number].live ? &list_[number] : nullptr;
  }

  // Returns -1 unless a buffer's data starts there.
  int64_t NumberOf(const void* data) const {
    const int64_t number = FirstEndingAfter(data);
    return number < count_ && list_[number].data == data ? number : -1;
  }

  // Returns the first write to a margin since the last call. It looks at the buffers that were
  // freed, and at those from number `first` on.
  Overrun TakeOverrun(int64_t first) {
    const std::lock_guard lock(mutex_);
    for (int64_t number = first; number < count_; ++number) {
      if (list_[number].live) Inspect(number);
    }
    return std::exchange(overrun_, {});
  }

  Guards guards = {};

 private:
  static constexpr size_t kTensorAlignment = 64, kGap = 64 << 10, kArena = size_t{1} << 38;
  static constexpr int64_t kMaxBuffers = 1 << 22;
  static constexpr int kMapFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

  static size_t RoundUp(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

  bool Reserve() {
    void* arena = mmap(nullptr, kArena, PROT_NONE, kMapFlags, -1, 0);
    void* list =
        mmap(nullptr, kMaxBuffers * sizeof(Buffer), PROT_READ | PROT_WRITE, kMapFlags, -1, 0);
    if (arena == MAP_FAILED || list == MAP_FAILED) return false;
    list_ = static_cast<Buffer*>(list);
    arena_ = static_cast<unsigned char*>(arena);

    struct sigaction action = {};
    action.sa_sigaction = ExplainFault;
    action.sa_flags = SA_SIGINFO | SA_RESETHAND | SA_NODEFER;
    return sigaction(SIGSEGV, &action, nullptr) == 0;
  }

  int64_t FirstEndingAfter(const void* address) const {
    const auto is_before = [&](const Buffer& buffer) { return buffer.end <= address; };
    return std::partition_point(list_, list_ + count_, is_before) - list_;
  }

  void Inspect(int64_t number) {
    const Buffer& buffer = list_[number];
    if (buffer.fill < 0) return;
    const auto scan = [&](unsigned char* from, unsigned char* to) {
      for (unsigned char* byte = from; byte < to; ++byte) {
        if (*byte == buffer.fill) continue;
        *byte = buffer.fill;  // So that it is reported once.
        if (overrun_.size < 0) overrun_ = {number, buffer.size, byte - buffer.data, 0};
        if (overrun_.buffer == number) overrun_.last = byte - buffer.data;
      }
    };
    scan(buffer.begin, buffer.data);
    scan(buffer.data + buffer.size, buffer.end);
  }

  static void ExplainFault(int, siginfo_t* fault, void*);

  unsigned char* arena_ = nullptr;
  Buffer* list_ = nullptr;  // In order of address, which is the order of allocation.
  std::atomic<int64_t> count_ = 0;
  size_t used_ = 0;
  Overrun overrun_ = {};
  std::mutex mutex_;
};

inline Buffers buffers;

inline void Buffers::ExplainFault(int signal, siginfo_t* fault, void*) {
  const auto* address = static_cast<unsigned char*>(fault->si_addr);
  const int64_t next = buffers.FirstEndingAfter(address);
  const Buffer *before = buffers.Live(next - 1), *after = buffers.Live(next);
  const int64_t past = before ? address - (before->data + before->size) : INT64_MAX;
  const int64_t ahead = after && address < after->data ? after->data - address : INT64_MAX;
  if (buffers.Owns(address) && std::min(past, ahead) < static_cast<int64_t>(kGap)) {
    dprintf(STDERR_FILENO, "tfops: it touched byte %ld %s of a tensor of %ld bytes\n",
            past < ahead ? past + 1 : ahead, past < ahead ? "past the end" : "before the start",
            (past < ahead ? before : after)->size);
  }
  raise(signal);
}

}  // namespace tfops::probe
