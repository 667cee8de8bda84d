// One thread's tape, and the memory behind it, which a library keeps between calls.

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

// A tape during one pass.
struct Recorder {
  void Acquire(Id entries) {
    memory = TapeMemory::Take();
    capacity = memory->Reserve(std::min(entries, end - first - 1));
    StartAt(first);
  }

  // Drops what the tape holds.
  void StartAt(Id id) {
    if (base) most_used = std::max(most_used, tape.next - base);
    memory->Attach(tape, id);
    base = charged = id;
  }

  void Allow(int64_t entries) {
    tape.limit = std::min({tape.next + entries, int64_t{end} - 1, int64_t{base} + capacity});
  }

  void Release(bool was_swept) {
    if (!base) return;
    memory->Reset(std::max(most_used, tape.next - base), was_swept);
    TapeMemory::GiveBack(std::move(memory));
  }

  std::unique_ptr<TapeMemory> memory;
  Tape tape;
  Id first = 0, end = 0;      // Its share of the ids.
  Id base = 0, capacity = 0;  // The id at the start of its memory, and how many entries fit.
  Id charged = 0;             // The entries before this id are already counted against the budget.
  Id most_used = 0;
  Id readable_end = 0;  // Other tapes may pass gradients to its entries before this id.
};

// While one exists, the thread records on this recorder's tape, or else has handed that tape back.
class Recording {
 public:
  explicit Recording(Recorder& recorder, bool is_paused = false)
      : recorder_(recorder), outer_(std::exchange(current_, is_paused ? nullptr : &recorder)) {
    std::swap(*tfops_tape(), recorder.tape);
  }
  ~Recording() {
    std::swap(*tfops_tape(), recorder_.tape);
    current_ = outer_;
  }

  static bool IsOn(const Recorder& recorder) { return current_ == &recorder; }

 private:
  static inline thread_local Recorder* current_ = nullptr;

  Recorder& recorder_;
  Recorder* const outer_;
};

}  // namespace
}  // namespace tfops::internal
