#include "loops/interpreter.h"

#include <array>
#include <cmath>

#include "core/algorithm.h"
#include "core/error.h"

namespace serried {
namespace {

Scalar combine(ScalarOp op, Scalar a, Scalar b) {
  return evaluate(op, a.dtype(), std::array{a, b});
}

/// The running value of a reduction or a scan.
class Total {
 public:
  Total() = default;
  explicit Total(Expr aggregate)
      : op_(aggregate->op),
        is_long_sum_(aggregate->kind != ExprKind::Scan && op_ == ScalarOp::Add &&
                     is_float(aggregate->dtype)),
        value_(identity_of(op_, is_long_sum_ ? DType::F64 : aggregate->dtype)) {}

  void scale(Scalar factor) { value_ = combine(ScalarOp::Mul, value_, factor); }

  // Terms are added one after another, so a plain float sum would gather rounding error. This is
  // Neumaier's compensated summation: `lost_` accumulates what each addition rounds away.
  void add(Scalar term) {
    const Scalar before = std::exchange(value_, combine(op_, value_, term.cast(value_.dtype())));
    if (!is_long_sum_ || !std::isfinite(value_.real())) return;
    const auto [small, large] =
        std::ranges::minmax({before.real(), term.real()}, {}, [](double x) { return std::abs(x); });
    lost_ += (large - value_.real()) + small;
  }

  Scalar as(DType dtype) const {
    return (lost_ != 0 ? Scalar::of_real(value_.real() + lost_) : value_).cast(dtype);
  }

 private:
  ScalarOp op_ = ScalarOp::Add;
  bool is_long_sum_ = false;
  Scalar value_;
  double lost_ = 0;
};

// Runs the parallel levels as the outer loops, and the reduced or ordered levels inside them. An
// ordered stage checks and stores in every inner iteration. Any other stage does so after the inner
// loops, when its reductions are complete, except for the stores marked `for_each_term`.
class Interpreter {
 public:
  Interpreter(const Program& program, const Stage& stage, const Environment& environment)
      : program_(program), stage_(stage), environment_(environment) {
    for (const Level& level : stage.levels) {
      (level.role == Role::Parallel ? parallel_ : sequential_).push_back(&level);
    }
    for (const Expr expr : stage.expressions()) {
      if (expr->kind == ExprKind::Reduce || expr->kind == ExprKind::Scan) totals_[expr];
    }
  }

  std::optional<FailedCheck> run() {
    iterate(parallel_, [&] {
      for (auto& [aggregate, total] : totals_) total = Total(aggregate);
      const bool ordered = stage_.has(Role::Ordered);
      iterate(sequential_, [&] {
        ordered ? write() : store(true);
        for (auto& [aggregate, total] : totals_) total = advanced(aggregate);
      });
      if (!ordered) write();
    });
    return failed_;
  }

 private:
  void iterate(std::span<const Level* const> levels, const std::function<void()>& body) {
    if (levels.empty()) return body();
    const Level& level = *levels.front();
    const int64_t begin = value_of(level.begin).integer();
    const int64_t end = value_of(level.end).integer();
    for (int64_t step = 0; step < end - begin && !failed_; ++step) {
      variables_[level.variable] = level.descending ? end - 1 - step : begin + step;
      ++iteration_;
      iterate(levels.subspan(1), body);
    }
  }

  void write() {
    for (const Check& check : stage_.checks) {
      if (failed_ || value_of(check.condition).integer() != 0) continue;
      failed_ = {check.id, map_each(check.reported, [&](Expr expr) { return value_of(expr); })};
    }
    store(false);
  }

  void store(bool for_each_term) {
    for (const Store& store : stage_.stores) {
      if (store.for_each_term != for_each_term) continue;
      std::byte* address = address_of(store.buffer, store.index);
      Scalar value = value_of(store.value);
      if (store.combine)
        value = combine(*store.combine, Scalar::load(value.dtype(), address), value);
      value.store(address);
    }
  }

  // The accumulator with the current iteration's term included. The stored one is not changed.
  Total advanced(Expr aggregate) {
    Total total = totals_.at(aggregate);
    if (aggregate->operands.size() > 1) total.scale(value_of(aggregate->operands[1]));
    total.add(value_of(aggregate->operands[0]));
    return total;
  }

  std::byte* address_of(BufferId id, std::span<const Expr> index) {
    const Buffer& buffer = program_.buffers[id];
    const View& view = environment_.views[id];
    const Block& block = environment_.block;
    int64_t offset = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      const int64_t at = value_of(index[axis]).integer();
      invariant(at >= 0 && at < view.shape[axis], "an access is out of bounds");
      if (axis == 0 && buffer.storage == Storage::RowScratch) {
        invariant(at >= block.begin && at < block.end, "a row is outside the block");
      }
      if (axis == 0 && buffer.storage == Storage::ElementScratch) {
        invariant(at >= block.first_position && at < block.end_position,
                  "an element is outside the block");
      }
      offset += at * view.strides[axis];
    }
    return environment_.addresses[id] + offset * bytes_of(buffer.held_dtype(environment_.symbols));
  }

