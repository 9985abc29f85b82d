#include "serried/dim.h"

#include "api/tensor/location.h"
#include "api/tracing/trace.h"
#include "graph/ranges.h"

namespace serried {
namespace {

Trace* trace_of(const Dim& a, const Dim& b) {
  const SymbolicDim* symbolic = a.is_symbolic() ? a.symbolic() : b.symbolic();
  return symbolic != nullptr ? symbolic->trace.get() : nullptr;
}

template <class Combine>
Dim combined(const Dim& a, const Dim& b, Combine combine) {
  Trace* const trace = trace_of(a, b);
  if (trace == nullptr) return *combine(Size(a.value()), Size(b.value())).as_constant();
  return trace->dim_of(combine(trace->size_of(a), trace->size_of(b)));
}

/// The value that a size has in the call being traced. The caller must add a guard for whatever it
/// concludes from the value, so that a call for which the conclusion is false is traced again.
int64_t value_now(Trace& trace, const Size& size) {
  const bool is_open = &trace == Trace::current();
  if (!trace.is_given(size)) trace.reject_unknown(size, "the function needs the value of a size");
  const auto now = is_open ? trace.graph.value_now(size) : std::nullopt;
  const Origin origin{"a use of a size", locate(kCallersLine)};
  if (!now) {
    std::set<SymbolId> used;
    size.collect_symbols(used);
    throw Error(origin.blame(fmt::format(
        "needs the value of {}, which is only a name here; put a number in its place",
        join(used, [&](SymbolId id) { return trace.spelled(Size::symbol(id)); }, " and "))));
  }
  trace.graph.origin = origin;
  return *now;
}

constexpr std::string_view kGuard = "the function was traced for other sizes: {} against {}";

}  // namespace

Dim Dim::ragged() {
  Dim dim;
  dim.is_ragged_ = true;
  return dim;
}

int64_t Dim::value() const {
  if (is_ragged_) throw Error("a ragged axis has no one size; `lengths` gives that of each row");
  if (!symbolic_) return value_;
  const int64_t now = value_now(*symbolic_->trace, symbolic_->size);
  symbolic_->trace->graph.require_equal(symbolic_->size, now, kGuard);
  return now;
}

Dim Dim::lower_bound() const {
  if (!symbolic_) return is_ragged_ ? 0 : *this;
  Trace& trace = *symbolic_->trace;
  return trace.dim_of(
      range_of(symbolic_->size, trace.graph.symbols, trace.given_set()).lower.value_or(0));
}

std::optional<Dim> Dim::upper_bound() const {
  if (!symbolic_) return is_ragged_ ? std::nullopt : std::optional(*this);
  Trace& trace = *symbolic_->trace;
  const auto upper = range_of(symbolic_->size, trace.graph.symbols, trace.given_set()).upper;
  return upper ? std::optional(trace.dim_of(*upper)) : std::nullopt;
}

Dim Dim::substitute(const std::map<std::string, int64_t>& sizes) const {
  if (!symbolic_) return *this;
  const std::vector<std::string> names = symbolic_->trace->names();
  for (const auto& [name, size] : sizes) {
    if (!contains(names, name)) throw Error(fmt::format("substitute: no size is named '{}'", name));
  }
  return symbolic_->trace->dim_of(symbolic_->size.substituted([&](SymbolId symbol) {
    const auto found = sizes.find(names[symbol]);
    return found != sizes.end() ? Size(found->second) : Size::symbol(symbol);
  }));
}

Dim operator+(const Dim& a, const Dim& b) { return combined(a, b, std::plus()); }

Dim operator-(const Dim& a, const Dim& b) { return combined(a, b, std::minus()); }

Dim operator*(const Dim& a, const Dim& b) { return combined(a, b, std::multiplies()); }

Dim operator/(const Dim& a, const Dim& b) {
  if (b.is_symbolic() && b.symbolic()->trace.get() == Trace::current()) {
    const Size& divisor = b.symbolic()->size;
    Trace::current()->graph.require_at_most(1, max(divisor, 0 - divisor),
                                            "a size is divided by zero: {} is more than {}");
  }
  return combined(a, b, [](const Size& x, const Size& y) { return floor_div(x, y); });
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.is_ragged() || b.is_ragged()) return a.is_ragged() == b.is_ragged();
  Trace* const trace = trace_of(a, b);
  if (trace == nullptr) return a.value() == b.value();
  // A finished trace can take no more guards, so the sizes are compared as formulas.
  if (trace != Trace::current()) return to_string(a) == to_string(b);
  const Size gap = trace->size_of(a) - trace->size_of(b);
  if (const auto known = gap.as_constant()) return *known == 0;
  const bool are_equal = value_now(*trace, gap) == 0;
  // Guard on the outcome rather than on the values. `gap != 0` is expressed as `1 <= |gap|`.
  are_equal ? trace->graph.require_equal(gap, 0, kGuard)
            : trace->graph.require_at_most(1, max(gap, 0 - gap), kGuard);
  return are_equal;
}

bool operator<=(const Dim& a, const Dim& b) {
  const Dim slack = b - a;
  if (!slack.is_symbolic()) return slack.value() >= 0;
  const auto& [trace, size] = *slack.symbolic();
  const bool holds = value_now(*trace, size) >= 0;
  holds ? trace->graph.require_at_most(0, size, kGuard)
        : trace->graph.require_at_most(size, -1, kGuard);
  return holds;
}

std::string to_string(const Dim& dim) {
  if (dim.is_ragged()) return "ragged";
  return dim.is_symbolic() ? dim.symbolic()->trace->spelled(dim.symbolic()->size)
                           : std::to_string(dim.value());
}

}  // namespace serried
