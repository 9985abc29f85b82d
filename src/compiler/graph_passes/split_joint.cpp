#include "compiler/graph_passes/split_joint.h"

#include <ranges>

#include "compiler/graph_passes/min_cut.h"
#include "graph/copier.h"
#include "primitives/algorithms.h"
#include "primitives/arithmetic.h"
#include "primitives/boundary.h"
#include "primitives/checks.h"
#include "primitives/contractions.h"
#include "primitives/gathers.h"
#include "primitives/partition.h"
#include "primitives/scatters.h"
#include "primitives/updates.h"
#include "primitives/views.h"

namespace serried {
namespace {

// Keeps the capacities of the network from overflowing.
constexpr double kMostBytes = 0x1p44;

Values in_phase(Values values, Phase phase) {
  std::erase_if(values, [&](Value value) { return value->origin.phase != phase; });
  return values;
}

bool has_floats(Value value) { return is_float(value.dtype()); }

// Whether `value` is a position whose own check reads its index. Tokens are never saved, so if the
// backward pass recomputes the position, it runs the check again too.
bool checks_itself(Value value) {
  return value.is(kCheckedPosition) &&
         std::ranges::any_of(from_nth(value->operands, 1), [&](Value token) {
           return contains(token->operands, value.operand(0));
         });
}

// Chooses what to save by a minimum cut. Each forward value is a pair of vertices, joined by an
// edge whose capacity is the cost of saving it; all other edges are unbounded. The source feeds the
// values that cannot be recomputed, and the values that the backward pass uses feed the sink. A
// finite cut is therefore a set of values from which the backward pass can recompute all that it
// needs.
//
// Saved tensors pass through the user's hooks, and may come back changed. So integers and masks
// that decide addresses are "trusted": they are saved as private copies, or recomputed from such.
class Splitter {
 public:
  Splitter(const Graph& joint, int forward_outputs, Capabilities capabilities,
           const CostModel& costs)
      : joint_(joint),
        capabilities_(capabilities),
        costs_(costs),
        live_(joint.live_values()),
        outputs_{first_n(joint.outputs, forward_outputs), from_nth(joint.outputs, forward_outputs)},
        in_forward_(joint.reachable_from(roots(Phase::Forward))),
        is_trusted_(joint.size()),
        exports_(joint.size()) {
    for (const Value value : live_) {
      // An algorithm produces all of its results at once, so they all belong to the pass that runs
      // it.
      if (value.is(kFurtherResult)) in_forward_[value->id] = in_forward_[value.operand(0)->id];
      if (value.is(kExport) && in_forward_[value->id] && can_be_saved_as_it_is(value) &&
          has_floats(value)) {
        exports_[value.operand(0)->id] = value;
      }
    }
    find_trusted();
    choose_saved();
  }

  SplitGraphs split() const {
    SplitGraphs graphs;
    std::set<SymbolId> symbols;
    for (const Value value : live_) {
      if (!in_forward_[value->id] || !(is_owned_by_host(value) || value.is(kMeasure))) continue;
      for (const Size& extent : value.shape()) extent.collect_symbols(symbols);
    }
    graphs.saved_symbols.assign(symbols.begin(), symbols.end());
    build_forward(graphs);
    build_backward(graphs);
    return graphs;
  }

 private:
  const Values& outputs(Phase phase) const { return outputs_[static_cast<int>(phase)]; }

  Values roots(Phase phase) const {
    return concatenated(in_phase(concatenated(joint_.inputs, joint_.effects), phase),
                        outputs(phase));
  }

