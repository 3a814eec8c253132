// Minimizes a convex quadratic plus an L1 penalty, under sign constraints, by an active set.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

namespace leastloss {

// U'U is the matrix restricted to `members`, which come and go one at a time.
class UpdatedCholesky {
 public:
  UpdatedCholesky(const double* matrix, std::size_t size) : matrix_(matrix), size_(size) {}

  const std::vector<std::size_t>& members() const { return members_; }

  // Refuses a variable that the members explain, but for `least` of its own diagonal entry.
  bool add(std::size_t variable, double least) {
    const double* entries = matrix_ + variable * size_;
    std::vector<double> column;
    for (const std::size_t member : members_) column.push_back(entries[member]);
    solve_lower(column);
    const double own = entries[variable];
    const double left =
        own - std::transform_reduce(column.begin(), column.end(), column.begin(), 0.0);
    if (!(own > 0 && left > least * own)) return false;
    for (std::size_t at = 0; at < rows_.size(); ++at) rows_[at].push_back(column[at]);
    rows_.emplace_back(members_.size(), 0.0)
        .push_back(std::sqrt(std::max(left, kLeastPivot * own)));
    members_.push_back(variable);
    return true;
  }

  // Givens rotations make the factor triangular again.
  void remove(std::size_t place) {
    members_.erase(members_.begin() + place);
    for (auto& row : rows_) row.erase(row.begin() + place);
    for (std::size_t at = place; at < members_.size(); ++at) {
      double* __restrict upper = rows_[at].data();
      double* __restrict lower = rows_[at + 1].data();
      const double length = std::hypot(upper[at], lower[at]);
      const double cosine = upper[at] / length, sine = lower[at] / length;
      for (std::size_t later = at; later < members_.size(); ++later) {
        const double turned = cosine * upper[later] + sine * lower[later];
        lower[later] = cosine * lower[later] - sine * upper[later];
        upper[later] = turned;
      }
    }
    rows_.pop_back();
  }

  void solve(std::vector<double>& right) const {
    solve_lower(right);
    for (std::size_t at = right.size(); at-- > 0;) {
      const auto& row = rows_[at];
      right[at] -=
          std::transform_reduce(row.begin() + at + 1, row.end(), right.begin() + at + 1, 0.0);
      right[at] /= row[at];
    }
  }

 private:
  static constexpr double kLeastPivot = 1e-12;

  void solve_lower(std::vector<double>& right) const {
    for (std::size_t at = 0; at < right.size(); ++at) {
      const double* row = rows_[at].data();
      const double value = right[at] /= row[at];
      for (std::size_t later = at + 1; later < right.size(); ++later)
        right[later] -= value * row[later];
    }
  }

  const double* matrix_;
  std::size_t size_;
  std::vector<std::size_t> members_;
  std::vector<std::vector<double>> rows_;
};

struct Lasso {
  const double* hessian;
  std::vector<double> gradient;  // Of the quadratic, at the current point.
  const double* penalties;
  const double* signs;  // 1 or -1 for a variable that must keep that sign, and otherwise 0.
  double tolerance;     // A variable enters only if its gradient passes its penalty by this much.

  // Moves `x` to the minimum. Every step goes downhill, so it may be stopped after `seconds`.
  void minimize(std::span<double> x, double seconds) {
    using Clock = std::chrono::steady_clock;
    const auto started = Clock::now();
    const auto is_late = [&] {
      return std::chrono::duration<double>(Clock::now() - started).count() > seconds;
    };
    UpdatedCholesky factor(hessian, x.size());
    std::vector<double> sides(x.size());  // The sign that each member has, or is about to take.
    std::vector<bool> may_enter(x.size());
    for (std::size_t at = 0; at < x.size() && !is_late(); ++at) {
      sides[at] = x[at] < 0 ? -1 : 1;
      may_enter[at] = !is_free(at) && x[at] == 0;
      if (!may_enter[at]) factor.add(at, is_free(at) ? kDependent : -HUGE_VAL);
    }
    for (std::size_t steps = 0; steps < 20 * x.size() + 100 && !is_late(); ++steps) {
      if (!step(factor, x, sides, may_enter)) continue;
      std::size_t worst = x.size();
      double most = tolerance;
      for (std::size_t at = 0; at < x.size(); ++at) {
        const double pull = signs[at] ? -signs[at] * gradient[at] : std::abs(gradient[at]);
        if (may_enter[at] && pull - penalties[at] > most) most = pull - penalties[worst = at];
      }
      if (worst == x.size()) return;
      sides[worst] = gradient[worst] < 0 ? 1 : -1;
      may_enter[worst] = false;
      factor.add(worst, -HUGE_VAL);
    }
  }

 private:
  static constexpr double kDependent = 1e-11;

  bool is_free(std::size_t at) const { return penalties[at] == 0 && signs[at] == 0; }

  // Goes towards the members' minimum. False if one of them reached 0 first, and left.
  bool step(UpdatedCholesky& factor, std::span<double> x, const std::vector<double>& sides,
            std::vector<bool>& may_enter) {
    const auto& members = factor.members();
    std::vector<double> move;
    for (const std::size_t at : members) move.push_back(-gradient[at] - penalties[at] * sides[at]);
    factor.solve(move);
    double length = 1;
    std::size_t leaving = members.size();
    for (std::size_t place = 0; place < members.size(); ++place) {
      const std::size_t at = members[place];
      if (is_free(at) || move[place] * sides[at] >= 0) continue;
      const double room = std::max(0.0, -x[at] / move[place]);
      if (room < length) length = room, leaving = place;
    }
    for (std::size_t place = 0; place < members.size(); ++place) {
      const std::size_t at = members[place];
      double change = length * move[place];
      if (place == leaving || (!is_free(at) && (x[at] + change) * sides[at] < 0)) change = -x[at];
      x[at] += change;
      const double* row = hessian + at * x.size();
      for (std::size_t other = 0; other < x.size(); ++other) gradient[other] += change * row[other];
    }
    if (leaving == members.size()) return true;
    // One that leaves without moving was let in by rounding, and would only enter again.
    may_enter[members[leaving]] = length > 0;
    factor.remove(leaving);
    return false;
  }
};

}  // namespace leastloss
