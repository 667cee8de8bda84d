// One attempt at a gradient, by one of the methods in settings.h.
//
// Ids are laid out in this order: the inputs, the tape of the code outside Shard, a tape for each
// worker, and the spent outputs. So an id alone tells whose number it is.

#pragma once

#include "chunks.h"
#include "settings.h"
#include "sweep.h"

namespace tfops::internal {
namespace {

class Pass {
 public:
  Pass(TfOpsCall& call, const Shadows& shadows, Settings settings)
      : call_(call),
        shadows_(shadows),
        outputs_(shadows.watched()),
        settings_(settings),
        first_spent_(kLost - outputs_.size),
        workers_(std::min(settings.threads, kMaxChunks)) {
    const auto in_pages = [](size_t count) -> Id { return count / kPageIds * kPageIds; };
    const Id spare = first_spent_ - shadows.input_ids_end();
    const bool is_small = settings.budget == 0;
    budget_ = std::min<double>(is_small ? spare : settings.budget / kBytesPerEntry, spare);
    tape_entries_ = is_small ? kSmallTapeEntries : budget_.load();
    serial_.first = shadows.input_ids_end();
    serial_.end = serial_.first + in_pages(std::min(spare / 2, tape_entries_ + 2 * kPageIds));
    worker_ids_ = in_pages((first_spent_ - serial_.end) / workers_.size());
    if (!settings.Forgets()) worker_ids_ = std::min(worker_ids_, serial_.end - serial_.first);
    for (size_t i = 0; i < workers_.size(); ++i) {
      workers_[i].first = serial_.end + i * worker_ids_;
      workers_[i].end = workers_[i].first + worker_ids_;
    }
  }

  ~Pass() {
    for (Recorder& worker : workers_) Release(worker);
    Release(serial_);
  }

  // Returns whether the gradients are complete. `function` runs the author's function.
  bool Run(const std::function<void()>& function) {
    try {
      Prepare(serial_);
      Allow(serial_, 1);
      {
        const Recording recording(serial_);
        function();
      }
      CheckTape(serial_, kTapeIsFull);
      if (!obstacles_) settings_.Forgets() ? FinishForgetting() : SweepEverything();
    } catch (...) {
      if (!obstacles_) throw;
    }
    return is_swept_ = !obstacles_;
  }

  Settings NextSettings() const {
    return SettingsAfter(settings_, obstacles_, CountSpent(&Recorder::spent_by_sums) > 0);
  }

  void Shard(const TfOpsWork& work) {
    if (current_ != &serial_ || settings_.method == Method::kOneThread) {
      return ThrowIfError(work.run(work.closure, 0, work.total));
    }
    const Recording paused(serial_, /*is_paused=*/true);
    CheckTape(serial_, kTapeIsFull);
    if (obstacles_) throw Stopped();
    const int count = std::min<int64_t>(work.total, kMaxChunks);
    Stage* stage = settings_.Forgets() ? nullptr : &AddStage(count);
    ShareUpTo(serial_.tape.next);
    for (Recorder& worker : workers_) worker.next_piece = worker.unused;
    const int64_t cost = work.cost_per_unit ? CostOfChunk(work, count) : 0;
    Charge(serial_);
    RunChunks(count, PlaceOf(work), work.cost_per_unit ? &cost : nullptr,
              [&](Recorder& worker, int chunk) {
                const auto bound = [&](int at) -> int64_t { return __int128{work.total} * at / count; };
                const Units units = {work, bound(chunk), bound(chunk + 1), chunk,
                                     std::min<int>(count, workers_.size())};
                stage ? Keep(worker, units, stage->spans[chunk]) : SweepAtOnce(worker, units);
              });
    Allow(serial_, 1);
  }

 private:
  struct Stopped {};  // Unwinds the author's function. obstacles_ has the reason.

