#pragma once

#include "graph/primitive.h"

namespace serried {

extern const Primitive kConcat;
extern const Primitive kEmbed;

Value concat(const Values& pieces, int axis);

/// Returns `base` with `x` written over it along `axis`, at start, start + step and so on. Entries
/// of `x` that fall outside `base` are dropped, so `start` may be negative.
Value embed(Value base, Value x, int axis, const Size& start, const Size& step = 1);

/// Like `embed`, but requires that no entry is dropped.
Value embed_inside(Value base, Value x, int axis, const Size& start, const Size& step);
inline bool lies_inside(Value embed) { return embed->attributes.contains(attr::kInside.name); }

}  // namespace serried
