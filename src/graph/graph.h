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
#include "graph/attributes.h"

namespace serried {

class Graph;
struct Node;
struct Primitive;

/// The result of a node. Equal values are one node; `eq` compares elements.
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
  int id;  // operands have lower ones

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
  std::optional<Size> most{};  // of one that counts something, and so is not negative either
  bool is_signed = false;      // it is any integer that the program computed
  /// Its value in the call that is being traced. Only a caller that traces again whenever a
  /// requirement on such symbols fails may give one.
  std::optional<int64_t> now{};
};

/// The cotangent of one operand of `result`, from that of the result.
using Pullback = std::function<Value(Value result, int operand, Value cotangent)>;

/// A pure function on tensors, apart from its effects: checks and host calls, which run even if
/// nothing uses them. Nodes are interned, and never change.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph(Graph&&) = delete;
  Graph& operator=(const Graph&) = delete;
  Graph& operator=(Graph&&) = delete;
  ~Graph() = default;

  /// Runs the primitive's meta rule, which throws Error if the operands do not suit it.
  Value add(const Primitive& primitive, Values operands, Attributes attributes = {});
  /// The same, for a node that must run. Returns it.
  Value add_effect(const Primitive& primitive, Values operands, Attributes attributes);
  Size add_symbol(int64_t hint);

  /// Proves the relation, refutes it with an Error, or leaves it to be checked at run time.
  /// `problem` has a {} for each side.
  void require_equal(const Size& left, const Size& right, std::string_view problem);
  void require_at_most(const Size& left, const Size& right, std::string_view problem);
  /// It may count from the end. The error is an IndexRangeError.
  void require_index(const Size& index, const Size& extent);
  void require_few_axes(int count) const;

  /// The value of a size in the call that is being traced, if that is known.
  std::optional<int64_t> value_now(const Size& size) const;
  /// Whether an axis of `extent` is to be repeated to make one of `wanted`.
  bool broadcasts(const Size& extent, const Size& wanted) const;

  /// Throws an Error that names the operator being added.
  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> problem, Args&&... args) const {
    throw Error(origin.blame(fmt::format(problem, std::forward<Args>(args)...)));
  }

  /// Lets a caller try an operator and think better of it: `rewind` withdraws the effects and
  /// requirements that were added since `mark`.
  using Mark = std::pair<size_t, size_t>;
  Mark mark() const { return {effects.size(), requirements.in_order().size()}; }
  void rewind(Mark mark);

  int size() const { return count_of(nodes_); }
  Value value(int id) const { return Value(nodes_[id]); }
  /// By id, whether a node is one of `roots` or under one.
  std::vector<bool> reachable_from(const Values& roots) const;
  /// The nodes that inputs, outputs and effects need, operands first.
  Values live_values() const;

  Origin origin;  // of the nodes added from now on
  DType default_float = DType::F32;
  DType widest_float = DType::F64;  // that an operator may use inside, if the user does not
  std::vector<int64_t> hints;       // an example value for each symbol
  std::vector<Symbol> symbols;
  Requirements requirements;
  Values inputs;
  Values effects;
  Values outputs;
  Shape output_sizes;

  // For graphs of Serried's own API. `simplify` uses these up.
  bool has_variables = false;
  bool has_no_data = false;  // it is traced for its shapes alone
  std::vector<Pullback> pullbacks;
  std::vector<std::pair<Value, Value>> equal_partitions;  // which a check holds to be so

 private:
  void require(Requirement requirement);
  bool is_never_negative(const Size& size) const;
  std::string source_of(const Size& size) const;

  std::deque<Node> nodes_;
  std::unordered_multimap<size_t, const Node*> interned_;
};

}  // namespace serried
