#include "compiler/graph_passes/products/search.h"

#include <ranges>

#include "compiler/graph_passes/products/expansion.h"
#include "cost/effort.h"
#include "cost/products.h"
#include "primitives/contractions.h"
#include "primitives/partition.h"
#include "primitives/reductions.h"
#include "primitives/sparse_products.h"
#include "primitives/views.h"

namespace serried::algebra {
namespace {

using enum Operation;

/// Whether a search starts at this kind of node. The other kinds have nothing to reorder.
bool is_root(Operation operation) {
  return operation == Contract || operation == Sum || operation == SegmentSum ||
         operation == Gather;
}

bool fills(Value operand) {
  const Axes& axes = as_arranged(operand).axes;
  return count_of(axes) - std::ranges::count(axes, kNoAxis) ==
         operand.rank() - std::ranges::count(operand.shape(), Size(1));
}

/// Whether it is a contraction, or a multiplication that is larger than both its operands.
bool is_product(Value value) {
  return value.is(kContract) ||
         (operation_of(value) == Multiply && std::ranges::none_of(value->operands, fills));
}

/// What the rest of the graph means for one value.
struct Facts {
  Operation operation = Opaque;
  /// Something needs the value itself, so it costs nothing more to use it as it is.
  bool is_pinned = false;
  bool is_only_summed = true;  // every user is a sum, perhaps through views
  std::set<int> roots{};       // those that might absorb it, and so share its cost
  bool is_promising = false;   // expanding it may lead to a cheaper order
  bool is_rounded = false;     // it already has the rounding error of a sum of many terms
  double price = 0;            // each root's share of its cost
};

// Plans one root at a time, operands first, so that an operand which is not expanded has a known
// price. For each factor of the growing term, the search tries both: to leave it, and to expand it.
class Searcher {
 public:
  /// `kept` are the values that an earlier search found to be computed whatever their users do.
  Searcher(const Graph& graph, const std::set<int>& kept) : graph_(graph), facts_(graph.size()) {
    for (const int id : kept) facts_[id].is_pinned = true;
  }

  std::map<int, Plan> plans() {
    const Values live = graph_.live_values();
    for (const Value value : std::views::reverse(live)) pass_on_to_operands(value);
    std::map<int, Plan> plans;
    for (const Value value : live) {
      Facts& facts = of(value);
      facts.is_rounded = is_rounded(value);
      facts.is_promising = is_promising(value);
      const double own = own_cost(value);
      double inherited = 0;
      for (const Value operand : linear_operands(value)) inherited += of(operand).price;
      const double share = facts.is_pinned ? 0 : 1.0 / std::max(1, count_of(facts.roots));
      // A gather is inlined, so every reader pays for it.
      facts.price = facts.operation == Gather  ? own + inherited * share
                    : is_root(facts.operation) ? (own + inherited) * share
                                               : own * share + (facts.is_pinned ? 0 : inherited);
      if (!is_root(facts.operation) || !has_promising_operand(value)) continue;
      root_ = value;
      visits_ = 0;
      Plan plan = expanded(term_of(value), 0);
      // Without a product to save, another order cannot make up for the arithmetic in float64.
      const bool is_idle = plan.is_wide && std::ranges::none_of(plan.absorbed, is_product);
      if (is_idle || !pays_to_rewrite(own + inherited, own, plan.cost)) continue;
      facts.price = plan.cost * share;
      plans.emplace(value->id, std::move(plan));
    }
    return plans;
  }

 private:
  Facts& of(Value value) { return facts_[value->id]; }
  double size_of(const Shape& shape) const { return estimate(shape, graph_.hints); }

  // A product of two full tensors has to be computed at its full size in any order, unless a sum
  // follows at once.
  bool is_elementwise_product(Value value) {
    return of(value).operation == Multiply && std::ranges::all_of(value->operands, fills) &&
           !of(value).is_only_summed;
  }

  void pass_on_to_operands(Value user) {
    Facts& own = of(user);
    own.operation = operation_of(user);
    if (is_elementwise_product(user)) own.operation = Opaque;
    const Values linear = own.operation == Opaque ? Values() : linear_operands(user);
    for (const Value operand : user->operands) {
      Facts& facts = of(operand);
      facts.is_only_summed &= own.operation == Sum || own.operation == SegmentSum ||
                              (own.operation == View && own.is_only_summed);
      if (!contains(linear, operand) || (own.is_pinned && !is_root(own.operation))) {
        facts.is_pinned = true;
      } else if (is_root(own.operation)) {
        facts.roots.insert(user->id);
      } else if (facts.roots.size() < effort::kMostInlinedUses) {
        facts.roots.insert(own.roots.begin(), own.roots.end());
      }
    }
  }

  bool has_promising_operand(Value value) {
    return std::ranges::any_of(linear_operands(value),
                               [&](Value operand) { return of(operand).is_promising; });
  }

  bool is_rounded(Value value) {
    const Operation operation = operation_of(value);
    // A multiplication may well be exact, as one by 2 or by a mask is.
    if (operation != View && operation != Gather && operation != Add && operation != Multiply)
      return is_root(operation);
    return std::ranges::any_of(linear_operands(value),
                               [&](Value operand) { return of(operand).is_rounded; });
  }

  bool is_promising(Value value) {
    const Facts& facts = of(value);
    switch (facts.operation) {
      case Gather:
      case OneHot: return true;
      case Contract: return !facts.is_pinned;
      case Sum: return !facts.is_pinned && of(value.operand(0)).operation == Multiply;
      case Multiply: return has_promising_operand(value) || is_product(value);
      case View:
        return has_promising_operand(value) || (value.is(kReshape) && !fills(value.operand(0)));
      // A difference of exact values may cancel an offset that no dtype could carry through a
      // product.
      case Add: return facts.is_rounded && has_promising_operand(value);
      case Concat: return has_promising_operand(value);
      default: return false;
    }
  }

