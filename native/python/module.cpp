// The module `leastloss._native`. Its types are described in `_native.pyi`.
#include "../search/anytime.hpp"
#include "../search/screened_greedy.hpp"
#include "../subset_search.hpp"
#include "../sweep/dispatch.hpp"
#include "arrays.hpp"
#include "remote_trials.hpp"
#include "tree_columns.hpp"

namespace leastloss {
namespace {

using namespace nb::literals;
using Poll = std::optional<Control::Poll>;

void make_table(Table* table, const std::vector<Array<std::uint32_t>>& ranks,
                const std::vector<Kind>& kinds, const std::vector<std::uint32_t>& levels,
                const Array<double>& weights, const Array<double>& counts) {
  std::vector<Feature> features;
  for (std::size_t at = 0; at < ranks.size(); ++at) {
    if (ranks[at].size() != weights.size())
      throw std::invalid_argument("one rank per row is needed");
    features.push_back({kinds.at(at), levels.at(at), ranks[at].data()});
  }
  const nb::gil_scoped_release released;
  new (table) Table(std::move(features), {weights.data(), weights.data() + weights.size()},
                    {counts.data(), counts.data() + counts.size()});
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const sweep::Kernels* kernels : sweep::available_kernels()) names.push_back(kernels->name);
  return names;
}

// Each row's part of the unavoidable loss. Rows with equal features always share a leaf, so such a
// group costs at least what it would in a leaf of its own.
std::vector<double> floors_of(const Table& table, const Loss& loss, const Array<Row>& rows,
                              const Array<std::uint32_t>& ends) {
  if (ends.size() == 0) return {};
  std::vector<double> floors(table.size());
  const auto scorer = loss.scorer();
  for (std::uint32_t group = 0, begin = 0; group < ends.size(); begin = ends(group++)) {
    if (ends(group) <= begin || ends(group) > rows.size()) throw std::invalid_argument("bad group");
    const std::span<const Row> members(rows.data() + begin, ends(group) - begin);
    if (*std::max_element(members.begin(), members.end()) >= table.size())
      throw std::invalid_argument("bad row");
    floors[members[0]] = scorer->leaf(members);
  }
  return floors;
}

class Search {
 public:
  Search(const Table& table, const Loss& loss, double penalty, double tie, double min_rows,
         const std::optional<Array<double>>& caps, const Array<Row>& group_rows,
         const Array<std::uint32_t>& group_ends, const std::string& instruction_set,
         Coverage coverage, std::size_t cache_bytes, const std::vector<std::string>& without)
      : cache_(cache_bytes),
        problem_{table,
                 loss,
                 sweep::kernels_named(instruction_set),
                 penalty,
                 tie,
                 min_rows,
                 caps ? by_row(*caps, table) : std::vector<double>{},
                 floors_of(table, loss, group_rows, group_ends),
                 shortcuts(without),
                 coverage,
                 cache_} {
    if (!(penalty > 0 && tie > 0 && penalty < 1e200)) throw std::invalid_argument("bad penalty");
  }

  nb::tuple run(const nb::list& starts, int depth, int leaves, int reach, bool prove,
                std::optional<double> ceiling, int threads, bool are_busy, Allowance& allowance,
                const Poll& poll, int senders, const std::optional<Send>& send) {
    if (depth < 0 || leaves < 1 || threads < 1) throw std::invalid_argument("bad limit");
    std::vector<PlanPtr> plans;
    for (nb::handle start : starts) plans.push_back(from_python(start, problem_.table));
    const Workers workers = workers_through(send, senders, problem_.table);
    Result result;
    double floor = 0;
    Control control(allowance, !poll ? nullptr : Control::Poll([&](double best, double bound) {
                      return (*poll)(best + floor, bound + floor);
                    }));
    // Taken while the GIL is held, so that two runs at once never share it.
    pairs::Kept root_pairs = std::exchange(root_pairs_, {});
    {
      const nb::gil_scoped_release released;
      Anytime search(problem_, {threads, are_busy}, control, root_pairs);
      floor = search.floor();
      const Size size{depth, leaves, problem_.min_rows > 0};
      result = search.start(plans, size);
      for (int step = std::min(2, reach); step > 0 && step <= reach; ++step) {
        search.improve(result, size, step);
      }
      if (prove)
        search.prove(result, size, ceiling ? *ceiling - floor : kInfeasible,
                     send ? &workers : nullptr);
    }
    root_pairs_ = std::move(root_pairs);
    return nb::make_tuple(to_python(result.tree.plan), result.tree.cost + floor, result.tree.leaves,
                          result.bound + floor, result.proved_depth, result.finished);
  }

  double pair_work() const {
    Splitter splitter(problem_.table, {}, problem_.hidden_kind());
    const Size size{3, kAnyLeaves, problem_.min_rows > 0};
    const auto layout = pairs::layout_for(problem_, *splitter.root(), size);
    return layout ? layout->work : kUnlimited;
  }

