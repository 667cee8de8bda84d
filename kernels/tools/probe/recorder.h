// Records each kernel, each of its Shard calls and each block, for tfops.profile. It can also run a
// call with another cost per unit.

#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "tensorflow.h"

namespace tfops::probe {

enum class Form : int64_t { kShard, kTimedShard, kParallelFor, kFixedSize };

// A call of Shard or ParallelFor.
struct Request {
  Form form;
  const void* place;  // Tells the calls in a kernel's source apart.
  int64_t total, cost, threads;
};

// The profiler's Python code declares the same fields. Times are in nanoseconds.
struct KernelRecord {
  int64_t op, thread, began, ended;
};
struct CallRecord {
  int64_t number, site, op, form, total, cost, threads, thread, began, ended;
};
struct BlockRecord {
  int64_t call, start, limit, thread, began, ended;
};

// How TensorFlow cuts a call's work at some cost.
struct Layout {
  int64_t cost, blocks, first_size;
};

class Recorder {
 public:
  std::vector<KernelRecord> kernels;
  std::vector<CallRecord> calls;
  std::vector<BlockRecord> blocks;
  std::vector<std::string> op_names = {""};  // The first is for calls outside any kernel.

  // The controls are used between runs.
  void Start(size_t max_records) {
    const std::lock_guard lock(mutex_);
    kernels.clear();
    calls.clear();
    blocks.clear();
    room_ = max_records;
    is_on_ = true;
  }

  // Returns false if there were too many records.
  bool Stop() {
    const std::lock_guard lock(mutex_);
    is_on_ = false;
    return room_ >= 0;
  }

  // A site is one call in the source, with one total and one cost. The site -1 ends the override.
  void TryCost(int64_t site, int64_t cost) { tried_site_ = site, tried_cost_ = cost; }

  // The site's next call fills in the layouts, with no work done.
  void AskLayouts(int64_t site, Layout* layouts, int64_t count) {
    layouts_ = layouts, layout_count_ = count, asked_site_ = site;
  }

  bool IsOn() const { return is_on_; }
  bool Records() const { return is_on_ && depth_ == 0; }
  bool Steers() { return open_ && depth_ == 0 && SiteOfOpenCall() == tried_site_; }

  template <class Compute>
  void RunKernel(const std::string& op_name, const Compute& compute) {
    const int64_t outer = op_;
    const int64_t op = op_ = NumberOf(op_name);
    const int64_t began = Now();
    compute();
    Add(kernels, {op, Thread(), began, Now()});
    op_ = outer;
  }

  // Until Leave, this thread's calls are consecutive parts of the one announced.
  void Enter(const Request& request) { open_ = Open{request, next_call_++, Now()}; }

  void Leave() {
    const int64_t ended = Now();
    const auto& [form, place, total, cost, threads] = open_->request;
    if (total > 0) {
      Add(calls, {open_->number, SiteOfOpenCall(), op_, static_cast<int64_t>(form), total, cost,
                  threads, Thread(), open_->began, ended});
    }
    open_.reset();
  }

  // real(total, cost, work) is TensorFlow's own function.
  template <class Real>
  void Run(const Request& request, const Work& work, const Real& real) {
    const bool is_whole = !open_;
    if (is_whole) Enter(request);
    open_->request.cost = request.cost;
    open_->request.threads = request.threads;
    const int64_t call = open_->number, first = open_->done, site = SiteOfOpenCall();
    open_->done += request.total;
    {
      const Unrecorded unrecorded;
      if (int64_t asked = site; asked_site_.compare_exchange_strong(asked, -1)) FindLayouts(real);
      const int64_t cost = site == tried_site_ ? tried_cost_.load() : request.cost;
      real(request.total, cost, [&](int64_t start, int64_t limit) {
        const Unrecorded nested;
        const int64_t began = Now();
        work(start, limit);
        Add(blocks, {call, first + start, first + limit, Thread(), began, Now()});
      });
    }
    if (is_whole) Leave();
  }

 private:
  struct Open {
    Request request;
    int64_t number, began, done = 0;
  };

  // Shard itself calls ParallelFor, and a call inside a block is part of that block.
  struct Unrecorded {
    Unrecorded() { ++depth_; }
    ~Unrecorded() { --depth_; }
  };

  static int64_t Now() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  static int64_t Thread() {
    static thread_local const int64_t id = syscall(SYS_gettid);
    return id;
  }

  template <class Record>
  void Add(std::vector<Record>& records, const Record& record) {
    const std::lock_guard lock(mutex_);
    if (is_on_ && --room_ >= 0) records.push_back(record);
  }

  int64_t NumberOf(const std::string& op_name) {
    const std::lock_guard lock(mutex_);
    const size_t number = std::find(op_names.begin(), op_names.end(), op_name) - op_names.begin();
    if (number == op_names.size()) op_names.push_back(op_name);
    return number;
  }

  // The cost of a timed call changes from run to run.
  int64_t SiteOfOpenCall() {
    const Request& request = open_->request;
    const bool is_timed = request.form == Form::kTimedShard;
    const std::lock_guard lock(mutex_);
    const Site site = {op_, request.place, request.total, is_timed ? -1 : request.cost};
    return sites_.try_emplace(site, sites_.size()).first->second;
  }

  template <class Real>
  void FindLayouts(const Real& real) {
    for (Layout* layout = layouts_; layout < layouts_ + layout_count_; ++layout) {
      std::atomic<int64_t> count = 0;
      real(open_->request.total, layout->cost, [&](int64_t start, int64_t limit) {
        ++count;
        if (start == 0) layout->first_size = limit;
      });
      layout->blocks = count;
    }
  }

  using Site = std::tuple<int64_t, const void*, int64_t, int64_t>;

  static inline thread_local int depth_ = 0;
  static inline thread_local int64_t op_ = 0;
  static inline thread_local std::optional<Open> open_;
  std::mutex mutex_;
  std::map<Site, int64_t> sites_;
  std::atomic<bool> is_on_ = false;
  std::atomic<int64_t> next_call_ = 0, tried_site_ = -1, tried_cost_ = 0, asked_site_ = -1;
  int64_t room_ = 0, layout_count_ = 0;
  Layout* layouts_ = nullptr;
};

inline Recorder recorder;

}  // namespace tfops::probe