  // Marks the integers and masks from which the backward pass might compute an address with no
  // check in between. Trust starts at partitions and at the guards and positions of gathers and
  // scatters, and spreads to their operands. It stops at a node that is never recomputed or that
  // checks its operand again.
  void find_trusted() {
    for (const Value value : std::views::reverse(live_)) {
      const bool is_never_repeated = in_forward_[value->id] && !value->primitive->recomputable;
      if (is_never_repeated || is_owned_by_host(value) || checks_itself(value)) continue;
      Values trusted;
      if (value.is(kGather) || value.is(kScatter)) trusted = from_nth(value->operands, 1);
      if (value.is(kUpdate)) trusted = from_nth(value->operands, 2);
      if (is_trusted_[value->id] || value.is(kPartition)) trusted = value->operands;
      for (const Value operand : trusted) is_trusted_[operand->id] = !has_floats(operand);
    }
  }

  // Whether the host's own tensor can be saved, with no copy.
  bool can_be_saved_as_it_is(Value value) const {
    return is_owned_by_host(value) && !value->get(attr::kChangeable) && !is_trusted_[value->id];
  }

  bool is_recomputable(Value value) const {
    // Saved floats may come back rounded, and an index recomputed from them could then differ from
    // the forward pass's, or be out of range.
    if ((is_trusted_[value->id] || is_integer(value.dtype())) &&
        std::ranges::any_of(value->operands, has_floats)) {
      return false;
    }
    // Recomputing an export would write to memory a second time what the host already holds.
    if (value.is(kExport) && can_be_saved_as_it_is(value)) return false;
    return (value->primitive->recomputable || is_shallow_product(value)) &&
           (capabilities_.repeats_math_to_the_bit || !is_inexact(value));
  }

  int64_t cost_to_save(Value value) const {
    const Kind kind = value->type.kind;
    const bool as_it_is = can_be_saved_as_it_is(value);
    if (kind != Kind::Tensor && !as_it_is) return FlowNetwork::kUnbounded;
    if (value.is(kInput) && as_it_is) return 0;
    // Count the trips through memory. Every saved value is read once. It must also be written,
    // unless the host gets it anyway. A value that cannot be recomputed, such as a reduction, may
    // or may not be in memory already, so its write counts half.
    double transfers = is_recomputable(value) ? 2 : 1.5;
    if (as_it_is || exports_[value->id]) transfers = 1;
    const double bytes = estimate(value.shape(), joint_.hints) * bytes_of(value.dtype());
    return static_cast<int64_t>(costs_.cost_to_save(std::min(bytes, kMostBytes), transfers));
  }

  void choose_saved() {
    const auto entry = [](Value value) { return 2 * value->id; };
    const auto exit = [](Value value) { return 2 * value->id + 1; };
    const int source = 2 * joint_.size();
    const int sink = source + 1;
    FlowNetwork network(sink + 1);
    for (const Value value : live_) {
      const bool forward = in_forward_[value->id];
      if (forward) network.connect(entry(value), exit(value), cost_to_save(value));
      if (forward && !is_recomputable(value)) network.connect(source, entry(value));
      for (const Value operand : value->operands) {
        if (in_forward_[operand->id]) network.connect(exit(operand), forward ? entry(value) : sink);
      }
    }
    for (const Value output : outputs(Phase::Backward)) {
      if (in_forward_[output->id]) network.connect(exit(output), sink);
    }
    const auto before = network.cut(source, sink);
    if (!before) throw Error("the backward pass needs a value that cannot be saved");

    // Walk back from the roots of the backward pass, and stop at values on the source's side of the
    // cut. Those are saved, and the forward values passed on the way are recomputed.
    in_backward_.resize(joint_.size());
    for (const Value root : roots(Phase::Backward)) {
      if (!in_forward_[root->id] || contains(outputs(Phase::Backward), root))
        in_backward_[root->id] = true;
    }
    for (const Value value : std::views::reverse(live_)) {
      if (!in_backward_[value->id]) continue;
      if (in_forward_[value->id] && (*before)[entry(value)]) {
        crossing_.insert(crossing_.begin(), value);
        continue;
      }
      for (const Value operand : value->operands) in_backward_[operand->id] = true;
    }
    for (const Value value : crossing_) {
      if (!contains(carriers_, carrier_of(value))) carriers_.push_back(carrier_of(value));
    }
    std::ranges::stable_partition(carriers_, [&](Value value) { return !is_private(value); });
  }