  struct Recorder {
    std::unique_ptr<TapeMemory> memory;
    Tape tape;
    Id first = 0, end = 0;  // Its share of the ids.
    Id base = 0, capacity = 0;  // The id at the start of its memory, and how many entries fit.
    Id charged = 0, most_used = 0;
    Id next_piece = 0, unused = 0;  // Offsets from `first`, when units are forgotten.
    Id readable_end = 0;            // When everything is kept: its entries from earlier Shards.
    size_t spent_by_sums = 0, spent = 0;
  };

  struct Units {
    const TfOpsWork& work;
    int64_t start, limit;
    int chunk, running;  // `running` is how many chunks may run at once.
  };

  struct Span {
    Recorder* recorder;
    Id first, end;
  };

  // One Shard, when everything is kept.
  struct Stage {
    Id serial_end;
    std::vector<Id> worker_ends;  // Before the Shard.
    std::vector<Span> spans;
  };

  // While one exists, the thread records on this recorder's tape, or has handed it back.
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

   private:
    Recorder& recorder_;
    Recorder* const outer_;
  };

  // ---- Tapes and their limits ----

  void Prepare(Recorder& recorder) {
    if (recorder.memory) return;
    recorder.memory = TapeMemory::Take();
    recorder.capacity = recorder.memory->Reserve(std::min(tape_entries_, recorder.end - recorder.first - 1));
    Rebase(recorder, recorder.first);
    Tape& tape = recorder.tape;
    tape.first_spent = first_spent_;
    if (!settings_.Forgets()) return;
    tape.outputs = reinterpret_cast<uintptr_t>(outputs_.numbers);
    tape.output_bytes = outputs_.size * outputs_.stride;
    tape.weights = outputs_.weights;
    if (settings_.method == Method::kSpendSums) tape.summed_bytes = tape.output_bytes;
  }

  static void Rebase(Recorder& recorder, Id base) {
    recorder.memory->Attach(recorder.tape, base);
    recorder.base = recorder.charged = base;
  }

  void Release(Recorder& recorder) {
    if (!recorder.memory) return;
    recorder.memory->Reset(std::max(recorder.most_used, recorder.tape.next - recorder.base),
                           is_swept_);
    TapeMemory::GiveBack(std::move(recorder.memory));
  }

  // Gives the tape its part of the memory that is left, which `running` tapes are about to fill.
  void Allow(Recorder& recorder, int running) {
    const int64_t share = std::max<int64_t>(budget_, 0) / running;
    recorder.tape.limit = std::min({recorder.tape.next + share, int64_t{recorder.end} - 1,
                                    int64_t{recorder.base} + recorder.capacity});
  }

  void Charge(Recorder& recorder) {
    budget_ -= recorder.tape.next - std::exchange(recorder.charged, recorder.tape.next);
  }

  void CheckTape(const Recorder& recorder, Obstacle if_full) {
    if (recorder.tape.next == recorder.tape.limit) obstacles_ |= if_full;
    if (recorder.tape.has_conflict) obstacles_ |= kReadsSpentOutput;
  }

  void RunUnits(Recorder& worker, const TfOpsWork& work, int64_t start, int64_t limit) {
    const Recording recording(worker);
    ThrowIfError(work.run(work.closure, start, limit));
  }

  // ---- Sums that threads share ----

  // Chunks may add to the inputs, to the serial tape below this id, and to what is readable.
  void ShareUpTo(Id serial_end) {
    shared_end_ = serial_end;
    totals_ = shadows_.input_totals();
    totals_.push_back({serial_.first, serial_end, serial_.memory->adjoints(), true});
    for (const Recorder& worker : workers_) {
      if (worker.readable_end <= worker.first) continue;
      totals_.push_back({worker.first, worker.readable_end, worker.memory->adjoints(), true});
    }
  }

  TFOPS_INLINE void Share(Sums& sums, Id shared_end, Id id, double amount) {
    if (id < shared_end || IsReadable(id)) *sums.At(id) += amount;
  }

