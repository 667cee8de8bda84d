// The methods that sweep each few units at once, and then forget them.

#pragma once

#include "pass.h"

namespace tfops::internal {
namespace {

class ForgettingPass final : public Pass {
 public:
  ForgettingPass(TfOpsCall& call, const Shadows& shadows, Settings settings)
      : Pass(call, shadows, settings), outputs_(shadows.watched()), cursors_(workers_.size()) {}

 private:
  // Offsets among a worker's ids. Each piece gets new ids while they last, and each Shard always
  // does. That is how a number that has outlived its piece is recognised.
  struct Cursor {
    Id next_piece = 0, unused = 0;
  };

  void Watch(Tape& tape) const override {
    tape.outputs = reinterpret_cast<uintptr_t>(outputs_.numbers);
    tape.output_bytes = outputs_.size * outputs_.stride;
    tape.weights = outputs_.weights;
    if (settings_.method == Method::kSpendSums) tape.summed_bytes = tape.output_bytes;
  }

  void BeginShard(int) override {
    for (Cursor& cursor : cursors_) cursor.next_piece = cursor.unused;
  }

  // A piece is as many units as keep the tape in the processor's cache.
  void Record(Recorder& worker, const Units& units) override {
    constexpr Id kPieceEntries = 512;
    constexpr int64_t kMaxPieceUnits = 256;
    int64_t size = 1;
    for (int64_t start = units.start, limit; start < units.limit && !obstacles_; start = limit) {
      limit = start + std::min(size, units.limit - start);
      const Id entries = SweepPiece(worker, units, start, limit);
      if (entries < kPieceEntries) size = std::min(2 * size, kMaxPieceUnits);
      if (entries > 4 * kPieceEntries) size = (size + 1) / 2;
    }
  }

  Id SweepPiece(Recorder& worker, const Units& units, int64_t start, int64_t limit) {
    Cursor& cursor = cursors_[&worker - workers_.data()];
    // The gap of one id keeps Tape::Seed from taking the last piece's number for its own.
    const Id first = std::min(worker.first + cursor.next_piece + 1, worker.end - 1);
    worker.StartAt(first);
    Allow(worker, units.running);
    RunUnits(worker, units.work, start, limit);
    const Id end = worker.tape.next;
    cursor.unused = std::max(cursor.unused, end - worker.first);
    if (cursor.unused < worker_ids_ / 4) cursor.next_piece = cursor.unused;
    CheckTape(worker, kUnitIsTooLong);
    if (!obstacles_) SpendWritten(worker);
    if (!obstacles_) SweepSpan(worker.tape, first, end, SumsOf(worker));
    return end - first;
  }

  // Gives each output element that the tape has noted its gradient.
  void SpendWritten(Recorder& recorder) {
    Tape& tape = recorder.tape;
    Sums& sums = SumsOf(recorder);
    size_t count = 0;
    for (Id note = std::exchange(tape.last_written, 0); note; note = tape.entries[note].b) {
      const Id element = tape.entries[note].a, spent = first_spent_ + element;
      Id& id = outputs_.IdAt(element);
      if (!id || id == spent) continue;
      if (id >= recorder.base && id < tape.next) {
        tape.adjoints[id] += outputs_.WeightAt(element);
      } else {
        Share(sums, id, outputs_.WeightAt(element));
      }
      id = spent;
      ++count;
    }
    spent_after_writing_ += count;
  }

  void Finish() override {
    ShareUpTo(serial_.first);
    SpendWritten(serial_);
    if (!obstacles_) CheckEverythingIsSpent();
    if (!obstacles_) SweepSerial(serial_.first, serial_.tape.next);
  }

  // This finds outputs that were overwritten after they were spent, or written by std::memcpy.
  void CheckEverythingIsSpent() {
    std::atomic<size_t> spent = 0;
    Context(&call_).Shard(outputs_.size, /*cost_per_unit=*/2, [&](int64_t start, int64_t limit) {
      size_t own = 0, active = 0;
      for (int64_t i = start; i < limit; ++i) {
        own += outputs_.IdAt(i) == first_spent_ + i;
        active += outputs_.IdAt(i) != 0;
      }
      if (active != own) obstacles_ |= kSharesNumbers;
      spent += own;
    });
    if (spent != spent_after_writing_ + CountSpentSums()) obstacles_ |= kReadsSpentOutput;
  }

  bool HasSpentSums() const override { return CountSpentSums() > 0; }

  size_t CountSpentSums() const {
    size_t count = serial_.tape.spent_count;
    for (const Recorder& worker : workers_) count += worker.tape.spent_count;
    return count;
  }

  const Weighted& outputs_;
  std::vector<Cursor> cursors_;
  std::atomic<size_t> spent_after_writing_ = 0;
};

}  // namespace
}  // namespace tfops::internal
