#pragma once

#include "backends/gpu/expressions.h"

namespace serried::gpu {

/// Emits code for all reductions or scans of a stage, as one tuple with one associative operation.
/// A scan with a decay has two members, its total t and the product d of its decays, so that it is
/// associative too: (t1, d1) followed by (t2, d2) is (t1 * d2 + t2, d1 * d2).
class Totals {
 public:
  using Tuple = std::vector<std::string>;

  Totals(const Stage& stage, Source& source, Expressions& values);

  static int members_in(const Stage& stage);

  /// Declares a variable for each member, initialised to the identity of its operation.
  Tuple start(std::string_view name);
  /// The terms of the current iteration.
  Tuple terms();
  /// Entry `at` of the buffer `partials`, which holds `slots` entries for each member.
  Tuple partial(std::string_view at) const;
  void declare_shared();
  Tuple shared(std::string_view at) const;

  void assign(const Tuple& to, const Tuple& from);
  /// Emits `to = combine(to, from)`. The order matters: `from` must cover the later iterations.
  void absorb(const Tuple& to, const Tuple& from);
  /// Like `absorb`, but float32 sums are compensated, and carry their rounding error in `lost`.
  void absorb_compensated(const Tuple& to, const Tuple& lost, const Tuple& from);
  /// Binds the stage's Reduce and Scan expressions to values: `before` for an exclusive scan, and
  /// `after` for all others.
  void define(const Tuple& before, const Tuple& after);

 private:
  struct Member {
    Expr aggregate;
    ScalarOp op;
    Expr term;
    bool decays;  // whether the next member holds this one's decay
  };

  static std::vector<Member> members_of(const Stage& stage);
  Tuple each(const std::function<std::string(int, std::string_view type)>& text) const;
  void absorb(int member, const Tuple& to, const Tuple& from);

  Source& source_;
  Expressions& values_;
  std::vector<Member> members_;
};

}  // namespace serried::gpu
