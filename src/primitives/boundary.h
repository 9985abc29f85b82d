#pragma once

#include "graph/primitive.h"

namespace serried {

// Where values pass between a program and its host. Such a value is `changeable` if the host may
// overwrite it between the forward and backward passes, so that saving it takes a copy.

extern const Primitive kInput;
extern const Primitive kHostCall;
extern const Primitive kExport;

Value input(Graph& graph, const Type& type, bool changeable = false);

/// Calls the host's function number `function`, on values that it holds and on sizes.
Value host_call(Graph& graph, int function, Values operands, Shape sizes, const Type& type,
                bool changeable = false);

/// A new tensor of the host's, equal to `x`, whose axes lie in `order` from slowest to fastest.
/// Its operand has the same elements in the order of memory, but may have another shape.
Value exported(Value x, const Axes& order, bool changeable = false);

/// The operand of `an_export`, from a value that equals the export.
Value operand_of_export(Value an_export, Value equal);

inline bool is_owned_by_host(Value value) {
  return value.is(kInput) || value.is(kHostCall) || value.is(kExport);
}

}  // namespace serried
