// What one chunk of work adds to numbers that it shares with other chunks.

#pragma once

#include <tfops/internal/tape.h>

#include <algorithm>
#include <vector>

#include "memory.h"

namespace tfops::internal {
namespace {

constexpr Id kPageIds = 32;

// The totals for the ids from `first` to `end`. The first id starts a page.
struct Totals {
  Id first, end;
  void* data;
  bool is_double;
};

// Only the pages that a chunk touches take memory and time, so the inputs may be large.
class Sums {
 public:
  // Call this when the sums are empty, or with the same id as before.
  void Cover(Id end) {
    const size_t bytes = (end / kPageIds + 1) * sizeof(uint32_t);
    if (bytes > table_.bytes()) table_.Reserve(2 * bytes);
  }

  // The pointer lasts until the next call. The other ids of the page lie around it.
  TFOPS_INLINE double* At(Id id) {
    uint32_t& position = static_cast<uint32_t*>(table_.data())[id / kPageIds];
    if (__builtin_expect(!position, false)) position = NewPage(id / kPageIds);
    return &values_[position + id % kPageIds];
  }

  // `totals` is sorted by id. Afterwards these sums are empty.
  void MoveInto(const std::vector<Totals>& totals) {
    const Totals* to = totals.data();
    double* from = values_.data();
    for (const Id page : pages_) {
      const Id first = page * kPageIds;
      from += kPageIds;
      if (first < to->first || first >= to->end) {
        const auto is_after = [](Id id, const Totals& other) { return id < other.first; };
        to = &*std::upper_bound(totals.begin() + 1, totals.end(), first, is_after) - 1;
      }
      if (first >= to->first && first < to->end) {
        const Id offset = first - to->first, count = to->end - first;
        to->is_double ? AddPage(from, static_cast<double*>(to->data) + offset, count)
                      : AddPage(from, static_cast<float*>(to->data) + offset, count);
      }
    }
    Clear();
  }

  void Clear() {
    for (const Id page : pages_) static_cast<uint32_t*>(table_.data())[page] = 0;
    pages_.clear();
  }

  // Call this when the sums are empty.
  void Trim() {
    table_.KeepOnly(kKeptBytes);
    if (values_.size() * sizeof(double) > kKeptBytes) values_ = {}, pages_ = {};
  }

 private:
  __attribute__((noinline)) uint32_t NewPage(Id page) {
    pages_.push_back(page);
    const size_t position = pages_.size() * kPageIds;  // Position 0 means that there is no page.
    if (values_.size() < position + kPageIds) values_.resize(position + kPageIds);
    __builtin_memset(&values_[position], 0, kPageIds * sizeof(double));
    return position;
  }

  template <class T>
  static void AddPage(const double* __restrict from, T* __restrict to, Id count) {
    if (count >= kPageIds) {  // A fixed count lets the compiler use vectors.
      for (Id i = 0; i < kPageIds; ++i) to[i] += static_cast<T>(from[i]);
    } else {
      for (Id i = 0; i < count; ++i) to[i] += static_cast<T>(from[i]);
    }
  }

  Reservation table_;  // For each page of ids, its position in values_.
  std::vector<double> values_;
  std::vector<Id> pages_;
};

}  // namespace
}  // namespace tfops::internal
