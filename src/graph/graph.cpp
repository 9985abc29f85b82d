#include "graph/graph.h"

#include "core/limits.h"
#include "graph/primitive.h"

namespace serried {
namespace {

std::vector<int64_t> values_now(const std::vector<Symbol>& symbols) {
  return map_each(symbols, [](const Symbol& symbol) { return symbol.now.value_or(0); });
}

size_t mixed(size_t hash, const Size& size) {
  if (const auto constant = size.as_constant()) return hash_mix(hash, *constant);
  for (const auto& [factors, coefficient] : size.terms()) {
    hash = hash_mix(hash, coefficient);
    for (const Size::Atom& atom : factors)
      hash = mixed(mixed(hash_mix(hash, atom.symbol), atom.left), atom.right);
  }
  return hash;
}

// Sizes are hashed too, because thousands of nodes may differ in nothing else: one constant
// broadcast to many shapes, or many slices of one tensor.
size_t hash_of(const Node& node) {
  size_t hash = std::hash<const void*>()(node.primitive);
  for (const Value operand : node.operands) hash = hash_mix(hash, operand->id);
  for (const Size& extent : node.type.shape) hash = mixed(hash, extent);
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* scalar = std::get_if<Scalar>(&attribute)) hash = hash_mix(hash, scalar->bits());
    if (const auto* number = std::get_if<int>(&attribute)) hash = hash_mix(hash, *number);
    if (const auto* size = std::get_if<Size>(&attribute)) hash = mixed(hash, *size);
  }
  return hash;
}

}  // namespace

std::set<SymbolId> symbols_of(Value value) {
  Shape sizes = value.shape();
  for (const auto& [name, attribute] : value->attributes) {
    if (const auto* size = std::get_if<Size>(&attribute)) sizes.push_back(*size);
    if (const auto* shape = std::get_if<Shape>(&attribute)) sizes = concatenated(sizes, *shape);
  }
  std::set<SymbolId> symbols;
  for (const Size& size : sizes) size.collect_symbols(symbols);
  return symbols;
}

Value Graph::add(const Primitive& primitive, Values operands, Attributes attributes) {
  Node node{&primitive, std::move(operands), std::move(attributes), {}, origin, this, size()};
  for (const Value operand : node.operands) {
    if (&operand.graph() != this) reject("an operand belongs to another graph");
  }
  // The meta rule runs even if an identical node exists, because it may have to add again the
  // requirements that `rewind` withdrew.
  node.type = primitive.meta(node);
  if (node.type.kind == Kind::Tensor) require_rank_in_limit(count_of(node.type.shape));
  if (size() == kMostNodes) {
    reject(
        "the function has grown to {} steps, which is Serried's limit. Tracing unrolls each loop; "
        "compile the loop's body instead",
        kMostNodes);
  }
  if (!primitive.interned) return Value(nodes_.emplace_back(std::move(node)));

  const size_t hash = hash_of(node);
  for (auto [alike, end] = interned_.equal_range(hash); alike != end; ++alike) {
    const Node& other = *alike->second;
    if (other.primitive == node.primitive && other.operands == node.operands &&
        other.attributes == node.attributes) {
      return Value(other);
    }
  }
  return Value(*interned_.emplace(hash, &nodes_.emplace_back(std::move(node)))->second);
}

Value Graph::add_effect(const Primitive& primitive, Values operands, Attributes attributes) {
  const int first_new = size();
  const Value effect = add(primitive, std::move(operands), std::move(attributes));
  // A new node cannot be in the list yet, which saves the linear search.
  if (effect->id >= first_new || !contains(effects, effect)) effects.push_back(effect);
  return effect;
}

Size Graph::add_symbol(int64_t hint) {
  hints.push_back(hint);
  symbols.push_back({origin});
  return Size::symbol(count_of(hints) - 1);
}

void Graph::require_equal(const Size& left, const Size& right, std::string_view problem) {
  if (left == right) return;
  require({left, Requirement::Relation::Equal, right, std::string(problem), origin});
}

