#include "compiler/graph_passes/min_cut.h"

#include <algorithm>

#include "core/algorithm.h"

namespace serried {

void FlowNetwork::connect(int from, int to, int64_t capacity) {
  outgoing_[from].push_back(count_of(edges_));
  edges_.push_back({to, capacity});
  outgoing_[to].push_back(count_of(edges_));
  edges_.push_back({from, 0});
}

// The Edmonds-Karp algorithm: saturate shortest augmenting paths until none is left. The vertices
// that the source can still reach are then its side of the cut.
std::optional<std::vector<bool>> FlowNetwork::cut(int source, int sink) {
  while (true) {
    std::vector<bool> reached(outgoing_.size());
    std::vector<int> arrived_by(outgoing_.size());
    std::vector<int> queue{source};
    reached[source] = true;
    for (size_t next = 0; next < queue.size() && !reached[sink]; ++next) {
      for (const int edge : outgoing_[queue[next]]) {
        const auto [to, spare] = edges_[edge];
        if (spare == 0 || reached[to]) continue;
        reached[to] = true;
        arrived_by[to] = edge;
        queue.push_back(to);
      }
    }
    if (!reached[sink]) return reached;

    std::vector<int> path;
    int64_t flow = kUnbounded;
    for (int at = sink; at != source; at = edges_[path.back() ^ 1].to) {
      path.push_back(arrived_by[at]);
      flow = std::min(flow, edges_[path.back()].spare);
    }
    // Earlier paths may have used a little of an unbounded edge, so this cannot test for equality.
    if (flow > kUnbounded / 2) return std::nullopt;
    for (const int edge : path) {
      edges_[edge].spare -= flow;
      edges_[edge ^ 1].spare += flow;
    }
  }
}

}  // namespace serried