  Scalar value_of(Expr expr) {
    const Block& block = environment_.block;
    switch (expr->kind) {
      case ExprKind::Constant: return expr->value;
      case ExprKind::Symbol: return Scalar::of_integer(environment_.symbols[expr->id]);
      case ExprKind::Variable: return Scalar::of_integer(variables_[expr->id]);
      case ExprKind::Block:
        return Scalar::of_integer(std::array{block.begin, block.end, block.number}[expr->id]);
      case ExprKind::Reduce: return totals_.at(expr).as(expr->dtype);
      case ExprKind::Place: return placed(expr);
      case ExprKind::Scan:
        return (expr->id != 0 ? totals_.at(expr) : advanced(expr)).as(expr->dtype);
      default: break;
    }
    // Expressions form a DAG, so values are cached until a loop variable changes. Without the
    // cache, shared operands could take exponential time.
    Remembered& remembered = remembered_[expr];
    if (remembered.iteration != iteration_) {
      remembered.value = computed(expr);
      // Read the counter only now, because an inner reduction advances it.
      remembered.iteration = iteration_;
    }
    return remembered.value;
  }

  Scalar placed(Expr place) {
    const Level& level = *sequential_[0];
    std::vector<std::pair<Scalar, int64_t>> terms;
    iterate(sequential_,
            [&] { terms.emplace_back(value_of(place->operands[0]), variables_[level.variable]); });
    const auto is_less = [](Scalar a, Scalar b) {
      const bool is_nan = is_float(a.dtype()) && !std::isnan(a.real()) && std::isnan(b.real());
      return is_nan || combine(ScalarOp::Lt, a, b).integer() != 0;
    };
    std::ranges::stable_sort(terms, [&](const auto& a, const auto& b) {
      return place->op == ScalarOp::Min ? is_less(a.first, b.first) : is_less(b.first, a.first);
    });
    return Scalar::of_integer(terms.at(value_of(place->operands[1]).integer()).second);
  }

  Scalar reduced(Expr inner) {
    Total total(inner);
    const int64_t end = value_of(inner->operands[2]).integer();
    for (int64_t at = value_of(inner->operands[1]).integer(); at < end; ++at) {
      variables_[inner->id] = at;
      ++iteration_;
      total.add(value_of(inner->operands[0]));
    }
    return total.as(inner->dtype);
  }

  Scalar computed(Expr expr) {
    const std::span operands = expr->operands;
    if (expr->kind == ExprKind::InnerReduce) return reduced(expr);
    if (expr->kind == ExprKind::Load) {
      if (value_of(expr->guard()).integer() == 0) return Scalar::of_integer(0, expr->dtype);
      const DType held = program_.buffers[expr->id].held_dtype(environment_.symbols);
      const Scalar loaded =
          Scalar::load(held, address_of(expr->id, operands.first(operands.size() - 1)));
      return held == expr->dtype ? loaded : loaded.cast(expr->dtype);
    }
    std::array<Scalar, 3> values;
    for (size_t i = 0; i < operands.size(); ++i) values[i] = value_of(operands[i]);
    return evaluate(expr->op, expr->dtype, std::span(values).first(operands.size()));
  }

  struct Remembered {
    int64_t iteration = -1;
    Scalar value;
  };

  const Program& program_;
  const Stage& stage_;
  const Environment& environment_;
  std::vector<const Level*> parallel_;
  std::vector<const Level*> sequential_;
  std::array<int64_t, kMostVariables> variables_{};
  int64_t iteration_ = 0;
  std::unordered_map<Expr, Remembered> remembered_;
  std::unordered_map<Expr, Total> totals_;
  std::optional<FailedCheck> failed_;
};

}  // namespace

std::optional<FailedCheck> interpret(const Program& program, const Stage& stage,
                                     const Environment& environment) {
  return Interpreter(program, stage, environment).run();
}

int64_t evaluate_size(Expr expr, std::span<const int64_t> symbols) {
  if (expr->kind == ExprKind::Constant) return expr->value.integer();
  if (expr->kind == ExprKind::Symbol) return symbols[expr->id];
  invariant(expr->kind == ExprKind::Operation && expr->operands.size() == 2, "not a size");
  return combine(expr->op, Scalar::of_integer(evaluate_size(expr->operands[0], symbols)),
                 Scalar::of_integer(evaluate_size(expr->operands[1], symbols)))
      .integer();
}

}  // namespace serried