  bool is_private(Value carrier) const {
    return !has_floats(carrier) && !can_be_saved_as_it_is(carrier);
  }

  // The value that is actually saved for `value`. If the forward pass already exports it, the
  // export is saved, so that it is not written twice.
  Value carrier_of(Value value) const {
    return can_be_saved_as_it_is(value) ? value : exports_[value->id].value_or(value);
  }

  void copy_phase(Copier& copy, Phase phase, const std::vector<bool>& included) const {
    Graph& target = copy.target();
    std::erase_if(target.rewrites, [&](const Rewrite& one) { return one.origin.phase != phase; });
    for (const Requirement& requirement : joint_.requirements.in_order()) {
      if (requirement.origin.phase == phase) target.requirements.add(requirement);
    }
    target.inputs = concatenated(target.inputs, copy(in_phase(joint_.inputs, phase)));
    for (const Value value : live_) {
      if (included[value->id]) copy(value);
    }
    for (const Value effect : joint_.effects) {
      if (in_forward_[effect->id] == (phase == Phase::Forward))
        target.effects.push_back(copy(effect));
    }
    target.outputs = copy(outputs(phase));
  }

  void build_forward(SplitGraphs& graphs) const {
    Copier copy(joint_);
    copy_phase(copy, Phase::Forward, in_forward_);
    Graph& forward = copy.target();
    for (const Value carrier : carriers_) {
      const Value value = copy(carrier);
      forward.origin = carrier->origin;
      // A copy of the host's tensor keeps its order, which the backward pass was planned for.
      Axes order = example_of(carrier).order;
      if (order.empty()) order = axes_from(0, value.rank());
      graphs.saved.push_back(can_be_saved_as_it_is(carrier) ? value : exported(value, order));
      if (is_private(carrier)) ++graphs.private_count;
    }
    forward.outputs = concatenated(forward.outputs, graphs.saved);
    forward.output_sizes = map_each(graphs.saved_symbols, Size::symbol);
    graphs.forward = copy.finish();
  }

  void build_backward(SplitGraphs& graphs) const {
    Copier copy(joint_);
    Graph& backward = copy.target();
    backward.origin = {"saved value", "", Phase::Backward};
    // Each saved symbol arrives as an opaque input whose shape binds it.
    for (const SymbolId symbol : graphs.saved_symbols) {
      input(backward, {.shape = {Size::symbol(symbol)}, .kind = Kind::Foreign});
    }
    const Values saved = map_each(carriers_, [&](Value carrier) {
      return input(backward, carrier->type, false, example_of(carrier));
    });
    for (const Value value : crossing_) {
      const Value carrier = carrier_of(value);
      const Value given = saved[place_of(carrier, carriers_)];
      copy.bind(value, carrier == value ? given : operand_of_export(carrier, given));
      copy.bind(carrier, given);
    }
    copy_phase(copy, Phase::Backward, in_backward_);
    graphs.backward = copy.finish();
  }

  const Graph& joint_;
  Capabilities capabilities_;
  const CostModel& costs_;
  Values live_;
  std::array<Values, 2> outputs_;
  std::vector<bool> in_forward_;
  std::vector<bool> in_backward_;
  std::vector<bool> is_trusted_;
  // By the id of a float value, an export of it that can be saved in its place.
  std::vector<std::optional<Value>> exports_;
  Values crossing_;  // the forward values that the backward pass loads
  Values carriers_;  // their carriers, without duplicates, and with the private ones last
};

}  // namespace

SplitGraphs split_joint(const Graph& joint, int forward_outputs, Capabilities capabilities,
                        const CostModel& costs) {
  return Splitter(joint, forward_outputs, capabilities, costs).split();
}

}  // namespace serried
