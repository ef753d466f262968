#include "base/parallel.hpp"

#include <exception>
#include <system_error>

namespace sameid {
namespace {

constexpr std::chrono::milliseconds kPollInterval{100};

struct Cancelled {};  // unwinds a task after another one has failed

}  // namespace

Workers::Workers(int threads, std::function<void()> poll)
    : threads_(std::max(threads, 1)), poll_(std::move(poll)) {}

void Workers::check() {
  if (cancelled_) throw Cancelled{};
  if (std::this_thread::get_id() != caller_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - polled_ < kPollInterval) return;
  polled_ = now;
  poll_();
}

void Workers::wait_until(std::unique_lock<std::mutex>& lock, const std::function<bool()>& done) {
  while (!changed_.wait_for(lock, kPollInterval, done)) {
    lock.unlock();
    check();
    lock.lock();
  }
}

void Workers::in_order(Index task, const std::function<void()>& step) {
  std::unique_lock lock(mutex_);
  wait_until(lock, [&] { return turn_ == task; });
  step();
  ++turn_;
  changed_.notify_all();
}

void Workers::run_numbered(Index tasks, const std::function<void(Index, int)>& body) {
  std::atomic<Index> next = 0;
  std::exception_ptr failure;
  std::size_t finished = 0;
  turn_ = 0;

  const auto guarded = [&](const auto& action) {
    try {
      action();
    } catch (const Cancelled&) {
    } catch (...) {
      std::lock_guard lock(mutex_);
      if (!failure) failure = std::current_exception();
      cancelled_ = true;
    }
  };
  const auto work = [&](int thread) {
    guarded([&] {
      for (Index task = next++; task < tasks; task = next++) {
        check();
        body(task, thread);
      }
    });
  };

  std::vector<std::thread> helpers;
  helpers.reserve(threads_);
  try {
    for (int thread = 1; thread < std::min<Index>(threads_, tasks); ++thread)
      helpers.emplace_back([&, thread] {
        work(thread);
        std::lock_guard lock(mutex_);
        ++finished;
        changed_.notify_all();
      });
  } catch (const std::system_error&) {  // at the process's thread limit: fewer will do
  }
  work(0);
  guarded([&] {
    std::unique_lock lock(mutex_);
    wait_until(lock, [&] { return finished == helpers.size(); });
  });
  for (auto& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace sameid
