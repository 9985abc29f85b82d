#include "compiler/graph_passes/rewrite_products.h"

#include "compiler/graph_passes/products/evaluation.h"
#include "compiler/graph_passes/products/expansion.h"
#include "compiler/graph_passes/products/fewer_rows.h"
#include "compiler/graph_passes/products/search.h"
#include "graph/copier.h"
#include "primitives/arithmetic.h"
#include "primitives/contractions.h"
#include "primitives/gathers.h"
#include "primitives/joining.h"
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

Value computed(const Plan& plan, DType dtype, const std::set<Size>& looped, Copier& copy,
               Values& products) {
  // The pieces of a sum may cancel, so wide ones are added before they are rounded.
  const DType own = plan.is_wide ? DType::F64 : dtype;
  if (plan.order) {
    algebra::Term term = plan.term;
    for (algebra::Factor& factor : term.factors) factor.value = copy(factor.value);
    for (algebra::Link& link : term.links) link.index = copy(link.index);
    return on_fewer_rows(term, *plan.order, looped, [&](const algebra::Term& final) {
      return evaluate(final, *plan.order, own, products);
    });
  }
  const Values pieces = map_each(plan.pieces, [&](const Plan& piece) {
    return cast(computed(piece, dtype, looped, copy, products), own);
  });
  if (plan.joined_axis) return concat(pieces, *plan.joined_axis);
  Value sum = pieces[0];
  for (const Value piece : from_nth(pieces, 1)) sum = sum + piece;
  return sum;
}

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
    Values products;
    const Value value = cast(computed(plan, old.dtype(), looped, copy, products), old.dtype());
    const auto absorbed = map_each(plan.absorbed, [&](Value node) {
      return std::pair(node, node == old ? value : copy(node));
    });
    applied.push_back({old, &plan, value, products, absorbed});
    return value;
  });
  list_rewrites(applied, *result);
  return result;
}

}  // namespace serried
