// The methods that record the whole function before they sweep any of it.

#pragma once

#include "pass.h"

namespace tfops::internal {
namespace {

class KeepingPass final : public Pass {
 public:
  using Pass::Pass;

 private:
  // The entries of one chunk.
  struct Span {
    const Tape* tape;
    Id first, end;
  };

  // One Shard, with the ends that the tapes had before it.
  struct Stage {
    Id serial_end;
    std::vector<Id> worker_ends;
    std::vector<Span> spans;
  };

  void BeginShard(int chunk_count) override {
    Stage& stage = stages_.emplace_back();
    stage.serial_end = serial_.tape.next;
    for (const Recorder& worker : workers_) {
      stage.worker_ends.push_back(worker.memory ? worker.tape.next : worker.first);
    }
    stage.spans.resize(chunk_count);
  }

  void Record(Recorder& worker, const Units& units) override {
    const Id first = worker.tape.next;
    Allow(worker, units.running);
    RunUnits(worker, units.work, units.start, units.limit);
    stages_.back().spans[units.chunk] = {&worker.tape, first, worker.tape.next};
    CheckTape(worker, kTapeIsFull);
    Charge(worker);
  }

  void Finish() override {
    BeginShard(0);  // This stage stands for the end of the function.
    for (size_t i = stages_.size(); i-- > 0 && !obstacles_;) {
      const Stage& stage = stages_[i];
      for (size_t w = 0; w < workers_.size(); ++w) workers_[w].readable_end = stage.worker_ends[w];
      ShareUpTo(stage.serial_end);
      if (stage.spans.empty()) {
        SeedOutputs(shadows_.watched());
        if (shadows_.unwatched()) SeedOutputs(*shadows_.unwatched());
      } else {
        SweepStage(stage);
      }
      SweepSerial(i ? stages_[i - 1].serial_end : serial_.first, stage.serial_end);
    }
  }

  void SeedOutputs(const Weighted& outputs) {
    constexpr size_t kLeastChunk = 4096;
    const int count = std::min<size_t>(outputs.size / kLeastChunk + 1, kMaxChunks);
    const int64_t cost = kCyclesPerEntry * outputs.size / count;
    RunChunks(count, /*place=*/0, &cost, [&](Recorder& worker, int chunk) {
      Sums& sums = SumsOf(worker);
      for (size_t i = outputs.size * chunk / count; i < outputs.size * (chunk + 1) / count; ++i) {
        const double weight = outputs.WeightAt(i);
        if (weight != 0 && outputs.IdAt(i)) Share(sums, outputs.IdAt(i), weight);
      }
    });
  }

  void SweepStage(const Stage& stage) {
    int64_t entries = 0;
    for (const Span& span : stage.spans) entries += span.end - span.first;
    const int64_t cost = kCyclesPerEntry * entries / stage.spans.size();
    RunChunks(stage.spans.size(), /*place=*/0, &cost, [&](Recorder& worker, int chunk) {
      const auto& [tape, first, end] = stage.spans[chunk];
      SweepSpan(*tape, first, end, SumsOf(worker));
    });
  }

  static constexpr int64_t kCyclesPerEntry = 10;

  std::vector<Stage> stages_;
};

}  // namespace
}  // namespace tfops::internal
