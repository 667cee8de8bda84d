// Makes two threads take turns every few instructions. A race whose window is nanoseconds wide then
// shows at once, even on one core.

#pragma once

#include <sched.h>

#include <atomic>
#include <chrono>

#include "stepping.h"

namespace tfops::probe {

// xorshift64*: small, and safe in a signal handler.
class Random {
 public:
  explicit constexpr Random(uint64_t seed = 0) : state_(seed * 0x9E3779B97F4A7C15 | 1) {}

  int64_t Below(int64_t limit) {
    state_ ^= state_ >> 12;
    state_ ^= state_ << 25;
    state_ ^= state_ >> 27;
    return (state_ * 0x2545F4914F6CDD1D >> 11) % limit;
  }

 private:
  uint64_t state_;
};

class Lockstep {
 public:
  // Gets ready for two threads, each to be stepped through this many instructions.
  void Prepare(int64_t instructions, uint64_t seed) {
    ++round_;  // Releases any thread that the last round left behind.
    instructions_ = instructions;
    seed_ = seed;
    for (Side& side : sides_) {
      side.steps = 0;
      side.is_away = false;
    }
    turn_ = 0;
    arrived_ = 0;
  }

  void Join() {
    const int side = arrived_++;
    if (side > 1) return;
    if (!WaitUntil([&] { return arrived_ > 1; })) {
      sides_[side].is_away = true;
      return;
    }
    static thread_local Walker walker;
    walker.Begin(this, side);
  }

  // Starts stepping the next two calls of an op when each makes its nth allocation, or when each
  // enters its kernel if n is kAtStart. With n = -1, it steps no calls.
  void MeetAtAllocation(int64_t n, uint64_t seed) {
    Prepare(kInstructionsOfCall, seed);
    meeting_place_ = n;
  }

  bool MeetsAtStart() const { return meeting_place_ == kAtStart; }

  void OnAllocation() {
    if (meeting_place_ < 0) return;
    static thread_local int64_t round = 0, allocations = 0;
    if (round != round_) allocations = 0;
    round = round_;
    if (allocations++ == meeting_place_) Join();
  }

 private:
  static constexpr int64_t kInstructionsOfCall = 3000, kAtStart = -2;

  struct Side {
    std::atomic<int64_t> steps = 0;
    std::atomic<bool> is_away = false;  // Finished, or in a system call that may wait for a lock.
  };

  // Times out, since the other thread may never come.
  template <class Condition>
  static bool WaitUntil(Condition condition) {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::milliseconds(250);
    while (!condition()) {
      if (Clock::now() > deadline) return false;
      sched_yield();
    }
    return true;
  }

  class Walker : public Stepper {
   public:
    void Begin(Lockstep* pair, int side) {
      pair_ = pair;
      side_ = side;
      round_ = pair->round_;
      random_ = Random(pair->seed_ * 2 + side);
      lead_ = 0;
      Start();
    }

    bool Before(Instruction next) override {
      if (round_ != pair_->round_) return false;
      Side &own = pair_->sides_[side_], &other = pair_->sides_[1 - side_];
      own.is_away = false;
      // On two cores, the other thread can come between one instruction's read and its write.
      uint64_t read;
      if (next.updated) std::memcpy(&read, next.updated, next.updated_bytes);
      if (own.steps > other.steps + lead_ || (next.updated && random_.Below(2))) {
        pair_->turn_ = 1 - side_;
        // Short leads split a read from its write. Long ones let a whole loop run in between.
        lead_ = random_.Below(int64_t{2} << pair_->seed_ % 4 * 2);
      }
      if (!WaitUntil([&] { return pair_->turn_ == side_ || other.is_away; })) return false;
      pair_->turn_ = side_;
      if (next.updated) std::memcpy(next.updated, &read, next.updated_bytes);
      own.is_away = next.is_system_call;
      return ++own.steps < pair_->instructions_;
    }

    void Ended() override {
      if (round_ == pair_->round_) pair_->sides_[side_].is_away = true;
    }

   private:
    Lockstep* pair_ = nullptr;
    int side_ = 0;
    int64_t round_ = 0, lead_ = 0;
    Random random_;
  };

  std::atomic<int64_t> round_ = 0, meeting_place_ = -1;
  std::atomic<int> arrived_ = 0, turn_ = 0;
  int64_t instructions_ = 0;
  uint64_t seed_ = 0;
  Side sides_[2];
};

inline Lockstep lockstep;

}  // namespace tfops::probe
