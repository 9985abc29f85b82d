#pragma once

#include <set>
#include <string>
#include <string_view>

#include "graph/lowering.h"
#include "loops/stage.h"
#include "primitives/arithmetic.h"

namespace serried {

extern const Primitive kCheck;
extern const Primitive kCheckedPosition;

/// The error message of a check. `problem` has a {} for each reported value.
struct Message {
  std::string problem;
  Operands reported{};
  bool is_index = false;  // whether a failure throws IndexRangeError

  Message operator+(const Message& more) const;
};

/// A message such as "name[3, 1] = 7", for the element of `x` at which a check fails.
Message element_of(std::string_view name, Value x);

/// Stops the program unless `condition` holds everywhere. Returns a token, which nodes that rely on
/// the check take as an operand.
Value check(Value condition, const Message& message);

/// Whether a negative index counts from the end of the axis, or is an error.
enum class Negative : uint8_t { Wraps, Refused };

/// Converts an integer index to i64 positions from 0 to `extent - 1`. A stage that reads them waits
/// for their range check.
Value checked_position(Value index, const Size& extent, Negative negative);
/// Marks i64 positions as safe on an axis of `extent`, without adding a check. The caller
/// guarantees that they are in range once the checks in `after` have passed.
Value trusted_position(Value positions, const Size& extent, const Values& after = {});
/// Adds to `after` the checks that the node `position` relies on, if there are any.
void await_check(Lowering& lowering, Value position, std::set<CheckId>& after);
/// For an algorithm that wraps negative indices itself, which saves a copy: the index beneath
/// `positions` if that is in memory already. Its checks are then added to `after`.
Value unwrapped_index(Lowering& lowering, Value positions, std::set<CheckId>& after);

}  // namespace serried
