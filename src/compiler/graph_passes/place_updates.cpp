#include "compiler/graph_passes/place_updates.h"

#include "cost/effort.h"
#include "graph/copier.h"
#include "primitives/boundary.h"
#include "primitives/updates.h"
#include "primitives/views.h"

namespace serried {
namespace {

class Placer {
 public:
  explicit Placer(const Graph& graph)
      : graph_(graph), live_(graph.live_values()), is_kept_(graph.size()) {
    for (const Value value : live_) {
      if (value.is(kUpdate)) last_updates_.insert_or_assign(value.operand(0)->id, value);
      if (value.is(kWriteBack)) write_backs_.push_back(value);
      for (const SymbolId symbol : symbols_of(value)) revealed_at_.try_emplace(symbol, value->id);
    }
    for (const Value output : graph.outputs) is_kept_[output->id] = true;
    for (const Value value : live_) {
      for (const Value operand : from_nth(value->operands, value.is(kWriteBack) ? 1 : 0))
        note_use(operand, value);
    }
    std::erase_if(write_backs_, [&](Value one) { return try_patches(one); });
  }

  std::unique_ptr<Graph> finish() {
    Graph& target = copy_.target();
    target.requirements = graph_.requirements;
    target.output_sizes = graph_.output_sizes;
    for (const Value value : live_) {
      if (!value.is(kWriteBack)) copy_(value);
    }
    target.inputs = copy_(graph_.inputs);
    target.outputs = copy_(graph_.outputs);
    for (const Value effect : graph_.effects) {
      if (!contains(write_backs_, effect))
        target.effects.push_back(copy_(effect.is(kWriteBack) ? effect.operand(1) : effect));
    }
    overwrite_whole_inputs();
    return copy_.finish();
  }

 private:
  void note_use(Value base, Value user) {
    const auto update = last_updates_.find(base->id);
    if (update == last_updates_.end()) return;
    // The host may hold on to what it is given.
    const bool holds_on = is_owned_by_host(user) || user.is(kWriteBack);
    if (!holds_on && user->id <= update->second->id) return;
    if (!holds_on && can_precede(user, update->second, effort::kDeepestHoisting)) {
      early_readers_[update->second->id].push_back(user);
    } else {
      is_kept_[base->id] = true;
    }
  }

  bool can_precede(Value value, Value update, int depth) const {
    if (value->id < update->id) return true;
    const auto is_known = [&](SymbolId symbol) { return revealed_at_.at(symbol) < update->id; };
    return depth > 0 && value->primitive->formula != nullptr &&
           std::ranges::all_of(symbols_of(value), is_known) &&
           std::ranges::all_of(value->operands,
                               [&](Value x) { return can_precede(x, update, depth - 1); });
  }

  bool is_last_use(Value update) const {
    const int base = update.operand(0)->id;
    return !is_kept_[base] && last_updates_.at(base) == update;
  }

  /// Has the updates that lead from an input to its new value overwrite it, if they all can.
  bool try_patches(Value write_back) {
    std::set<int> chain;
    for (Value x = write_back.operand(1); x != write_back.operand(0); x = x.operand(0)) {
      if (!x.is(kUpdate) || !is_last_use(x)) return false;
      chain.insert(x->id);
    }
    in_inputs_.merge(chain);
    return true;
  }

  // Integers that have no formula may be the bounds or the order of a partition, whose loops read
  // them unseen.
  static bool owns_its_memory(Value x) {
    return x.is(kUpdate) ||
           (is_float(x.dtype()) && x->primitive->formula == nullptr && !is_owned_by_host(x));
  }

  std::optional<Value> replacement(Value old) {
    if (!old.is(kUpdate)) return std::nullopt;
    const bool reuses =
        in_inputs_.contains(old->id) || (is_last_use(old) && owns_its_memory(old.operand(0)));
    if (reuses) copy_(early_readers_[old->id]);
    Values operands = copy_(old->operands);
    copy_.target().origin = old->origin;
    if (!reuses) operands[0] = copied(operands[0]);
    return copy_.target().add(kOverwrite, operands, old->attributes);
  }

  // A later value tends to be computed from the earlier ones, as an optimiser's step is from its
  // moments. It goes first, while their inputs are as they were, so that none needs to be stored.
  void overwrite_whole_inputs() {
    std::ranges::sort(write_backs_, std::greater(), [](Value one) { return one.operand(1)->id; });
    Graph& target = copy_.target();
    const Values sources = map_each(write_backs_, [&](Value one) {
      const Value source = copy_(one.operand(1));
      const auto is_replaced = [&](Value other) { return other.operand(0) == one.operand(1); };
      target.origin = one->origin;
      return std::ranges::any_of(write_backs_, is_replaced) ? copied(source) : source;
    });
    for (size_t i = 0; i < sources.size(); ++i) {
      const Value source = sources[i];
      const Patch whole{source, {source.shape(), axes_from(0, source.rank()), {}}, {}};
      target.origin = write_backs_[i]->origin;
      target.effects.push_back(overwritten(copy_(write_backs_[i].operand(0)), whole));
    }
  }

  const Graph& graph_;
  Values live_;
  Values write_backs_;                   // in the end, those that no patches serve
  std::map<int, Value> last_updates_;    // by the id of their base
  std::vector<bool> is_kept_;            // by id, whether a base is needed after that update
  std::map<int, Values> early_readers_;  // by the id of an update, later readers of its base
  std::map<SymbolId, int> revealed_at_;
  std::set<int> in_inputs_;
  Copier copy_{graph_, [this](Copier&, Value old) { return replacement(old); }};
};

}  // namespace

std::unique_ptr<Graph> place_updates(const Graph& graph) { return Placer(graph).finish(); }

}  // namespace serried
