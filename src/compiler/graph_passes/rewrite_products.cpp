#include "compiler/graph_passes/rewrite_products.h"

#include "compiler/graph_passes/products/evaluation.h"
#include "compiler/graph_passes/products/expansion.h"
#include "compiler/graph_passes/products/fewer_rows.h"
#include "compiler/graph_passes/products/infinities.h"
#include "compiler/graph_passes/products/search.h"
#include "graph/copier.h"
#include "primitives/arithmetic.h"
#include "primitives/contractions.h"
#include "primitives/creation.h"
#include "primitives/gathers.h"
#include "primitives/joining.h"
#include "primitives/reductions.h"
#include "primitives/segments.h"
#include "primitives/views.h"

namespace serried {
namespace {

using algebra::Operation;
using algebra::Part;
using algebra::Plan;

/// The counts of rows that the forward pass sums into.
std::set<Size> looped_rows(const Graph& graph) {
  std::set<Size> counts;
  for (const Value value : graph.live_values()) {
    if (value.is(kSegmentReduce) && value->origin.phase == Phase::Forward)
      counts.insert(value.extent(0));
  }
  return counts;
}

/// Builds the nodes of one plan in the new graph.
class Builder {
 public:
  Builder(DType dtype, const std::set<Size>& looped, Copier& copy)
      : dtype_(dtype), looped_(looped), copy_(copy) {}

  Value result(const Plan& plan) {
    const Value value = cast(computed(plan), dtype_);
    return has_stand_ins(plan) ? algebra::with_lost_infinities(value, reach_of(plan)) : value;
  }

  const Values& products() const { return products_; }

 private:
  static Value combined(const Plan& plan, const Values& pieces) {
    if (plan.joined_axis) return concat(pieces, *plan.joined_axis);
    Value sum = pieces[0];
    for (const Value piece : from_nth(pieces, 1)) sum = sum + piece;
    return sum;
  }

  Value computed(const Plan& plan, const std::optional<Value>& scale = std::nullopt) {
    // The pieces of a sum may cancel, so wide ones are added before they are rounded.
    const DType own = plan.is_wide ? DType::F64 : dtype_;
    if (plan.order) return term_of(plan, own, scale);
    if (!plan.joined_axis && !plan.is_wide && !scale) return computed_in_range(plan);
    return combined(plan, map_each(plan.pieces, [&](const Plan& piece) {
                      return cast(computed(piece, scale), own);
                    }));
  }

  static bool has_stand_ins(const Plan& plan) {
    return std::ranges::any_of(plan.term.factors, &algebra::Factor::meets_sum) ||
           std::ranges::any_of(plan.pieces, has_stand_ins);
  }

  Value reach_of(const Plan& plan) {
    if (plan.order)
      return algebra::reach_of_stand_ins(copied(plan.term), *plan.order, copy_.target());
    return combined(plan, map_each(plan.pieces, std::bind_front(&Builder::reach_of, this)));
  }

  algebra::Term copied(algebra::Term term) {
    for (algebra::Factor& factor : term.factors) factor.value = copy_(factor.value);
    for (algebra::Link& link : term.links) link.index = copy_(link.index);
    return term;
  }

  Value term_of(const Plan& plan, DType own, const std::optional<Value>& scale) {
    algebra::Term term = copied(plan.term);
    const std::optional<int> scaled = scale ? smallest_factor(term) : std::nullopt;
    if (scaled) term.factors[*scaled].value = cast(term.factors[*scaled].value, own) * *scale;
    const Value value = on_fewer_rows(term, *plan.order, looped_, [&](const algebra::Term& final) {
      return evaluate(final, *plan.order, own, products_);
    });
    return scale && !scaled ? value * *scale : value;
  }

  // A piece of a sum is the difference of two running totals of the whole sum, and so may be twice
  // as large as any of those. Halving one factor of each piece keeps it in range. That is exact
  // unless the factor has subnormal entries, and then it is left as it is.
  Value computed_in_range(const Plan& sum) {
    const Value half = constant(copy_.target(), Scalar::of_real(0.5, dtype_));
    const Value scale = where(loses_bits(sum, half), 1, half);
    return computed(sum, scale) * (1 / scale);
  }

  Value loses_bits(const Plan& plan, Value half) {
    Value loses = constant(half.graph(), Scalar::of_bool(false));
    for (const Plan& piece : plan.pieces) loses = loses | loses_bits(piece, half);
    const std::optional<int> scaled = smallest_factor(plan.term);
    if (!scaled) return loses;
    const Value x = cast(copy_(plan.term.factors[*scaled].value), dtype_);
    return reduce(abs(x - x * half * 2) > 0, ScalarOp::Or, axes_from(0, x.rank()));
  }

