#include "compiler/step_graph.h"

#include <map>

#include "core/algorithm.h"

namespace serried {

StepGraph::StepGraph(const Program& program) : followers_(program.steps.size()) {
  std::map<BufferId, std::vector<int>> writers;
  std::map<CheckId, int> checkers;
  std::map<SymbolId, int> revealers;
  const std::set<SymbolId> given = revealed_symbols(program, program.inputs);
  std::optional<int> last_call;
  std::set<SymbolId> required;
  for (const Requirement& requirement : program.requirements) required.merge(requirement.symbols());

  for (int step = 0; step < count_of(program.steps); ++step) {
    groups_.push_back(step);
    members_.push_back({step});
    const Footprint& footprint =
        footprints_.emplace_back(footprint_of(program, program.steps[step]));
    const auto follow = [&](int earlier) { followers_[earlier].insert(step); };
    for (const BufferId buffer : footprint.reads) std::ranges::for_each(writers[buffer], follow);
    for (const CheckId check : footprint.after) follow(checkers.at(check));
    // A requirement is checked when its sizes are known, and any later step may rely on it.
    for (const auto& [symbol, revealer] : revealers) {
      if (footprint.symbols.contains(symbol) || required.contains(symbol)) follow(revealer);
    }
    for (const BufferId buffer : footprint.writes) writers[buffer].push_back(step);
    for (const CheckId check : footprint.checks) checkers[check] = step;

    if (const auto* measurement = std::get_if<Measurement>(&program.steps[step])) {
      revealers[measurement->symbol] = step;
    }
    const auto* call = std::get_if<HostCall>(&program.steps[step]);
    if (call == nullptr) continue;
    if (last_call) follow(*last_call);
    last_call = step;
    for (const SymbolId symbol : revealed_symbols(program, {call->result})) {
      if (!given.contains(symbol)) revealers.try_emplace(symbol, step);
    }
  }
}

std::set<int> StepGraph::successors(int group) const {
  std::set<int> found;
  for (const int member : members_[group]) {
    for (const int follower : followers_[member]) found.insert(groups_[follower]);
  }
  found.erase(group);
  return found;
}

bool StepGraph::has_detour(int from, int to) const {
  std::set<int> seen = successors(from);
  seen.erase(to);
  std::vector<int> pending(seen.begin(), seen.end());
  while (!pending.empty()) {
    const int group = pending.back();
    pending.pop_back();
    for (const int next : successors(group)) {
      if (next == to) return true;
      if (seen.insert(next).second) pending.push_back(next);
    }
  }
  return false;
}

void StepGraph::unite(int a, int b) {
  const int kept = std::min(a, b);
  for (const int member : std::exchange(members_[std::max(a, b)], {})) {
    groups_[member] = kept;
    members_[kept].push_back(member);
  }
  std::ranges::sort(members_[kept]);
}

std::vector<int> StepGraph::schedule() const {
  std::vector<int> waits_for(groups_.size());
  for (int group = 0; group < count_of(groups_); ++group) {
    for (const int next : successors(group)) ++waits_for[next];
  }
  std::set<int> ready;
  for (const int group : groups_) {
    if (waits_for[group] == 0) ready.insert(group);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value());
    for (const int next : successors(order.back())) {
      if (--waits_for[next] == 0) ready.insert(next);
    }
  }
  return order;
}

}  // namespace serried