  nb::object solve_remote_trials(const RemoteTrials& remote_trials, double seconds,
                                 const Poll& poll) {
    Allowance allowance{seconds};
    Control control(allowance, poll.value_or(nullptr));
    return replies_to(remote_trials, problem_, control);
  }

 private:
  static Shortcuts shortcuts(const std::vector<std::string>& without) {
    const auto on = [&](const char* name) {
      return !std::count(without.begin(), without.end(), name);
    };
    return {on("monotone"), on("similarity"), on("by_feature"), on("sweeps"),
            on("blocks"),   on("cache"),      on("pairs"),      on("estimates")};
  }

  Cache cache_;
  Problem problem_;
  pairs::Kept root_pairs_;
};

nb::tuple grow(const Table& table, const Loss& impurity, int depth, int leaves, double tie,
               double min_rows, double seconds, const Poll& poll, bool screens) {
  PlanPtr plan;
  Allowance allowance{seconds};
  Control control(allowance, poll.value_or(nullptr));
  {
    const nb::gil_scoped_release released;
    plan = grow_greedily(table, impurity, depth, leaves, tie, min_rows, screens, control);
  }
  return nb::make_tuple(to_python(plan), !control.stopped());
}

std::vector<double> gains(const Table& table, const Loss& impurity, double min_rows) {
  Allowance unlimited;
  Control control(unlimited, nullptr);
  return Grower(table, impurity, 0, min_rows, control).gains(table.features.size());
}

}  // namespace

NB_MODULE(_native, module) {
  module.attr("MAX_SUBSET_LEVELS") = kMaxSubsetLevels;
  module.attr("MOST_SEARCHED_LEVELS") = kMostSearchedLevels;
  module.attr("ANY_LEAVES") = kAnyLeaves;
  nb::enum_<Kind>(module, "Kind")
      .value("ORDERED", Kind::ordered)
      .value("MISSING_FIRST", Kind::missing_first)
      .value("SUBSETS", Kind::subsets)
      .value("MULTIWAY", Kind::multiway)
      .value("MANY_SUBSETS", Kind::many_subsets)
      .value("LEVEL_ORDER", Kind::level_order);
  nb::enum_<Coverage>(module, "Coverage")
      .value("LEVEL_ORDERS", Coverage::level_orders)
      .value("LAST_TESTS", Coverage::last_tests)
      .value("EVERY_SUBSET", Coverage::every_subset);
  nb::class_<Allowance>(module, "Allowance")
      .def(nb::init<double, double>(), "seconds"_a, "work"_a)
      .def_ro("work", &Allowance::work);
  nb::class_<Table>(module, "Table")
      .def("__init__", make_table, "ranks"_a.noconvert(), "kinds"_a, "levels"_a, "weights"_a,
           "counts"_a, nb::keep_alive<1, 2>());
  bind_losses(module);
  nb::class_<Search>(module, "Search")
      .def(nb::init<const Table&, const Loss&, double, double, double,
                    const std::optional<Array<double>>&, const Array<Row>&,
                    const Array<std::uint32_t>&, const std::string&, Coverage, std::size_t,
                    const std::vector<std::string>&>(),
           "table"_a, "loss"_a, "penalty"_a, "tie"_a, "min_rows"_a, "caps"_a.none(), "group_rows"_a,
           "group_ends"_a, "instruction_set"_a, "coverage"_a, "cache_bytes"_a,
           "without"_a = std::vector<std::string>(), nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("run", &Search::run, "starts"_a, "depth"_a, "leaves"_a, "reach"_a, "prove"_a,
           "ceiling"_a.none(), "threads"_a, "are_busy"_a, "allowance"_a, "poll"_a.none(),
           "senders"_a, "send"_a.none())
      .def("pair_work", &Search::pair_work)
      .def("solve_remote_trials", &Search::solve_remote_trials, "remote_trials"_a, "seconds"_a,
           "poll"_a.none());
  bind_rows(module);
  bind_columns(module);
  bind_additive(module);
  bind_risk(module);
  bind_rules(module);
  module.def("grow", grow, "table"_a, "impurity"_a, "depth"_a, "leaves"_a, "tie"_a, "min_rows"_a,
             "seconds"_a, "poll"_a.none(), "screens"_a = true);
  module.def("rank_values", rank_values, "values"_a, "ranks"_a.noconvert(),
             nb::call_guard<nb::gil_scoped_release>());
  module.def("sum_bars", sum_bars, "values"_a, "weights"_a, "classes"_a.none(), "most_classes"_a,
             "bars"_a, "start"_a, "span"_a.none());
  module.def("gains", gains, nb::call_guard<nb::gil_scoped_release>());
  module.def("instruction_sets", instruction_sets);
}

}  // namespace leastloss