  static std::optional<int> smallest_factor(const algebra::Term& term) {
    if (term.factors.empty()) return std::nullopt;
    const auto size_of = [](const algebra::Factor& one) {
      return estimate(one.value.shape(), one.value.graph().hints);
    };
    return std::ranges::min_element(term.factors, {}, size_of) - term.factors.begin();
  }

  DType dtype_;
  const std::set<Size>& looped_;
  Copier& copy_;
  Values products_;
};

/// What a plan does, in the words of `explain`.
class Description {
 public:
  Description(const Plan& plan, Value root) : root_(root) {
    const auto absorbed = map_each(plan.absorbed, algebra::operation_of);
    if (contains(absorbed, Operation::Concat)) add("splits a concatenation");
    describe(plan);
    if (contains(absorbed, Operation::Add)) add("multiplies out a sum");
    if (contains(absorbed, Operation::OneHot)) add("looks up a one-hot encoding");
    if (phrases_.empty()) add(root.is(kContract) ? "reorders a product" : "forms a matrix product");
    if (plan.is_wide) add("in float64");
  }

  std::string text() const { return join(phrases_, std::identity()); }

 private:
  void add(std::string_view phrase) {
    if (!contains(phrases_, phrase)) phrases_.push_back(phrase);
  }

  void describe(const Plan& plan) {
    for (const Plan& piece : plan.pieces) describe(piece);
    if (!plan.order) return;
    if (plan.term.factors.size() > 2) add("reorders a chain of products");
    describe(*plan.order, plan.term);
  }

  /// Gives whether a multiplication by this part follows a sum.
  bool describe(const Part& part, const algebra::Term& term) {
    bool follows_sum = false;
    for (const Part& operand : part.operands) follows_sum |= describe(operand, term);
    const bool multiplies = !part.operands.empty() && !part.operands[0].is_links();
    if (part.group) add("multiplies by group");
    if (multiplies && follows_sum) add("multiplies after a sum");
    if (multiplies && !part.is_on_edges && !follows_sum && (part.labels & term.targets()) != 0)
      add("multiplies before a gather");
    if (multiplies && part.is_on_edges && root_.is(kGather)) add("multiplies after a gather");
    const bool is_summed_factor =
        part.factor && part.labels != algebra::set_of(term.factors[*part.factor].labels());
    return follows_sum || part.segments != 0 || is_summed_factor;
  }

  Value root_;
  std::vector<std::string_view> phrases_;
};

Size multiply_adds_of(Value value) {
  if (value.is(kContract)) return product(Contraction(value).domain());
  return is_map(value, ScalarOp::Mul) ? product(value.shape()) : 0;
}

/// A plan that was carried out, with its nodes in the new graph.
struct Applied {
  Value root;
  const Plan* plan;
  Value result;
  Values products;
  std::vector<std::pair<Value, Value>> absorbed;  // each old node, and its copy
};

// Several plans may absorb one product, or share a new one. Each counts for the first of them.
void list_rewrites(const std::vector<Applied>& applied, Graph& graph) {
  const std::vector<bool> live = graph.reachable_from(concatenated(graph.effects, graph.outputs));
  std::set<int> removed;
  std::set<int> added;
  for (const auto& [root, plan, result, products, absorbed] : applied) {
    if (!live[result->id]) continue;
    Rewrite rewrite{root->origin, Description(*plan, root).text()};
    for (const auto& [old, copy] : absorbed) {
      if ((old == root || !live[copy->id]) && removed.insert(old->id).second)
        rewrite.before = rewrite.before + multiply_adds_of(old);
    }
    for (const Value product : products) {
      if (added.insert(product->id).second)
        rewrite.after = rewrite.after + multiply_adds_of(product);
    }
    graph.rewrites.push_back(std::move(rewrite));
  }
}

}  // namespace

std::unique_ptr<Graph> rewrite_products(const Graph& graph) {
  const std::map<int, Plan> plans = algebra::find_plans(graph);
  const std::set<Size> looped = looped_rows(graph);
  std::vector<Applied> applied;
  auto result = rewritten(graph, [&](Copier& copy, Value old) -> std::optional<Value> {
    const auto found = plans.find(old->id);
    if (found == plans.end()) return std::nullopt;
    const Plan& plan = found->second;
    Builder builder(widened(old.dtype()), looped, copy);
    const Value value = cast(builder.result(plan), old.dtype());
    const auto absorbed = map_each(plan.absorbed, [&](Value node) {
      return std::pair(node, node == old ? value : copy(node));
    });
    applied.push_back({old, &plan, value, builder.products(), absorbed});
    return value;
  });
  list_rewrites(applied, *result);
  return result;
}

}  // namespace serried
