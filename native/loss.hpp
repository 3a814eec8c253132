// The interface between the tree search and a loss. `stump.hpp` and `sweep/` implement it.
#pragma once

#include <memory>
#include <span>

#include "node.hpp"
#include "pairs/summary.hpp"
#include "response.hpp"
#include "sweep/job.hpp"

namespace leastloss {

struct StumpRules {
  double budget;    // The cost that a stump must beat.
  double penalty;   // The cost added for each leaf.
  double tie;       // A later test must be better by this much.
  double min_rows;  // The minimum rows in a leaf, as `Table::counts` counts them.
  int leaves;
  bool in_blocks = false;     // Skip blocks of cuts; quicker if the budget is near a leaf's cost.
  bool every_subset = false;  // Whether to search all splits of a many-level column.
  bool same_rows = false;     // Whether the rows are those of this scorer's last stump search.
};

struct Stump {
  double cost;  // The budget, when no test beats it.
  Cut cut;
  bool found() const { return cut.feature >= 0; }
};

// Computes the exact cost of a leaf or a stump, for one set of rows at a time.
class Scorer {
 public:
  virtual ~Scorer() = default;
  virtual double leaf(std::span<const Row> rows) = 0;
  virtual Stump stump(std::span<const Order> orders, std::uint32_t size, StumpRules,
                      WorkCounter&) = 0;
};

// Finds the best leaf and stump on both sides of many tests at once.
class Sweeper {
 public:
  virtual ~Sweeper() = default;
  // Returns how many tests one sweep of this node takes.
  virtual int prepare(const Node& node) = 0;
  // A cell for each row. The caller sets bit i of its `mask` if the row passes test i.
  virtual sweep::Cell* cells() = 0;
  virtual void sweep(double min_weight, sweep::Scores& scores, WorkCounter& work_counter) = 0;
  // Raises the last sweep's scores by slower means, and returns whether it has any. It is called
  // only if a test might still win.
  virtual bool tighten(sweep::Scores&, WorkCounter&) { return false; }

  std::uint32_t stumps_wanted[2] = {};  // By side: a bit for each test that needs its best stump.
  bool exact = true;                    // If false, the scores are only lower bounds.
  bool counts_sizes = true;             // If false, `min_weight` must be 0.
  bool sums_counts = false;             // Whether a side's `weight` is its sum of `Table::counts`.
  bool skips_blocks = true;             // Whether to skip blocks of cuts that a bound rules out.
};

class Loss {
 public:
  virtual ~Loss() = default;
  virtual std::unique_ptr<Scorer> scorer() const = 0;
  virtual std::unique_ptr<Sweeper> sweeper(const sweep::Kernels&) const { return nullptr; }
  // For tables of pairs: the formula of a leaf's loss if it has one, and these rows' part in it.
  virtual std::optional<pairs::Shape> shape() const { return {}; }
  virtual std::optional<pairs::Summary> summary(std::span<const Row>) const { return {}; }
  // The target, if the loss is the plain squared or log loss of one.
  virtual std::optional<Response> response() const { return {}; }
  // Whether to scan every cut. False for a loss so slow that it is quicker to bound the cuts.
  virtual bool scans() const { return true; }
  // Whether splitting a leaf's rows into several leaves can never raise their total loss.
  virtual bool superadditive() const { return true; }
};

}  // namespace leastloss
