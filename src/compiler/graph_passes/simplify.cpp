#include "compiler/graph_passes/simplify.h"

#include <ranges>

#include "graph/copier.h"
#include "primitives/algorithms.h"
#include "primitives/arithmetic.h"
#include "primitives/checks.h"
#include "primitives/derivatives.h"
#include "primitives/partition.h"
#include "primitives/views.h"

namespace serried {
namespace {

/// Maps each eliminated symbol to its value. A value may mention symbols that were eliminated
/// later, so substitution is recursive.
class Substitution {
 public:
  Size operator()(const Size& size) const {
    return size.substituted([&](SymbolId id) {
      const auto found = values_.find(id);
      return found == values_.end() ? Size::symbol(id) : (*this)(found->second);
    });
  }

  Shape operator()(const Shape& shape) const {
    return map_each(shape, [&](const Size& size) { return (*this)(size); });
  }

  Attributes operator()(Attributes attributes) const {
    for (auto& [name, attribute] : attributes) {
      if (auto* size = std::get_if<Size>(&attribute)) *size = (*this)(*size);
      if (auto* shape = std::get_if<Shape>(&attribute)) *shape = (*this)(*shape);
      if (auto* type = std::get_if<Type>(&attribute)) type->shape = (*this)(type->shape);
    }
    return attributes;
  }

  /// Solves left == right for one symbol, records the solution, and returns that symbol. The latest
  /// symbol is tried first, and only one with a coefficient of 1 or -1 can be solved for.
  std::optional<SymbolId> equate(const Size& left, const Size& right) {
    const Size difference = (*this)(left - right);
    std::set<SymbolId> symbols;
    difference.collect_symbols(symbols);
    for (const SymbolId symbol : std::views::reverse(symbols)) {
      for (const Size& value :
           {Size::symbol(symbol) - difference, Size::symbol(symbol) + difference}) {
        std::set<SymbolId> used;
        value.collect_symbols(used);
        if (used.contains(symbol)) continue;
        values_.emplace(symbol, value);
        return symbol;
      }
    }
    return std::nullopt;
  }

 private:
  std::map<SymbolId, Size> values_;
};

// Unifying two partitions can leave a check of x == x, which always passes. Floats are excluded
// because of NaN.
bool compares_a_value_with_itself(Value effect) {
  if (!effect.is(kCheck)) return false;
  const Value condition = effect.operand(0);
  return is_map(condition, ScalarOp::Eq) && condition.operand(0) == condition.operand(1) &&
         !is_float(condition.operand(0).dtype());
}

class Simplifier {
 public:
  Simplifier(const Graph& graph, const std::set<SymbolId>& given) : graph_(graph) {
    Graph& target = copy_.target();
    for (Symbol& symbol : target.symbols) symbol.now.reset();
    for (const Requirement& requirement : graph.requirements.in_order()) {
      if (!contains_all(given, requirement.symbols())) {
        left_to_check_.push_back(requirement);
      } else if (requirement.relation == Requirement::Relation::Equal) {
        assume_equal(requirement.left, requirement.right);
      }
    }
    for (Symbol& symbol : target.symbols) {
      if (symbol.most) symbol.most = sizes_(*symbol.most);
    }
    for (const auto& [a, b] : graph.equal_partitions) {
      const auto [first, second] =
          std::minmax({a, b}, [](Value x, Value y) { return x->id < y->id; });
      // The later partition is replaced by the earlier only if it was given as offsets. The check
      // that the two are equal then reads those offsets directly, so the replacement cannot turn
      // the check into a comparison of the earlier partition with itself.
      if (Rows(second).given_offsets() == Rows(second).bounds().operand(0))
        stand_ins_.emplace(second->id, first);
    }
  }

  std::unique_ptr<Graph> finish() {
    Graph& target = copy_.target();
    copy_(graph_.live_values());
    target.inputs = copy_(graph_.inputs);
    target.outputs = copy_(graph_.outputs);
    for (const Value effect : copy_(graph_.effects)) {
      if (!contains(target.effects, effect) && !compares_a_value_with_itself(effect))
        target.effects.push_back(effect);
    }
    // Keep only the original requirements, whose messages are worded for the user. Those that the
    // meta rules added again during the copy are duplicates.
    target.requirements = {};
    for (Requirement& requirement : left_to_check_) {
      requirement.left = sizes_(requirement.left);
      requirement.right = sizes_(requirement.right);
      if (requirement.left != requirement.right) target.requirements.add(requirement);
    }
    return copy_.finish();
  }

 private:
  void assume_equal(const Size& left, const Size& right) {
    const auto solved = sizes_.equate(left, right);
    const auto kept = solved ? sizes_(Size::symbol(*solved)).as_symbol() : std::nullopt;
    // Tracing raises the hint of an argument's first axis, in case that axis is a batch that will
    // grow. Being equal to a size with a lower hint suggests that it is not, so the lower hint
    // wins.
    auto& hints = copy_.target().hints;
    if (kept) hints[*kept] = std::min(hints[*kept], hints[*solved]);
  }

  std::optional<Value> replacement(Value old) {
    if (undecorated(old) != old) return copy_(undecorated(old));
    if (const auto found = stand_ins_.find(old->id); found != stand_ins_.end()) {
      if (sizes_(found->second.shape()) == sizes_(old.shape())) return copy_(found->second);
    }
    const Values operands = copy_(old->operands);
    if (old.is(kMeasure)) return measurement(old, operands[0]);
    // These nodes are rebuilt by their operators, which normalise them again now that more sizes
    // are equal.
    if (old.is(kArrange)) return arrange(operands[0], old->get(attr::kAxes), sizes_(old.shape()));
    if (old.is(kReshape)) return reshape(operands[0], sizes_(old.shape()));
    if (old.is(kMap)) return remapped(old, operands);
    return copy_.target().add(*old->primitive, operands, sizes_(old->attributes));
  }

  // Measurements are not interned, so two of the same integer are merged here, along with their
  // symbols.
  Value measurement(Value old, Value integer) {
    const auto known = measurements_.find(integer->id);
    if (known == measurements_.end()) {
      const Value token = copy_.target().add(kMeasure, {integer}, old->attributes);
      return measurements_.emplace(integer->id, token).first->second;
    }
    sizes_.equate(old.extent(0), known->second.extent(0));
    return known->second;
  }

  const Graph& graph_;
  Substitution sizes_;
  std::vector<Requirement> left_to_check_;
  std::map<int, Value> stand_ins_;
  std::map<int, Value> measurements_;  // by the id of the integer
  Copier copy_{graph_, [this](Copier&, Value old) { return replacement(old); }};
};

}  // namespace

std::unique_ptr<Graph> simplify(const Graph& graph, const std::set<SymbolId>& given) {
  return Simplifier(graph, given).finish();
}

}  // namespace serried
