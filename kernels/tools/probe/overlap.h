// Finds an element of an output that two blocks of one Shard both write.
//
// The blocks run in turn, and the output is compared before and after each. What earlier blocks
// wrote has its lowest bit flipped meanwhile, so that writing the same value again shows too.

#pragma once

#include <vector>

#include "buffers.h"
#include "stepping.h"
#include "tensorflow.h"

namespace tfops::probe {

struct Block {
  int64_t start, limit;
};

enum class Protection : int32_t { kUnknown, kNone, kAtomics };

struct Overlap {
  int64_t element = -1;  // Negative if there is no overlap.
  Block first, second;
  Protection protection;
};

class Overlaps : Stepper {
 public:
  // With `examine`, the run repeats one that found an overlap, and steps through the second block.
  void Watch(int64_t buffer, int64_t element_bytes, bool examine) {
    buffer_ = buffer;
    element_bytes_ = element_bytes;
    examining_ = examine;
    calls_ = 0;
    if (!examine) found_ = {};
  }

  Overlap found() const { return found_; }

  // Comparing costs the output's size for each block.
  int64_t MaxBlocks() const {
    const Buffer* buffer = buffers.Live(buffer_);
    return buffer ? std::clamp<int64_t>((64 << 20) / (buffer->size + 1), 3, kUnowned) : kUnowned;
  }

  void Run(const std::vector<Block>& blocks, const Work& work) {
    ++calls_;
    const Buffer* buffer = buffers.Live(buffer_);
    const size_t watched = buffer ? std::min<size_t>(blocks.size(), MaxBlocks()) : 0;
    std::vector<uint8_t> owners(buffer ? buffer->size / element_bytes_ : 0, kUnowned);
    for (size_t block = 0; block < watched; ++block) {
      FlipOwned(buffer->data, owners);
      const std::vector<unsigned char> before(buffer->data, buffer->data + buffer->size);
      if (examining_ && calls_ == found_call_ && blocks[block].start == found_.second.start) {
        Examine(buffer->data, before.data());
      }
      work(blocks[block].start, blocks[block].limit);
      Stop();
      if (!buffer->live) return Finish(blocks, block + 1, work);

      for (size_t element = 0; element < owners.size(); ++element) {
        const size_t offset = element * element_bytes_;
        if (std::memcmp(buffer->data + offset, &before[offset], element_bytes_) == 0) {
          if (owners[element] != kUnowned) buffer->data[offset] ^= 1;
          continue;
        }
        if (owners[element] != kUnowned && found_.element < 0) {
          found_ = {static_cast<int64_t>(element), blocks[owners[element]], blocks[block], {}};
          found_call_ = calls_;
        }
        owners[element] = block;
      }
    }
    Finish(blocks, watched, work);
  }

 private:
  static constexpr uint8_t kUnowned = 255;
  static constexpr int64_t kMaxInstructions = 200'000;

  static void Finish(const std::vector<Block>& blocks, size_t first, const Work& work) {
    for (size_t i = first; i < blocks.size(); ++i) work(blocks[i].start, blocks[i].limit);
  }

  void FlipOwned(unsigned char* data, const std::vector<uint8_t>& owners) const {
    for (size_t element = 0; element < owners.size(); ++element) {
      if (owners[element] != kUnowned) data[element * element_bytes_] ^= 1;
    }
  }

  void Examine(const unsigned char* data, const unsigned char* before) {
    element_ = data + found_.element * element_bytes_;
    element_before_ = before + found_.element * element_bytes_;
    instructions_ = 0;
    Start();
  }

  // Every kind of lock is taken with an atomic instruction, so an earlier write is unprotected.
  bool Before(Instruction next) override {
    if (std::memcmp(element_, element_before_, element_bytes_) != 0) {
      found_.protection = Protection::kNone;
    } else if (next.is_atomic) {
      found_.protection = Protection::kAtomics;
    }
    return found_.protection == Protection::kUnknown && ++instructions_ < kMaxInstructions;
  }

  int64_t buffer_ = -1, element_bytes_ = 1, calls_ = 0, found_call_ = 0, instructions_ = 0;
  bool examining_ = false;
  Overlap found_ = {};
  const unsigned char *element_ = nullptr, *element_before_ = nullptr;
};

inline Overlaps overlaps;

}  // namespace tfops::probe
