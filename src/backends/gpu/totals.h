#pragma once

#include "backends/gpu/expressions.h"

namespace serried::gpu {

/// The reductions or scans of a stage, as one tuple with one associative operation. A scan that
/// decays has two members: its total, and the product of its decays.
class Totals {
 public:
  using Tuple = std::vector<std::string>;

  Totals(const Stage& stage, Source& source, Expressions& values);

  static int members_in(const Stage& stage);

  /// New variables, which hold the identity.
  Tuple start(std::string_view name);
  /// The terms of the iteration at hand.
  Tuple terms();
  /// An entry of the buffer `partials`, which has `slots` of them.
  Tuple partial(std::string_view at) const;
  void declare_shared();
  Tuple shared(std::string_view at) const;

  void assign(const Tuple& to, const Tuple& from);
  /// `to` becomes the total of itself and then `from`.
  void absorb(const Tuple& to, const Tuple& from);
  /// The same for a long reduction: float32 sums keep in `lost` what rounding took from them.
  void absorb_carefully(const Tuple& to, const Tuple& lost, const Tuple& from);
  /// Gives the aggregates their values, from the totals before and after an iteration.
  void define(const Tuple& before, const Tuple& after);

 private:
  struct Member {
    Expr aggregate;
    ScalarOp op;
    Expr term;
    bool decays;  // by the next member
  };

  static std::vector<Member> members_of(const Stage& stage);
  Tuple each(const std::function<std::string(int, std::string_view type)>& text) const;
  void absorb(int member, const Tuple& to, const Tuple& from);

  Source& source_;
  Expressions& values_;
  std::vector<Member> members_;
};

}  // namespace serried::gpu
