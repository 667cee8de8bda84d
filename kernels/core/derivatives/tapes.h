// The memory behind one thread's tape. A library keeps these between calls.

#pragma once

#include <cstring>
#include <memory>
#include <mutex>

#include "sums.h"

namespace tfops::internal {
namespace {

constexpr size_t kBytesPerEntry = sizeof(Entry) + sizeof(double);
constexpr Id kSmallTapeEntries = 1 << 22;

// Whenever no sweep is due, every adjoint is zero and the sums are empty.
class TapeMemory {
 public:
  // Returns how many entries fit, which is fewer than asked for if address space is short.
  Id Reserve(Id count) {
    // The id after the last one is what a full tape hands out.
    while (!entries_.TryReserve((count + size_t{1}) * sizeof(Entry)) ||
           !adjoints_.TryReserve((count + size_t{1}) * sizeof(double))) {
      entries_.Free();
      if ((count /= 2) == 0) throw std::bad_alloc();
    }
    if (std::exchange(reserved_, std::max(reserved_, count)) < count) {
      entries_.UseHugePages();
      adjoints_.UseHugePages();
    }
    return count;
  }

  // Makes the start of this memory hold the id `first`.
  void Attach(Tape& tape, Id first) const {
    const auto shifted = [first](const Reservation& memory, size_t element_bytes) {
      return reinterpret_cast<uintptr_t>(memory.data()) - first * element_bytes;
    };
    tape.entries = reinterpret_cast<Entry*>(shifted(entries_, sizeof(Entry)));
    tape.adjoints = reinterpret_cast<double*>(shifted(adjoints_, sizeof(double)));
    tape.next = first;
  }

  double* adjoints() const { return static_cast<double*>(adjoints_.data()); }

  // `used` is the most entries that the tape has held.
  void Reset(size_t used, bool was_swept) {
    sums.Clear();
    sums.Trim();
    if (reserved_ > kSmallTapeEntries) {
      entries_.Free(), adjoints_.Free(), reserved_ = 0;
      return;
    }
    const size_t bytes = (used + 1) * sizeof(double);
    if (!was_swept && adjoints()) std::memset(adjoints(), 0, std::min(bytes, kKeptBytes));
    if (2 * bytes > kKeptBytes) entries_.KeepOnly(kKeptBytes), adjoints_.KeepOnly(kKeptBytes);
  }

  static std::unique_ptr<TapeMemory> Take() {
    const std::lock_guard lock(mutex_);
    if (spares_->empty()) return std::make_unique<TapeMemory>();
    std::unique_ptr<TapeMemory> memory = std::move(spares_->back());
    spares_->pop_back();
    return memory;
  }

  static void GiveBack(std::unique_ptr<TapeMemory> memory) {
    const std::lock_guard lock(mutex_);
    spares_->push_back(std::move(memory));
  }

  Sums sums;

 private:
  static inline std::mutex mutex_;
  // Never freed, since kernels may run while the process exits.
  static inline auto* const spares_ = new std::vector<std::unique_ptr<TapeMemory>>;

  Reservation entries_, adjoints_;
  Id reserved_ = 0;
};

}  // namespace
}  // namespace tfops::internal
