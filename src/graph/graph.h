#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "core/algorithm.h"
#include "core/error.h"
#include "core/requirement.h"
#include "core/rewrite.h"
#include "graph/attributes.h"

namespace serried {

class Graph;
struct Node;
struct Primitive;

/// A handle to the result of a node. `==` asks whether two handles name the same node; the operator
/// `eq` compares the elements of tensors.
class Value {
 public:
  explicit Value(const Node& node) : node_(&node) {}

  const Node* operator->() const { return node_; }
  bool operator==(const Value&) const = default;

  Graph& graph() const;
  const Shape& shape() const;
  const Size& extent(int axis) const { return shape()[axis]; }
  int rank() const { return count_of(shape()); }
  DType dtype() const;
  bool is(const Primitive& primitive) const;
  Value operand(int position) const;

 private:
  const Node* node_;
};

using Values = std::vector<Value>;

struct Node {
  const Primitive* primitive;
  Values operands;
  Attributes attributes;
  Type type;
  Origin origin;
  Graph* graph;
  int id;  // greater than the id of any operand, so ids are a topological order

  template <class T>
  const T& get(AttributeKey<T> key) const {
    return std::get<T>(attributes.at(key.name));
  }
};

inline Graph& Value::graph() const { return *node_->graph; }
inline const Shape& Value::shape() const { return node_->type.shape; }
inline DType Value::dtype() const { return node_->type.dtype; }
inline bool Value::is(const Primitive& primitive) const { return node_->primitive == &primitive; }
inline Value Value::operand(int position) const { return node_->operands.at(position); }

/// The symbols in a node's type and attributes.
std::set<SymbolId> symbols_of(Value value);

struct Symbol {
  Origin origin;
  /// An upper bound. Only a symbol that counts something has one, so it also implies that the
  /// symbol is not negative.
  std::optional<Size> most{};
  /// Whether the symbol is an arbitrary integer that the user's program computed, and so may be
  /// negative.
  bool is_signed = false;
  /// The symbol's value in the call that is being traced. Tracing may make decisions by it, such as
  /// whether to broadcast. So a caller may set it only if it traces again whenever a requirement on
  /// such symbols fails.
  std::optional<int64_t> now{};
};

/// A backward rule: computes the cotangent of one operand of `result` from the cotangent of
/// `result`.
using Pullback = std::function<Value(Value result, int operand, Value cotangent)>;

/// A dataflow graph on tensors. It is pure apart from its effects, which are the checks and host
/// calls that must run even if nothing uses their results. Nodes are immutable and interned
/// (hash-consed), so adding the same node twice gives the same value.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph(Graph&&) = delete;
  Graph& operator=(const Graph&) = delete;
  Graph& operator=(Graph&&) = delete;
  ~Graph() = default;

  /// Adds a node, or returns an identical existing one. The primitive's meta rule infers the type,
  /// and throws Error if the operands are invalid.
  Value add(const Primitive& primitive, Values operands, Attributes attributes = {});
  /// Like `add`, and also records the node in `effects`, so that it is never dead.
  Value add_effect(const Primitive& primitive, Values operands, Attributes attributes);
  Size add_symbol(int64_t hint);

  /// If the relation can be decided now, these either do nothing or throw Error. Otherwise they
  /// record a requirement to be checked at run time. `problem` is the error message, with a {} for
  /// each side.
  void require_equal(const Size& left, const Size& right, std::string_view problem);
  void require_at_most(const Size& left, const Size& right, std::string_view problem);
  /// Requires -extent <= index < extent, since a negative index counts from the end. A failure
  /// throws IndexRangeError.
  void require_index(const Size& index, const Size& extent);
  void require_rank_in_limit(int count) const;

  /// The value of a size in the call that is being traced, if that is known.
  std::optional<int64_t> value_now(const Size& size) const;
  /// Whether an axis of size `extent` must be broadcast to reach `wanted`. That includes a symbolic
  /// size that is 1 in the call being traced.
  bool broadcasts(const Size& extent, const Size& wanted) const;

  /// Throws an Error that names the operator being added.
  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> problem, Args&&... args) const {
    throw Error(origin.blame(fmt::format(problem, std::forward<Args>(args)...)));
  }

  /// Lets a caller add an operator tentatively: `rewind` withdraws the effects and requirements
  /// that were added since `mark`. The nodes stay in the graph, but are dead unless something uses
  /// them.
  using Mark = std::pair<size_t, size_t>;
  Mark mark() const { return {effects.size(), requirements.in_order().size()}; }
  void rewind(Mark mark);

  int size() const { return count_of(nodes_); }
  Value value(int id) const { return Value(nodes_[id]); }
  /// For each node id, whether the node is one of `roots` or a transitive operand of one.
  std::vector<bool> reachable_from(const Values& roots) const;
  /// The nodes that inputs, outputs and effects need, operands first.
  Values live_values() const;

  Origin origin;  // of the nodes added from now on
  DType default_float = DType::F32;
  /// The widest float that an operator may use for intermediate results, unless the user's own
  /// tensors are wider.
  DType widest_float = DType::F64;
  std::vector<int64_t> hints;  // an example value for each symbol
  std::vector<Symbol> symbols;
  Requirements requirements;
  Values inputs;
  Values effects;
  Values outputs;
  Shape output_sizes;
  /// The number of a host's function that multiplies two tensors, if there is one. Its sizes label
  /// the axes of the operands and then those of the result, as for `einsum`. An axis of extent 1
  /// may have the label -1. A product of matrices, or of stacks of them, may have a third operand,
  /// which is added before the result is rounded.
  std::optional<int> host_product;
  bool host_blas_is_tuned = true;  // for the processor at hand
  std::vector<Rewrite> rewrites;

  // State that only the tracing of Serried's own API uses. It is not needed after `simplify`, and
  // copies of the graph do not keep it.
  bool has_variables = false;  // whether any value is marked for differentiation
  bool has_no_data = false;    // the graph is traced only to infer shapes
  std::vector<Pullback> pullbacks;
  /// Pairs of partitions for which a run-time check ensures that they have the same rows.
  std::vector<std::pair<Value, Value>> equal_partitions;

 private:
  void require(Requirement requirement);
  bool is_never_negative(const Size& size) const;
  std::string source_of(const Size& size) const;

  std::deque<Node> nodes_;
  std::unordered_multimap<size_t, const Node*> interned_;
};

}  // namespace serried
