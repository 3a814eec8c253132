// Deadlines, limits on work, interruption and progress.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <limits>
#include <thread>

namespace leastloss {

struct Stopped {};

inline constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// What one call may use. A unit of work is about one visit to one value of the table.
struct Allowance {
  double seconds = kUnlimited;
  double work =
      kUnlimited;  // Counts down. Unlike seconds, it runs out at the same point each time.
};

class Control {
 public:
  // A callback that gets the best cost and the lower bound so far, and returns whether to stop.
  using Poll = std::function<bool(double, double)>;

  Control(Allowance& allowance, Poll poll) : allowance_(allowance), poll_(std::move(poll)) {}

  bool should_stop() {
    if (stopped()) return true;
    const double now = std::chrono::duration<double>(Clock::now() - start_).count();
    if (now >= allowance_.seconds) stop();
    // Python runs signal handlers on the calling thread alone.
    if (poll_ && std::this_thread::get_id() == owner_ && now >= next_poll_) {
      next_poll_ = now + kPollSeconds;
      if (poll_(best, bound)) stop();
    }
    return stopped();
  }
  void stop() { stopped_ = true; }
  bool stopped() const { return stopped_; }

  // These three are for the calling thread, while no other runs.
  bool counts_work() const { return allowance_.work < kUnlimited; }
  double work_left() const { return allowance_.work; }
  void spend(double work) { allowance_.work -= work; }

  std::atomic<double> best{0}, bound{0};

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr double kPollSeconds = 0.05;

  const Clock::time_point start_ = Clock::now();
  const std::thread::id owner_ = std::this_thread::get_id();
  Allowance& allowance_;
  const Poll poll_;
  double next_poll_ = kPollSeconds;
  std::atomic<bool> stopped_{false};
};

// One thread's count of work, which keeps the clock out of the inner loops.
class WorkCounter {
 public:
  static constexpr std::size_t kWorkPerCheck = 1 << 15;

  explicit WorkCounter(Control* control = nullptr, double most = kUnlimited)
      : control_(control), most_(most) {}

  void tick(std::size_t work) {
    if ((done_ += work) < next_check_) return;
    next_check_ = done_ + kWorkPerCheck;
    if (done_ > most_) throw Stopped{};
    check();
  }
  // For work that each thread repeats, and that therefore must not be counted.
  void check() const {
    if (control_ && control_->should_stop()) throw Stopped{};
  }
  double done() const { return done_; }

 private:
  Control* control_;
  double most_;
  std::uint64_t done_ = 0, next_check_ = kWorkPerCheck;
};

}  // namespace leastloss
