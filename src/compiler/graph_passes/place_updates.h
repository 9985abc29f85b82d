#pragma once

#include <memory>

#include "graph/graph.h"

namespace serried {

/// Gives each update the memory that it overwrites. That is its base's if nothing needs the base
/// afterwards, and otherwise a copy's. An input is overwritten only if it is written back: patch by
/// patch where updates lead from it to its new value, and else whole, at the end of the graph.
///
///   before:  y = update(x, v, ids);   z = update(y, w, ids);         write_back(x, y)
///   after:   y = overwrite(x, v, ids);   z = overwrite(copy(y), w, ids)
///
/// Must run last, as the order of its result's nodes matters. A formula may still be defined before
/// an overwrite and used after it, and `choose_stored` then stores it.
std::unique_ptr<Graph> place_updates(const Graph& graph);

}  // namespace serried
