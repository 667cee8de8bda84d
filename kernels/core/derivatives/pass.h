// One attempt at a gradient: what the methods in settings.h have in common.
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
        settings_(settings),
        first_spent_(kLost - shadows.watched().size),
        workers_(std::min(settings.threads, kMaxChunks)) {
    const auto in_pages = [](size_t count) -> Id { return count / kPageIds * kPageIds; };
    const Id spare = first_spent_ - shadows.input_ids_end();
    const bool is_small = settings.budget == 0;
    budget_ = std::min<double>(is_small ? spare : settings.budget / kBytesPerEntry, spare);
    tape_entries_ = is_small ? kSmallTapeEntries : budget_.load();
    serial_.first = shadows.input_ids_end();
    serial_.end = serial_.first + in_pages(std::min(spare / 2, tape_entries_)) + 2 * kPageIds;
    worker_ids_ = in_pages((first_spent_ - serial_.end) / workers_.size());
    if (!settings.Forgets()) worker_ids_ = std::min(worker_ids_, serial_.end - serial_.first);
    for (size_t i = 0; i < workers_.size(); ++i) {
      workers_[i].first = serial_.end + i * worker_ids_;
      workers_[i].end = workers_[i].first + worker_ids_;
    }
  }

  virtual ~Pass() {
    for (Recorder& worker : workers_) worker.Release(is_swept_);
    serial_.Release(is_swept_);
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
      CheckSerial();
      if (!obstacles_) Finish();
    } catch (...) {
      if (!obstacles_) throw;
    }
    return is_swept_ = !obstacles_;
  }

  Settings NextSettings() const { return SettingsAfter(settings_, obstacles_, HasSpentSums()); }

  void Shard(const TfOpsWork& work) {
    if (!Recording::IsOn(serial_) || settings_.method == Method::kOneThread) {
      return ThrowIfError(work.run(work.closure, 0, work.total));
    }
    const Recording paused(serial_, /*is_paused=*/true);
    CheckSerial();
    if (obstacles_) throw Stopped();
    Charge(serial_);
    ShareUpTo(serial_.tape.next);
    const int count = std::min<int64_t>(work.total, kMaxChunks);
    const int running = std::min<int>(count, workers_.size());
    const auto bound = [&](int at) -> int64_t { return __int128{work.total} * at / count; };
    const int64_t cost = work.cost_per_unit ? CostOfChunk(work, count) : 0;
    BeginShard(count);
    is_in_shard_ = true;
    RunChunks(count, PlaceOf(work), work.cost_per_unit ? &cost : nullptr,
              [&](Recorder& worker, int chunk) {
                Record(worker, {work, bound(chunk), bound(chunk + 1), chunk, running});
              });
    is_in_shard_ = false;
    Allow(serial_, 1);
  }

 protected:
  struct Stopped {};  // Unwinds the author's function. obstacles_ has the reason.

  struct Units {
    const TfOpsWork& work;
    int64_t start, limit;
    int chunk, running;  // `running` is how many chunks may run at once.
  };

  virtual void Watch(Tape&) const {}
  virtual void BeginShard(int chunk_count) = 0;
  virtual void Record(Recorder& worker, const Units& units) = 0;
  virtual void Finish() = 0;
  virtual bool HasSpentSums() const { return false; }

  // Gives the tape its part of the memory that is left, which `running` tapes are about to fill.
  void Allow(Recorder& recorder, int running) const {
    recorder.Allow(std::max<int64_t>(budget_, 0) / running);
  }

  void Charge(Recorder& recorder) {
    budget_ -= recorder.tape.next - std::exchange(recorder.charged, recorder.tape.next);
  }

  void CheckTape(const Recorder& recorder, Obstacle if_full) {
    if (recorder.tape.next == recorder.tape.limit) obstacles_ |= if_full;
    if (recorder.tape.has_conflict) obstacles_ |= kReadsSpentOutput;
  }

  static void RunUnits(Recorder& worker, const TfOpsWork& work, int64_t start, int64_t limit) {
    const Recording recording(worker);
    ThrowIfError(work.run(work.closure, start, limit));
  }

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

  Sums& SumsOf(Recorder& recorder) const {
    recorder.memory->sums.Cover(totals_.back().end);
    return recorder.memory->sums;
  }

  void Share(Sums& sums, Id id, double amount) {
    if (id < shared_end_ || IsReadable(id)) *sums.At(id) += amount;
  }

  void SweepSpan(const Tape& tape, Id first, Id end, Sums& sums) {
    Sweep(tape, first, end, sums, shared_end_, [this](Id id) { return IsReadable(id); }).Run();
  }

  void SweepSerial(Id first, Id end) {
    ShareUpTo(first);
    SweepSpan(serial_.tape, first, end, SumsOf(serial_));
    SumsOf(serial_).MoveInto(totals_);
  }

  // Runs compute(worker, chunk) in parallel, and adds up the chunks' sums in order.
  void RunChunks(int count, size_t place, const int64_t* cost,
                 const std::function<void(Recorder&, int)>& compute) {
    const auto in_parallel = [&](int worker, int chunk) {
      Prepare(workers_[worker]);
      compute(workers_[worker], chunk);
      if (obstacles_) throw Stopped();
    };
    const auto in_order = [&](int worker, int) { workers_[worker].memory->sums.MoveInto(totals_); };
    Chunks(count, workers_.size(), in_parallel, in_order).Run(call_, place, cost);
  }

  TfOpsCall& call_;
  const Shadows& shadows_;
  const Settings settings_;
  const Id first_spent_;
  Id worker_ids_;  // How many ids each worker has.
  Recorder serial_;
  std::vector<Recorder> workers_;
  std::atomic<int> obstacles_ = 0;

 private:
  void Prepare(Recorder& recorder) const {
    if (recorder.memory) return;
    recorder.Acquire(tape_entries_);
    recorder.tape.first_spent = first_spent_;
    Watch(recorder.tape);
  }

  // If the function has caught an exception from a Shard, its chunks were left half done.
  void CheckSerial() {
    CheckTape(serial_, kTapeIsFull);
    if (is_in_shard_) obstacles_ |= kSharesNumbers;
  }

  __attribute__((noinline)) bool IsReadable(Id id) {
    const size_t owner = (id - serial_.end) / worker_ids_;
    const bool is_workers = id >= serial_.end && owner < workers_.size();
    if (is_workers && id < workers_[owner].readable_end) return true;
    obstacles_ |= id >= first_spent_ ? kReadsSpentOutput : kSharesNumbers;
    return false;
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

  Id tape_entries_, shared_end_ = 0;
  std::atomic<int64_t> budget_;  // How many more entries may be kept.
  std::vector<Totals> totals_;
  std::vector<decltype(TfOpsWork::run)> places_;
  bool is_in_shard_ = false, is_swept_ = false;
};

}  // namespace
}  // namespace tfops::internal
