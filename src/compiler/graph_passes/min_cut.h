#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace serried {

/// A flow network, for finding a minimum s-t cut.
class FlowNetwork {
 public:
  static constexpr int64_t kUnbounded = int64_t{1} << 60;

  explicit FlowNetwork(int vertices) : outgoing_(vertices) {}
  void connect(int from, int to, int64_t capacity = kUnbounded);

  /// For each vertex, whether it is on the source's side of the minimum cut. Of several minimum
  /// cuts, this is the one nearest to the source. Returns nullopt if every cut crosses an unbounded
  /// edge. The call uses up the capacities.
  std::optional<std::vector<bool>> cut(int source, int sink);

 private:
  struct Edge {
    int to;
    int64_t spare;  // the residual capacity
  };

  std::vector<Edge> edges_;  // the reverse of edge e is e ^ 1
  std::vector<std::vector<int>> outgoing_;
};

}  // namespace serried