  __attribute__((noinline)) bool IsReadable(Id id) {
    const size_t owner = (id - serial_.end) / worker_ids_;
    if (id >= serial_.end && owner < workers_.size() && id < workers_[owner].readable_end) return true;
    obstacles_ |= id >= first_spent_ ? kReadsSpentOutput : kSharesNumbers;
    return false;
  }

  void SweepSpan(const Tape& tape, Id first, Id end, Sums& sums) {
    sums.Cover(totals_.back().end);
    Sweep(tape, first, end, sums, shared_end_, [this](Id id) { return IsReadable(id); }).Run();
  }

  void SweepSerial(Id first, Id end) {
    ShareUpTo(first);
    SweepSpan(serial_.tape, first, end, serial_.memory->sums);
    serial_.memory->sums.MoveInto(totals_);
  }

  // Runs compute(worker, chunk) in parallel, and adds up the chunks' sums in order.
  void RunChunks(int count, size_t place, const int64_t* cost,
                 const std::function<void(Recorder&, int)>& compute) {
    Chunks chunks(
        count, workers_.size(),
        [&](int worker, int chunk) {
          Prepare(workers_[worker]);
          compute(workers_[worker], chunk);
          if (obstacles_) throw Stopped();
        },
        [&](int worker, int) { workers_[worker].memory->sums.MoveInto(totals_); });
    chunks_ = &chunks;
    chunks.Run(call_, place, cost);
  }

  size_t PlaceOf(const TfOpsWork& work) {
    const size_t found = std::find(places_.begin(), places_.end(), work.run) - places_.begin();
    if (found == places_.size()) places_.push_back(work.run);
    return found % Chunks::kPlaces;
  }

  static int64_t CostOfChunk(const TfOpsWork& work, int count) {
    constexpr double kRecordingFactor = 8;
    return std::min(kRecordingFactor * *work.cost_per_unit * work.total / count, 0x1p50);
  }

  // ---- Forgetting units ----

  // The author's block gets as many units at a time as keep the tape in the processor's cache.
  void SweepAtOnce(Recorder& worker, const Units& units) {
    constexpr Id kPieceEntries = 512;
    constexpr int64_t kMaxPieceUnits = 256;
    int64_t size = 1;
    for (int64_t start = units.start; start < units.limit && !chunks_->IsAbandoned(units.chunk);) {
      const int64_t limit = start + std::min(size, units.limit - start);
      const Id entries = SweepPiece(worker, units, start, limit);
      if (obstacles_) return;
      if (entries < kPieceEntries) size = std::min(2 * size, kMaxPieceUnits);
      if (entries > 4 * kPieceEntries) size = (size + 1) / 2;
      start = limit;
    }
  }

  // Each piece gets new ids while they last, and each Shard always does. That is how a number that
  // has outlived its piece is recognised.
  Id SweepPiece(Recorder& worker, const Units& units, int64_t start, int64_t limit) {
    Tape& tape = worker.tape;
    const Id first = std::min(worker.first + worker.next_piece + 1, worker.end - 1);
    Rebase(worker, first);
    Allow(worker, units.running);
    RunUnits(worker, units.work, start, limit);
    const Id end = tape.next;
    worker.most_used = std::max(worker.most_used, end - first);
    worker.unused = std::max(worker.unused, end - worker.first);
    if (worker.unused < worker_ids_ / 4) worker.next_piece = worker.unused;
    CheckTape(worker, kUnitIsTooLong);
    SpendWritten(worker);
    if (!obstacles_) SweepSpan(tape, first, end, worker.memory->sums);
    return end - first;
  }

