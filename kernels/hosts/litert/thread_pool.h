// LiteRT tells a delegate how many threads to use, but its C interface lends none.

#pragma once

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace tfops::internal::litert {
namespace {

using Task = std::function<void(int64_t)>;

// Threads that help one caller at a time. They start on first use, and sleep between calls.
class Workers {
 public:
  ~Workers() {
    Change([&] { is_stopping_ = true; });
    for (std::thread& thread : threads_) thread.join();
  }

  void Run(int helpers, int64_t count, const Task& task) {
    Start(helpers);
    Change([&] { task_ = &task, count_ = count, next_ = 0, wanted_ = helpers; });
    RunUnclaimedTasks();
    std::unique_lock lock(mutex_);
    wanted_ = 0;
    finished_.wait(lock, [&] { return busy_ == 0; });
  }

 private:
  void Start(size_t count) try {
    while (threads_.size() < count) threads_.emplace_back([this] { Serve(); });
  } catch (const std::system_error&) {
    // The system allows no more threads, so those that exist do the work.
  }

  template <class Function>
  void Change(Function change) {
    {
      const std::lock_guard lock(mutex_);
      change();
    }
    changed_.notify_all();
  }

  void Serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return is_stopping_ || wanted_ > 0; });
      if (is_stopping_) return;
      --wanted_, ++busy_;
      lock.unlock();
      RunUnclaimedTasks();
      lock.lock();
      if (--busy_ == 0) finished_.notify_one();
    }
  }

  void RunUnclaimedTasks() {
    for (int64_t i = next_++; i < count_; i = next_++) (*task_)(i);
  }

  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::condition_variable changed_, finished_;
  const Task* task_ = nullptr;
  int64_t count_ = 0;
  std::atomic<int64_t> next_ = 0;
  int wanted_ = 0, busy_ = 0;
  bool is_stopping_ = false;
};

class ThreadPool {
 public:
  ~ThreadPool() { ForgetParentsThreads(); }

  // Runs task(0) to task(count - 1) on at most `threads` threads, of which the caller is one.
  void Run(int threads, int64_t count, const Task& task) {
    const std::unique_lock turn(turn_, std::try_to_lock);
    if (!turn) {  // Another interpreter that shares the delegate is using the threads.
      for (int64_t i = 0; i < count; ++i) task(i);
      return;
    }
    ForgetParentsThreads();
    if (!workers_) workers_ = std::make_unique<Workers>();
    workers_->Run(std::min<int64_t>(threads, count) - 1, count, task);
  }

 private:
  // A forked process has none of its parent's threads, and would wait for them for ever.
  void ForgetParentsThreads() {
    const pid_t process = getpid();
    if (process != process_) static_cast<void>(workers_.release());
    process_ = process;
  }

  std::mutex turn_;
  std::unique_ptr<Workers> workers_;
  pid_t process_ = 0;
};

}  // namespace
}  // namespace tfops::internal::litert