  /// The cost of the node as it is written, without that of its operands.
  double own_cost(Value value) {
    const double results = size_of(value.shape());
    switch (of(value).operation) {
      case Gather: return results * step_cost::kGather;
      case Concat: return results * step_cost::kStore;
      case Sum:
      case SegmentSum: {
        const Shape& terms = value.operand(0).shape();
        const double grouping =
            of(value).operation == Sum ? 0 : size_of({terms[0]}) * step_cost::kGroupEdge;
        return size_of(terms) * step_cost::kPlain + results * step_cost::kStore + grouping;
      }
      case Contract: {
        const Contraction product(value);
        const auto free = [&](int side) {
          return size_of(picked(product.domain(), product.free_axes(side)));
        };
        const auto table = sparse_table_of(product);
        const double each = table ? table->cost : cost_of_multiply_add(free(0), free(1));
        return size_of(product.domain()) * each + results * step_cost::kStore;
      }
      default: return 0;
    }
  }

  /// The best plan for a term whose factors before `place` stay as they are.
  Plan best(const Term& term, int place) {
    if (place == count_of(term.factors)) return ordered(term);
    const Value value = term.factors[place].value;
    const Facts& facts = of(value);
    const bool may_expand = facts.is_promising && visits_ < effort::kMostTermsTried;
    if (!may_expand && !value.is(kArrange)) return best(term, place + 1);
    Plan plan = expanded(term, place);
    // Expanding a view or a gather rules no order out.
    if (std::isfinite(plan.cost) && (facts.operation == View || facts.operation == Gather))
      return plan;
    Plan as_it_is = best(term, place + 1);
    return plan.cost < as_it_is.cost ? plan : as_it_is;
  }

  Plan expanded(const Term& term, int place) {
    const std::optional<Expansion> expansion = expand(term, place);
    if (!expansion) return {};
    Plan plan;
    if (expansion->terms.size() == 1) {
      plan = best(expansion->terms[0], place);
    } else {
      plan = {.cost = 0, .joined_axis = expansion->joined_axis};
      for (const Term& piece : expansion->terms) {
        const Plan& part = plan.pieces.emplace_back(best(piece, place));
        plan.cost += part.cost + size_of(piece.result_shape()) * step_cost::kPlain;
        plan.is_wide |= part.is_wide;
        plan.absorbed = concatenated(plan.absorbed, part.absorbed);
      }
    }
    plan.absorbed.push_back(term.factors[place].value);
    return plan;
  }

  Plan ordered(const Term& term) {
    ++visits_;
    if (contains(term.extents, Size(0))) return {};
    double prices = 0;
    double values = 0;
    for (const Factor& factor : term.factors) {
      prices += of(factor.value).price;
      values += size_of(term.shape_of(factor.labels()));
    }
    Plan plan{.term = term};
    for (const Sums sums : {Sums::Last, Sums::Early}) {
      // Sums that are taken early may cancel or overflow, unless there is a wider dtype for them.
      const bool widens = sums == Sums::Early;
      if (widens ? root_->dtype() == DType::F64 : term.is_compound) continue;
      const std::optional<Part> order = best_order(term, sums, graph_.hints);
      if (!order) continue;
      const double cost = prices + (widens ? cost_in_float64(order->cost, values) : order->cost);
      if (cost >= plan.cost) continue;
      plan.cost = cost;
      plan.order = order;
      plan.is_wide = widens;
    }
    return plan;
  }

  const Graph& graph_;
  std::vector<Facts> facts_;  // by node id
  std::optional<Value> root_;
  int visits_ = 0;  // the terms that were ordered for this root
};

void mark_factors(const Plan& plan, std::vector<bool>& is_needed) {
  for (const Factor& factor : plan.term.factors) is_needed[factor.value->id] = true;
  for (const Plan& piece : plan.pieces) mark_factors(piece, is_needed);
}

/// The products that a plan absorbs, but that are computed all the same, for another user.
std::set<int> absorbed_in_vain(const Graph& graph, const std::map<int, Plan>& plans) {
  std::vector<bool> is_needed(graph.size());
  for (const Value root : concatenated(graph.effects, graph.outputs)) is_needed[root->id] = true;
  std::set<int> absorbed;
  std::set<int> in_vain;
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (!is_needed[id]) continue;
    const Value value = graph.value(id);
    if (absorbed.contains(id) && (value.is(kContract) || value.is(kReduce))) in_vain.insert(id);
    const auto plan = plans.find(id);
    if (plan == plans.end()) {
      for (const Value operand : value->operands) is_needed[operand->id] = true;
      continue;
    }
    mark_factors(plan->second, is_needed);
    for (const Value node : plan->second.absorbed) absorbed.insert(node->id);
  }
  return in_vain;
}

}  // namespace

// The users of a product each expect to save their share of it. If one of them keeps it, the others
// have saved nothing, and choose again.
std::map<int, Plan> find_plans(const Graph& graph) {
  std::set<int> kept;
  for (int round = 1;; ++round) {
    std::map<int, Plan> plans = Searcher(graph, kept).plans();
    const size_t before = kept.size();
    kept.merge(absorbed_in_vain(graph, plans));
    if (kept.size() == before || round == effort::kMostPlannings) return plans;
  }
}

}  // namespace serried::algebra