  // Gives each output element that the tape has noted its gradient.
  void SpendWritten(Recorder& recorder) {
    Tape& tape = recorder.tape;
    recorder.spent_by_sums += tape.spent_count;
    recorder.spent += std::exchange(tape.spent_count, 0);
    if (obstacles_) return;
    Sums& sums = recorder.memory->sums;
    sums.Cover(totals_.back().end);
    for (Id note = std::exchange(tape.last_written, 0); note; note = tape.entries[note].b) {
      const Id element = tape.entries[note].a, spent = first_spent_ + element;
      Id& id = outputs_.IdAt(element);
      if (!id || id == spent) continue;
      if (id >= recorder.base && id < tape.next) {
        tape.adjoints[id] += outputs_.WeightAt(element);
      } else {
        Share(sums, shared_end_, id, outputs_.WeightAt(element));
      }
      id = spent;
      ++recorder.spent;
    }
  }

  void FinishForgetting() {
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
    if (spent != CountSpent(&Recorder::spent)) obstacles_ |= kReadsSpentOutput;
  }

  size_t CountSpent(size_t Recorder::*member) const {
    size_t count = serial_.*member + serial_.tape.spent_count;
    for (const Recorder& worker : workers_) count += worker.*member;
    return count;
  }

  // ---- Keeping everything ----

  Stage& AddStage(int count) {
    Stage& stage = stages_.emplace_back();
    stage.serial_end = serial_.tape.next;
    for (const Recorder& worker : workers_) {
      stage.worker_ends.push_back(worker.memory ? worker.tape.next : worker.first);
    }
    stage.spans.resize(count);
    return stage;
  }

  void Keep(Recorder& worker, const Units& units, Span& span) {
    span = {&worker, worker.tape.next, 0};
    Allow(worker, units.running);
    RunUnits(worker, units.work, units.start, units.limit);
    span.end = worker.tape.next;
    CheckTape(worker, kTapeIsFull);
    Charge(worker);
  }

  void SweepEverything() {
    AddStage(0);  // This one stands for the end of the function.
    for (size_t i = stages_.size(); i-- > 0 && !obstacles_;) {
      const Stage& stage = stages_[i];
      for (size_t w = 0; w < workers_.size(); ++w) workers_[w].readable_end = stage.worker_ends[w];
      ShareUpTo(stage.serial_end);
      if (stage.spans.empty()) {
        SeedOutputs(outputs_);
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
    const int64_t cost = 10 * outputs.size / count;
    RunChunks(count, 0, &cost, [&](Recorder& worker, int chunk) {
      Sums& sums = worker.memory->sums;
      sums.Cover(totals_.back().end);
      for (size_t i = outputs.size * chunk / count; i < outputs.size * (chunk + 1) / count; ++i) {
        const double weight = outputs.WeightAt(i);
        if (weight != 0 && outputs.IdAt(i)) Share(sums, shared_end_, outputs.IdAt(i), weight);
      }
    });
  }

  void SweepStage(const Stage& stage) {
    constexpr int64_t kCyclesPerEntry = 10;
    int64_t entries = 0;
    for (const Span& span : stage.spans) entries += span.end - span.first;
    const int64_t cost = kCyclesPerEntry * entries / stage.spans.size();
    RunChunks(stage.spans.size(), 0, &cost, [&](Recorder& worker, int chunk) {
      const auto& [recorder, first, end] = stage.spans[chunk];
      if (recorder) SweepSpan(recorder->tape, first, end, worker.memory->sums);
    });
  }

  static inline thread_local Recorder* current_ = nullptr;

  TfOpsCall& call_;
  const Shadows& shadows_;
  const Weighted& outputs_;
  const Settings settings_;
  const Id first_spent_;
  Id tape_entries_, worker_ids_, shared_end_ = 0;
  std::atomic<int64_t> budget_;  // How many more entries may be kept.
  Recorder serial_;
  std::vector<Recorder> workers_;
  std::vector<Totals> totals_;
  std::deque<Stage> stages_;
  std::vector<decltype(TfOpsWork::run)> places_;
  const Chunks* chunks_ = nullptr;
  std::atomic<int> obstacles_ = 0;
  bool is_swept_ = false;
};

}  // namespace
}  // namespace tfops::internal
