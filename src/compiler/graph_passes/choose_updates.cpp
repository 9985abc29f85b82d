#include "compiler/graph_passes/choose_updates.h"

#include <ranges>

#include "compiler/graph_passes/revisions.h"
#include "graph/copier.h"
#include "primitives/arithmetic.h"
#include "primitives/views.h"

namespace serried {
namespace {

/// The inverse of `view`, applied to a value of the view's shape.
Value unviewed(Value view, Value x) {
  const Shape& shape = view.operand(0).shape();
  if (view.is(kReshape)) return reshape(x, shape);
  const Axes& axes = view->get(attr::kAxes);
  const auto back = [&](int axis) { return contains(axes, axis) ? place_of(axis, axes) : kNoAxis; };
  return arrange(x, map_each(axes_from(0, view.rank()), back), shape);
}

// A chain is a list of values, of which each is a revision of the next.
class Chooser {
 public:
  Chooser(Graph& graph, Capabilities capabilities, const CostModel& costs)
      : graph_(graph),
        can_share_writes_(capabilities.has_every_algorithm),
        costs_(costs),
        revisions_(graph) {}

  void choose() {
    const Values live = graph_.live_values();
    for (const Value value : live) {
      if (value.is(kWriteBack)) choose_for_input(value.operand(0), value.operand(1));
    }
    std::set<int> seen;
    for (Value value : std::views::reverse(live)) {
      Values chain;
      for (; !is_view(value) && !is_taken(value) && revisions_.of(value) &&
             seen.insert(value->id).second;
           value = revision(value).base)
        chain.push_back(value);
      choose_for_intermediate(chain);
    }
  }

  std::optional<Value> replacement(Copier& copy, Value old) {
    if (const auto view = views_.find(old->id); view != views_.end())
      return unviewed(view->second, replacement(copy, view->second).value());
    const bool is_chosen = chosen_.contains(old->id);
    if (!is_chosen && !old.is(kUpdate)) return std::nullopt;
    auto [base, patch] = revision(old);
    base = copy(base);
    patch.source = copy(patch.source);
    patch.placement.positions = copy(patch.placement.positions);
    copy.target().origin = innermost(old)->origin;
    if (shared_.contains(old->id)) return patched_on_all_threads(base, patch);
    return is_chosen ? patched(base, patch) : patched_densely(base, patch);
  }

 private:
  const Revision& revision(Value value) { return revisions_.of(value).value(); }
  bool is_taken(Value value) const {
    return chosen_.contains(value->id) || views_.contains(value->id);
  }
  static Value innermost(Value value) {
    while (is_view(value)) value = value.operand(0);
    return value;
  }

  CostModel::Change change_of(Value value, const Values& chain) {
    const Patch& patch = revision(value).patch;
    const Shape& domain = patch.placement.domain;
    const auto is_counted = [&](SymbolId id) { return graph_.symbols[id].most.has_value(); };
    // Each count of a mask is only guessed, and the masks of a chain tend to share out one tensor.
    const double masks =
        std::ranges::any_of(symbols_of(patch.source), is_counted) ? count_of(chain) : 1;
    const bool ends_in_order = domain.empty() || contains(patch.ordered, count_of(domain) - 1) ||
                               patch.placement.follows.back() == kNoAxis;
    return {estimate(domain, graph_.hints) / masks, estimate(value.shape(), graph_.hints),
            ends_in_order ? 1 : estimate(domain.back(), graph_.hints), !patch.ordered.empty(),
            patch.adds || is_cast(innermost(value))};
  }

  void choose_for_input(Value input, Value value) {
    Values chain;
    for (; value != input; value = revision(value).base) {
      if (!revisions_.of(value) || is_taken(value)) return;
      chain.push_back(value);
    }
    const auto pays = [&](Value one) {
      return costs_.pays_to_patch_argument(change_of(one, chain));
    };
    if (!std::ranges::all_of(chain, pays)) return;
    for (Value one : chain) {
      chosen_.insert(one->id);
      // Later steps read the tensor beneath the views, which has to be the patched one too.
      for (; is_view(one) && !is_taken(one.operand(0)); one = one.operand(0))
        views_.emplace(one.operand(0)->id, one);
    }
  }

  void choose_for_intermediate(const Values& chain) {
    const auto changes = map_each(chain, [&](Value one) { return change_of(one, chain); });
    for (size_t first = 0, end = 0; first < chain.size(); first = ++end) {
      while (end < chain.size() && costs_.pays_to_patch(changes[end])) ++end;
      if (!costs_.pays_to_copy_for(std::span(changes).subspan(first, end - first))) continue;
      for (size_t i = first; i < end; ++i) {
        chosen_.insert(chain[i]->id);
        if (can_share_writes_ && chain[i].rank() == 1 && costs_.pays_to_share_writes(changes[i]) &&
            revision(chain[i]).patch.placement.positions.size() == 1)
          shared_.insert(chain[i]->id);
      }
    }
  }

  Graph& graph_;
  bool can_share_writes_;
  const CostModel& costs_;
  Revisions revisions_;
  std::set<int> chosen_;
  std::set<int> shared_;        // those of the chosen that are too large for one thread to write
  std::map<int, Value> views_;  // by the id of a value, the view through which it is chosen
};

}  // namespace

std::unique_ptr<Graph> choose_updates(const Graph& graph, Capabilities capabilities,
                                      const CostModel& costs) {
  const std::unique_ptr<Graph> own = rewritten(graph, nullptr);
  Chooser chooser(*own, capabilities, costs);
  if (capabilities.updates_in_place) chooser.choose();
  return rewritten(*own, std::bind_front(&Chooser::replacement, &chooser));
}

}  // namespace serried
