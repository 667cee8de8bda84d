// Sorting the points of one cloud by their voxels, in linear time and for any finite coordinates.

#pragma once

#include <tfops/op.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>

namespace tfops::points {

inline int BitWidth(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

// Returns floor(coordinate / size), or else a number that has the same order.
template <class T>
int64_t CellOf(T coordinate, T size) {
  constexpr T kFirstGap = int64_t{1} << std::numeric_limits<T>::digits;
  const T quotient = coordinate / size;
  if (-kFirstGap < quotient && quotient < kFirstGap) {
    const int64_t whole = static_cast<int64_t>(quotient);
    // The quotient of a negative coordinate may have underflowed to zero.
    return whole - ((quotient < whole) | ((whole == 0) & (coordinate < 0)));
  }
  // Out here no two coordinates share a voxel, but their quotients may be equal or infinite. The
  // bits of such a coordinate, read as an integer, are at least kFirstGap.
  const T magnitude = coordinate < 0 ? -coordinate : coordinate;
  std::conditional_t<sizeof(T) == 8, int64_t, int32_t> bits;
  std::memcpy(&bits, &magnitude, sizeof bits);
  return coordinate < 0 ? -bits : bits;
}

// Sorts from 1 to 2^31 - 1 points by a key of any length, which is given in pieces.
class KeySorter {
 public:
  struct Entry {
    uint64_t key;
    int64_t point;
  };

  KeySorter(const Context& ctx, int64_t size)
      : memory_(ctx.Scratch<Entry>(2 * size)),
        size_(size),
        entries_(memory_.data()),
        spare_(entries_ + size) {
    for (int64_t point = 0; point < size; ++point) entries_[point] = {0, point};
  }

  // Adds up to 32 bits to each key, which count for more than all earlier ones.
  template <class PieceOf>
  void Prepend(int width, PieceOf piece_of) {
    if (width == 0) return;
    if (width_ + width > 64) SortAndRank();
    const int shift = width_;
    for (Entry *entry = entries_, *end = entry + size_; entry < end; ++entry) {
      entry->key |= uint64_t{piece_of(entry->point)} << shift;
    }
    width_ += width;
  }

  // Replaces each key by its rank among the different keys. Equal keys keep their order.
  const Entry* SortAndRank() {
    // A radix sort, whose table is never much larger than the cloud.
    const int widest = std::clamp(BitWidth(size_), 4, kWidestDigit);
    const int passes = (width_ + widest - 1) / widest;
    for (int pass = 0; pass < passes; ++pass) {
      SortByDigit(width_ * pass / passes, width_ * (pass + 1) / passes);
    }
    uint64_t rank = 0, previous = entries_[0].key;
    for (Entry *entry = entries_, *end = entry + size_; entry < end; ++entry) {
      rank += entry->key != previous;
      previous = entry->key;
      entry->key = rank;
    }
    width_ = BitWidth(rank);
    return entries_;
  }

 private:
  static constexpr int kWidestDigit = 11;

  void SortByDigit(int low_bit, int end_bit) {
    const uint64_t mask = (uint64_t{1} << (end_bit - low_bit)) - 1;
    const Entry *begin = entries_, *end = begin + size_;
    int32_t starts[(1 << kWidestDigit) + 1];
    std::fill_n(starts, mask + 2, 0);
    for (const Entry* entry = begin; entry < end; ++entry) {
      ++starts[(entry->key >> low_bit & mask) + 1];
    }
    std::partial_sum(starts, starts + mask + 1, starts);
    for (const Entry* entry = begin; entry < end; ++entry) {
      spare_[starts[entry->key >> low_bit & mask]++] = *entry;
    }
    std::swap(entries_, spare_);
  }

  const Scratch<Entry, 1> memory_;
  const int64_t size_;
  Entry *entries_, *spare_;
  int width_ = 0;
};

// Gives the sorter each point's cells, so that the first axis counts for most.
template <class T>
void AddCells(In<T, 2> points, In<T, 1> voxel_size, KeySorter& sorter) {
  const int64_t size = points.dim(0), dims = points.dim(1);
  for (int64_t axis = dims - 1; axis >= 0; --axis) {
    const T *along = &points(0, axis), side = voxel_size(axis);
    T low = along[0], high = low;
    for (int64_t i = 0; i < size; ++i) {
      low = std::min(low, along[i * dims]);
      high = std::max(high, along[i * dims]);
    }
    const uint64_t first = CellOf(low, side);
    const int width = BitWidth(CellOf(high, side) - first);
    for (int shift = 0; shift < width; shift += 32) {
      sorter.Prepend(std::min(width - shift, 32), [=](int64_t i) {
        return static_cast<uint32_t>((CellOf(along[i * dims], side) - first) >> shift);
      });
    }
  }
}

}  // namespace tfops::points
