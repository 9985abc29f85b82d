#include "compiler/loop_passes/step_graph.h"

#include <map>

#include "core/algorithm.h"

namespace serried {

StepGraph::StepGraph(const Program& program)
    : successors_(program.steps.size()), predecessors_(program.steps.size()) {
  std::map<BufferId, std::vector<int>> writers;
  std::map<BufferId, std::vector<int>> readers;
  std::map<CheckId, int> checkers;
  std::vector<int> fallible;
  std::map<SymbolId, int> revealers;
  const std::set<SymbolId> given = revealed_symbols(program, program.inputs);
  std::optional<int> last_call;
  std::optional<int> last_required;
  std::set<SymbolId> required;
  for (const Requirement& requirement : program.requirements) required.merge(requirement.symbols());

  for (int step = 0; step < count_of(program.steps); ++step) {
    groups_.push_back(step);
    positions_.push_back(step);
    members_.push_back({step});
    const Footprint& footprint =
        footprints_.emplace_back(footprint_of(program, program.steps[step]));
    const auto follow = [&](int earlier) {
      successors_[earlier].insert(step);
      predecessors_[step].insert(earlier);
    };
    for (const BufferId buffer : footprint.reads) std::ranges::for_each(writers[buffer], follow);
    for (const CheckId check : footprint.after) follow(checkers.at(check));
    if (overwrites(program, program.steps[step])) {
      for (const BufferId buffer : footprint.writes) {
        std::ranges::for_each(
            concatenated(std::exchange(readers[buffer], {}), std::exchange(writers[buffer], {})),
            follow);
      }
    }
    // An update of an argument stays behind every step that can fail, and behind the update before
    // it. So a failed call has made only updates that it can undo.
    if (updates_an_argument(program, program.steps[step]))
      std::ranges::for_each(std::exchange(fallible, {step}), follow);
    for (const BufferId buffer : footprint.reads) readers[buffer].push_back(step);
    if (may_fail(program.steps[step], footprint)) fallible.push_back(step);
    for (const SymbolId symbol : footprint.symbols) {
      if (revealers.contains(symbol)) follow(revealers[symbol]);
    }
    // A requirement is checked as soon as its symbols are bound, and any later step may rely on it.
    // So no step may move ahead of one that binds a symbol of a requirement.
    if (last_required) follow(*last_required);
    const auto reveal = [&](SymbolId symbol) {
      if (revealers.try_emplace(symbol, step).second && required.contains(symbol))
        last_required = step;
    };
    for (const BufferId buffer : footprint.writes) writers[buffer].push_back(step);
    for (const CheckId check : footprint.checks) checkers[check] = step;

    if (const auto* measurement = std::get_if<Measurement>(&program.steps[step]))
      reveal(measurement->symbol);
    const auto* call = std::get_if<HostCall>(&program.steps[step]);
    if (call == nullptr) continue;
    if (last_call) follow(*last_call);
    last_call = step;
    for (const SymbolId symbol : revealed_symbols(program, {call->result})) {
      if (!given.contains(symbol)) reveal(symbol);
    }
  }
}

std::vector<int> StepGraph::reached_between(int from, int to, const Edges& edges) const {
  const auto [first, last] = std::minmax(positions_[from], positions_[to]);
  std::vector<bool> is_reached(last - first);
  std::vector<int> reached{from};
  for (size_t visited = 0; visited < reached.size(); ++visited) {
    for (const int next : edges[reached[visited]]) {
      const int position = positions_[next];
      if (position <= first || position >= last || is_reached[position - first]) continue;
      is_reached[position - first] = true;
      reached.push_back(next);
    }
  }
  return from_nth(reached, 1);
}

bool StepGraph::are_held_apart(int a, int b) const {
  if (positions_[a] > positions_[b]) std::swap(a, b);
  return std::ranges::any_of(reached_between(a, b, successors_),
                             [&](int group) { return successors_[group].contains(b); });
}

// Reorders the groups so that none that depends on `first` or that `last` depends on lies between
// the two. The ancestors of `last` move before both, and the descendants of `first` after both. As
// in Pearce and Kelly's dynamic topological sort, the affected groups only trade positions among
// themselves.
void StepGraph::make_adjacent(int first, int last) {
  const auto position_of = [&](int group) { return positions_[group]; };
  std::vector<int> before = reached_between(last, first, predecessors_);
  std::vector<int> after = reached_between(first, last, successors_);
  std::ranges::sort(before, {}, position_of);
  std::ranges::sort(after, {}, position_of);
  const std::vector<int> groups = concatenated(concatenated(before, {first, last}), after);
  std::vector<int> positions = map_each(groups, position_of);
  std::ranges::sort(positions);
  for (size_t i = 0; i < groups.size(); ++i) positions_[groups[i]] = positions[i];
}

void StepGraph::unite(int a, int b) {
  positions_[a] < positions_[b] ? make_adjacent(a, b) : make_adjacent(b, a);
  const auto [kept, gone] = std::minmax(a, b);
  for (const auto& [edges, reversed] :
       {std::pair(&successors_, &predecessors_), std::pair(&predecessors_, &successors_)}) {
    for (const int other : std::exchange((*edges)[gone], {})) {
      (*reversed)[other].erase(gone);
      if (other == kept) continue;
      (*reversed)[other].insert(kept);
      (*edges)[kept].insert(other);
    }
  }
  for (const int member : std::exchange(members_[gone], {})) {
    groups_[member] = kept;
    members_[kept].push_back(member);
  }
  std::ranges::sort(members_[kept]);
}

// Kahn's algorithm, always taking the ready group that came first in the original program.
std::vector<int> StepGraph::schedule() const {
  std::vector<size_t> waits_for = map_each(predecessors_, std::ranges::size);
  std::set<int> ready;
  for (const int group : groups_) {
    if (waits_for[group] == 0) ready.insert(group);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value());
    for (const int next : successors_[order.back()]) {
      if (--waits_for[next] == 0) ready.insert(next);
    }
  }
  return order;
}

}  // namespace serried