void Graph::require_at_most(const Size& left, const Size& right, std::string_view problem) {
  require({left, Requirement::Relation::AtMost, right, std::string(problem), origin});
}

void Graph::require_index(const Size& index, const Size& extent) {
  constexpr auto kAtMost = Requirement::Relation::AtMost;
  require({0 - extent, kAtMost, index, "the index must be at least {}, but is {}", origin, true});
  require({index, kAtMost, extent - 1, "the index is {}, but may be at most {}", origin, true});
}

void Graph::require_rank_in_limit(int count) const {
  if (count > kMostAxes)
    reject("a tensor would have {} axes, and Serried's limit is {}", count, kMostAxes);
}

std::optional<int64_t> Graph::value_now(const Size& size) const {
  return size
      .substituted(
          [&](SymbolId id) { return symbols[id].now ? *symbols[id].now : Size::symbol(id); })
      .as_constant();
}

bool Graph::broadcasts(const Size& extent, const Size& wanted) const {
  return extent == 1 || (extent != wanted && value_now(extent) == 1 && value_now(wanted) != 1);
}

// Tries to prove size >= 0 by replacing one bounded symbol after another with its worst case: 0 if
// its coefficient is positive, and otherwise its upper bound. The recursion ends because a bound
// mentions only earlier symbols. False means only that no proof was found.
bool Graph::is_never_negative(const Size& size) const {
  for (const auto& [factors, coefficient] : size.terms()) {
    if (factors.size() != 1 || factors[0].kind != Size::Atom::Kind::Symbol) continue;
    const SymbolId symbol = factors[0].symbol;
    if (const auto& most = symbols[symbol].most) {
      const Size worst = coefficient > 0 ? Size(0) : *most;
      return is_never_negative(size + (worst - Size::symbol(symbol)) * coefficient);
    }
  }
  return size.as_constant().value_or(-1) >= 0;
}

// Names the origins of the symbols in `size`, for an error message.
std::string Graph::source_of(const Size& size) const {
  std::set<SymbolId> used;
  size.collect_symbols(used);
  std::set<std::string> sources;
  for (const SymbolId symbol : used) sources.insert(symbols[symbol].origin.to_string());
  // An operator that is called on its own is the origin of its arguments' sizes, and the message
  // already names that operator.
  sources.erase(origin.op);
  return join(sources, std::identity(), " and ");
}

void Graph::require(Requirement requirement) {
  const Size& left = requirement.left;
  const Size& right = requirement.right;
  const Requirement::Relation relation = requirement.relation;
  if (const auto slack = (right - left).as_constant()) {
    if (relation == Requirement::Relation::Equal ? *slack == 0 : *slack >= 0) return;
    requirement.fail(left.to_string(), right.to_string());
  }
  if (relation == Requirement::Relation::AtMost && is_never_negative(right - left)) return;
  requirement.sources = {source_of(left), source_of(right)};
  // Report at once a relation that is already false in the call being traced.
  const auto a = value_now(left);
  const auto b = value_now(right);
  if (a && b && !requirement.holds_between(*a, *b)) requirement.enforce(values_now(symbols));
  requirements.add(requirement);
}

void Graph::rewind(Mark mark) {
  while (effects.size() > mark.first) effects.pop_back();
  requirements.keep_first(mark.second);
}

std::vector<bool> Graph::reachable_from(const Values& roots) const {
  std::vector<bool> reached(size());
  for (const Value root : roots) reached[root->id] = true;
  for (int id = size() - 1; id >= 0; --id) {
    if (!reached[id]) continue;
    for (const Value operand : nodes_[id].operands) reached[operand->id] = true;
  }
  return reached;
}

Values Graph::live_values() const {
  const auto live = reachable_from(concatenated(concatenated(inputs, effects), outputs));
  Values values;
  for (int id = 0; id < size(); ++id) {
    if (live[id]) values.push_back(value(id));
  }
  return values;
}

}  // namespace serried
