// The parallel loop and its cancellation. Threads start and end within a call, so fork is safe.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/view.hpp"

namespace sameid {

class Workers {
 public:
  // `poll` runs on the calling thread a few times a second; it cancels the work by throwing.
  Workers(int threads, std::function<void()> poll);

  int threads() const { return threads_; }

  // Calls body(task) for every task below `tasks`. The first exception ends the loop and is
  // thrown again here. Work is cut into tasks by its size alone, never by the thread count,
  // wherever the cut could change a sum.
  void run(Index tasks, const std::function<void(Index)>& body) {
    run_numbered(tasks, [&](Index task, int) { body(task); });
  }

  // The same, as body(task, scratch), where each thread makes one scratch object.
  template <class Make, class Body>
  void run(Index tasks, Make make_scratch, Body body) {
    std::vector<std::optional<decltype(make_scratch())>> scratch(std::min<Index>(threads_, tasks));
    run_numbered(tasks, [&](Index task, int thread) {
      if (!scratch[thread]) scratch[thread].emplace(make_scratch());
      body(task, *scratch[thread]);
    });
  }

  // Runs `step` after the steps of all earlier tasks, which fixes the order of a sum.
  // If one task of a loop calls this, all must.
  void in_order(Index task, const std::function<void()>& step);

  // Throws if the work was cancelled. A long task calls this now and then.
  void check();

 private:
  void run_numbered(Index tasks, const std::function<void(Index, int)>& body);
  void wait_until(std::unique_lock<std::mutex>& lock, const std::function<bool()>& done);

  int threads_;
  std::function<void()> poll_;
  std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point polled_ = std::chrono::steady_clock::now();
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  Index turn_ = 0;
};

}  // namespace sameid
