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

/// A message with a {} for each reported value.
struct Message {
  std::string problem;
  Operands reported{};
  bool is_index = false;

  Message operator+(const Message& more) const;
};

/// "name[3, 1] = 7", for the element of `x` at which a check fails.
Message element_of(std::string_view name, Value x);

/// Stops the program unless `condition` holds everywhere. Gives a token.
Value check(Value condition, const Message& message);

enum class Negative : uint8_t { Wraps, Refused };

/// An integer index as i64 positions that are safe on an axis of `extent`.
Value checked_position(Value index, const Size& extent, Negative negative);
/// The same for i64 positions that Serried itself has made to lie on that axis, once the checks
/// `after` have passed.
Value trusted_position(Value positions, const Size& extent, const Values& after = {});
/// Has `after` wait for the check of a position, if it has one.
void await_check(Lowering& lowering, Value position, std::set<CheckId>& after);

}  // namespace serried
