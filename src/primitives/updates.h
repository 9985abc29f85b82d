#pragma once

#include "primitives/placement.h"

namespace serried {

// Primitives for a tensor of which a part changes. Operators add `kUpdate` and `kWriteBack`, and
// `place_updates` turns both into `kCopy` and `kOverwrite`, which alone are lowered. A `kCopy` also
// puts a transposed tensor in order.

extern const Primitive kUpdate;
extern const Primitive kWriteBack;
extern const Primitive kCopy;
extern const Primitive kOverwrite;

/// The elements that an update writes, and where.
struct Patch {
  Value source;
  Placement placement;
  /// The axes of the source along which a place may repeat. They are written in order.
  Axes ordered;
  bool adds = false;  // to the old element, rather than replacing it

  /// A patch whose places come from indices, and so may repeat.
  static Patch indexed(Value source, const Placement& placement, bool adds = false);
  /// That of a `kUpdate` or `kOverwrite` node.
  static Patch of(Value update);
};

/// A new tensor that equals `base` with the patch applied.
Value patched(Value base, const Patch& patch);

/// The same for a patch that replaces elements, but as a formula for every element of the result.
Value patched_densely(Value base, const Patch& patch);

/// The same for a vector whose elements are replaced through indices, by an algorithm whose work
/// threads can share.
Value patched_on_all_threads(Value base, const Patch& patch);

/// Has `input` hold `value` once the program has ended. If the program fails, it is unchanged.
void write_back(Value input, Value value);

/// `x` in memory of its own.
Value copied(Value x);

/// Like `patched`, but in the memory of `base`, which no later node may have as an operand.
Value overwritten(Value base, const Patch& patch);

}  // namespace serried
