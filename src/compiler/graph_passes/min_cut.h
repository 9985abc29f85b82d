#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace serried {

/// A network whose cheapest cut is wanted.
class FlowNetwork {
 public:
  static constexpr int64_t kUnbounded = int64_t{1} << 60;

  explicit FlowNetwork(int vertices) : outgoing_(vertices) {}
  void connect(int from, int to, int64_t capacity = kUnbounded);

  /// Which vertices are on the source's side of the cheapest cut that lies nearest to the source.
  /// Nothing, if every cut is unbounded.
  std::optional<std::vector<bool>> cut(int source, int sink);

 private:
  struct Edge {
    int to;
    int64_t spare;
  };

  std::vector<Edge> edges_;  // the reverse of edge e is e ^ 1
  std::vector<std::vector<int>> outgoing_;
};

}  // namespace serried
