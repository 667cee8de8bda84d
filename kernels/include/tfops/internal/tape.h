// What a recording number holds beside its value, and how an operation is recorded.
// kernels/core/derivatives owns the tapes, and reads them.
//
// Nothing in FirstOrder allocates, throws or calls a function with effects. Any of those would stop
// the compiler from moving a view's index arithmetic out of the author's loops.

#ifndef TFOPS_INTERNAL_TAPE_H_
#define TFOPS_INTERNAL_TAPE_H_

#include <cstdint>

#include "../elements.h"

namespace tfops::internal {

// Names an input's element, or the entry that made a number. A constant has the id 0.
using Id = uint32_t;

constexpr Id kLost = 0xfffffffd;         // A number that was made on a thread with no tape.
constexpr Id kPrecise = 0xfffffffe;      // As Entry::b: the two slopes hold one double, for a.
constexpr Id kPreciseMore = 0xffffffff;  // The same, and the previous entry is a further term.

// One operation: its operands, and its slope along each.
struct Entry {
  Id a, b;
  float slope_a, slope_b;
};

// The recording state of one thread.
struct Tape {
  // A full tape hands out the id `limit` again and again. Its owner notices that afterwards.
  TFOPS_INLINE Id Append(Id a, Id b, float slope_a, float slope_b) {
    const Id id = next;
    if (__builtin_expect(id != limit, true)) {
      Entry& entry = entries[id];
      entry.a = a, entry.b = b, entry.slope_a = slope_a, entry.slope_b = slope_b;
      next = id + 1;
    }
    return id;
  }

  TFOPS_INLINE Id AppendPrecise(Id a, Id tag, double slope) {
    float halves[2];
    __builtin_memcpy(halves, &slope, sizeof slope);
    return Append(a, tag, halves[0], halves[1]);
  }

  // Notes that an output's element now holds the number `id`. The notes form a linked list.
  TFOPS_INLINE void NoteWritten(Id element, Id id) {
    if (!id) return;
    if (id >= first_spent) has_conflict = true;
    last_written = Append(element, last_written, 0, 0);
  }

  TFOPS_INLINE void Seed(Id id, double weight) {
    if (__builtin_expect(id + 1 != next, false)) {
      if (!id) return;
      id = Append(id, 0, 1, 0);
    }
    adjoints[id] += weight;
  }

  // These two are indexed by id.
  Entry* entries = nullptr;
  double* adjoints = nullptr;
  Id next = kLost, limit = kLost;

  // The outputs' elements, and the gradient of each. An element whose gradient has been passed on
  // is "spent", and has the id first_spent + its index.
  uintptr_t outputs = 0, output_bytes = 0;
  uintptr_t summed_bytes = 0;  // The same, if y(i) += term spends y(i) at once, or else 0.
  const void* weights = nullptr;
  Id first_spent = kLost, last_written = 0;
  unsigned long long spent_count = 0;  // The type of no dimension, so that no view can alias it.
  bool has_conflict = false;
};

// The calling thread's tape. It is declared const so that a function asks for it only once.
extern "C" TFOPS_HIDDEN __attribute__((const)) Tape* tfops_tape() noexcept;

// How an operation's slopes change: ab is the derivative of the slope along a, with respect to b.
struct Curvature {
  double aa, ab, ba, bb;
};

// For gradients.
struct FirstOrder {
  static constexpr bool kNeedsCurvature = false;

  template <class Slope>
  static TFOPS_INLINE constexpr FirstOrder Chain(FirstOrder a, Slope slope_a, FirstOrder b,
                                                 Slope slope_b, const Curvature&) {
    if (TFOPS_IS_CONSTANT) return {};
    Tape& tape = *tfops_tape();
    if ((a.id | b.id) == 0) return {};
    if constexpr (sizeof(Slope) == sizeof(float)) {
      return {tape.Append(a.id, b.id, slope_a, slope_b)};
    } else {
      const Id first = tape.AppendPrecise(a.id, kPrecise, slope_a);
      return {b.id ? tape.AppendPrecise(b.id, kPreciseMore, slope_b) : first};
    }
  }

  Id id = 0;
};

// For forward mode and second derivatives. It carries the derivative along one direction, which is
// the tangent. The tangent is differentiated in turn: on the tape, or along another direction.
struct SecondOrder {
  static constexpr bool kNeedsCurvature = true;

  static TFOPS_INLINE constexpr SecondOrder Chain(const SecondOrder& a, double slope_a,
                                                  const SecondOrder& b, double slope_b,
                                                  const Curvature& by) {
    if (TFOPS_IS_CONSTANT) return {};
    return ChainAtRunTime(a, b, slope_a, slope_b, by.aa, by.ab, by.ba, by.bb);
  }
  TFOPS_HIDDEN static SecondOrder ChainAtRunTime(const SecondOrder& a, const SecondOrder& b,
                                                 double slope_a, double slope_b, double aa,
                                                 double ab, double ba, double bb) noexcept;
  // Fails the op if a second derivative through this number is being computed.
  TFOPS_HIDDEN void RequireNoCurvature() const;

  Id id = 0, value_id = 0;  // The first is the tangent's.
  double tangent = 0, other_tangent = 0, tangent_of_tangent = 0;
};

}  // namespace tfops::internal

#endif  // TFOPS_INTERNAL_TAPE_H_
