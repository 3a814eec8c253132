// Deadlines, interruption and progress.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

namespace leastloss {

struct Stopped {};

class Control {
 public:
  // A callback that gets the best cost and the lower bound so far, and returns whether to stop.
  using Poll = std::function<bool(double, double)>;

  Control(double seconds, Poll poll) : seconds_(seconds), poll_(std::move(poll)) {}

  bool should_stop() {
    if (stopped()) return true;
    const double now = std::chrono::duration<double>(Clock::now() - start_).count();
    if (now >= seconds_) stop();
    // Python runs signal handlers on the calling thread alone.
    if (poll_ && std::this_thread::get_id() == owner_ && now >= next_poll_) {
      next_poll_ = now + kPollSeconds;
      if (poll_(best, bound)) stop();
    }
    return stopped();
  }
  void stop() { stopped_ = true; }
  bool stopped() const { return stopped_; }

  std::atomic<double> best{0}, bound{0};

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr double kPollSeconds = 0.05;

  const Clock::time_point start_ = Clock::now();
  const std::thread::id owner_ = std::this_thread::get_id();
  const double seconds_;
  const Poll poll_;
  double next_poll_ = kPollSeconds;
  std::atomic<bool> stopped_{false};
};

// One thread's count of work, which keeps the clock out of the inner loops.
class WorkCounter {
 public:
  static constexpr std::size_t kWorkPerCheck = 1 << 15;

  explicit WorkCounter(Control* control = nullptr) : control_(control) {}

  void tick(std::size_t work) {
    if ((work_ += work) < kWorkPerCheck) return;
    work_ = 0;
    if (control_ && control_->should_stop()) throw Stopped{};
  }

 private:
  Control* control_;
  std::size_t work_ = 0;
};

}  // namespace leastloss
