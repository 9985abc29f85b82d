#include "compiler/graph_passes/leave_to_host.h"

#include <ranges>

#include "cost/products.h"
#include "graph/copier.h"
#include "primitives/arithmetic.h"
#include "primitives/boundary.h"
#include "primitives/contractions.h"
#include "primitives/views.h"

namespace serried {
namespace {

/// The factors without their broadcasts, and as narrow floats if both were widened from one dtype.
std::array<Arranged, 2> factors_for_host(Value product, bool is_rounded) {
  std::array factors{as_arranged(product.operand(0)), as_arranged(product.operand(1))};
  const auto is_widened = [&](const Arranged& factor) {
    return is_cast(factor.core) && is_narrow_float(factor.core.operand(0).dtype()) &&
           factor.core.operand(0).dtype() == factors[0].core.operand(0).dtype();
  };
  if (is_rounded && std::ranges::all_of(factors, is_widened)) {
    for (Arranged& factor : factors) factor.core = factor.core.operand(0);
  }
  return factors;
}

class Outsourcer {
 public:
  explicit Outsourcer(const Graph& graph) : graph_(graph), is_rounded_(graph.size(), true) {
    const Values live = graph.live_values();
    for (const Value user : std::views::reverse(live)) {
      const bool rounds = is_optional_cast(user);
      const bool passes = is_view(user) || is_map(user, ScalarOp::Add);
      for (const Value operand : user->operands)
        is_rounded_[operand->id] =
            is_rounded_[operand->id] && (rounds || (passes && is_rounded_[user->id]));
      const bool is_plain_export = user.is(kExport) && user.shape() == user.operand(0).shape() &&
                                   std::ranges::is_sorted(user->get(attr::kOrder));
      if (is_plain_export) exports_.insert_or_assign(user.operand(0)->id, user);
    }
  }

  std::optional<Value> replacement(Copier& copy, Value old) {
    // The host's result is a tensor of its own already, and needs no copy to be returned.
    if (old.is(kExport)) {
      const auto first = exports_.find(old.operand(0)->id);
      const Value source = copy(old.operand(0));
      const bool is_result = source.is(kHostCall) && !old.operand(0).is(kHostCall);
      return is_result && first != exports_.end() && first->second == old ? std::optional(source)
                                                                          : std::nullopt;
    }
    if (!is_tiled_product(old) || !is_float(old.dtype())) return std::nullopt;
    const Contraction product(old);
    if (product.rows) return std::nullopt;
    const auto factors = factors_for_host(old, is_rounded_[old->id]);
    const auto size_of = [&](const Axes& axes) {
      return estimate(picked(product.domain(), axes), graph_.hints);
    };
    const auto reason =
        why_host_multiplies(size_of(product.free_axes(0)), size_of(product.free_axes(1)),
                            size_of(product.summed), factors[0].core.dtype());
    const auto is_used = [&](int axis) {
      return factors[0].varies_along(axis) || factors[1].varies_along(axis);
    };
    if (!reason || !std::ranges::all_of(axes_from(0, count_of(product.domain())), is_used))
      return std::nullopt;
    const Size multiply_adds = serried::product(product.domain());
    copy.target().rewrites.push_back({old->origin,
                                      fmt::format("stays with the host, as {}", *reason),
                                      multiply_adds, multiply_adds});
    return cast(call(copy, old, factors), old.dtype());
  }

 private:
  Value call(Copier& copy, Value old, const std::array<Arranged, 2>& factors) const {
    Values operands;
    Axes labels;
    for (const auto& [core, axes] : factors) {
      const Value x = copy(core);
      copy.target().origin = old->origin;
      operands.push_back(is_owned_by_host(x) ? x : exported(x, axes_from(0, x.rank())));
      labels = concatenated(labels, axes);
    }
    const Contraction product(old);
    labels = concatenated(labels, other_axes(product.summed, count_of(product.domain())));
    const auto returned = exports_.find(old->id);
    // Nothing else depends on the call, so it is no effect, and runs only if its result is used.
    return copy.target().add(kHostCall, operands,
                             {attr::kFunction(graph_.host_product.value()),
                              attr::kSizes(Shape(labels.begin(), labels.end())),
                              attr::kType({operands[0].dtype(), old.shape()}),
                              attr::kChangeable(returned != exports_.end() &&
                                                returned->second->get(attr::kChangeable))});
  }

  const Graph& graph_;
  // By id, whether every user is the product's own rounding, perhaps after its bias.
  std::vector<bool> is_rounded_;
  std::map<int, Value> exports_;  // by the id of a value, its first export in row-major order
};

}  // namespace

std::unique_ptr<Graph> leave_to_host(const Graph& graph) {
  Outsourcer outsourcer(graph);
  return rewritten(graph, std::bind_front(&Outsourcer::replacement, &outsourcer));
}

}  // namespace serried
