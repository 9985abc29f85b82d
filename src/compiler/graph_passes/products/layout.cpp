#include "compiler/graph_passes/products/layout.h"

#include "cost/products.h"
#include "primitives/views.h"

namespace serried::algebra {
namespace {

class Planner {
 public:
  Planner(const Term& term, const Part& part, std::vector<Labels> operands,
          std::span<const int64_t> hints)
      : term_(term), part_(part), hints_(hints), operands_(std::move(operands)) {
    const LabelSet edges = set_of(term.edges);
    for (const Labels& labels : operands_) {
      LabelSet set = set_of(labels);
      const bool is_matrix = part.group && sets_.size() == 1;
      if (part.is_on_edges && (set & term.targets()) != 0)
        set = (set & ~term.targets()) | (is_matrix ? 0 : edges);
      sets_.push_back(set);
      dense_ |= part.is_on_edges ? set & ~edges : set;
    }
  }

  Domain plan(const Labels& order) const {
    Domain domain{.segments = longest_first(members_of(part_.segments))};
    if (part_.is_on_edges) {
      const Labels kept = within(term_.edges, part_.labels);
      const bool is_alike = kept.empty() || kept == term_.edges;
      domain.axes = is_alike ? std::vector<Labels>{term_.edges} : singletons(term_.edges);
      domain.edge_axes = count_of(domain.axes);
    }
    const bool is_tiled = sets_.size() == 2 && free_in(0) != 0 && free_in(1) != 0;
    for (const Label label : is_tiled ? order_of_product(order) : order_in_memory()) {
      if (is_tiled && count_of(domain.axes) > domain.edge_axes && can_merge(domain.axes, label)) {
        domain.axes.back().push_back(label);
      } else {
        domain.axes.push_back({label});
      }
    }
    for (int axis = 0; axis < count_of(domain.axes); ++axis) {
      if ((part_.labels & set_of(domain.axes[axis])) == 0) domain.summed.push_back(axis);
    }
    return domain;
  }

 private:
  double size_of(LabelSet set) const { return estimate(term_.shape_of(members_of(set)), hints_); }
  LabelSet free_in(int side) const { return sets_[side] & ~sets_[1 - side] & part_.labels; }

  Labels longest_first(Labels labels) const {
    std::ranges::stable_sort(labels, std::greater(),
                             [&](Label label) { return size_of(bit_of(label)); });
    return labels;
  }

  /// The labels of the larger operand in its own order, and then the others.
  Labels order_in_memory() const {
    const int larger = size_of(sets_.back()) > size_of(sets_[0]) ? 1 : 0;
    return within(concatenated(operands_[larger],
                               within(operands_[operands_.size() - 1 - larger], ~sets_[larger])),
                  dense_);
  }

  // The result's last axis gets the vector lanes, so it should be one along which an operand is
  // contiguous. Targets come first, as rows that are gathered whole.
  Labels order_of_product(const Labels& order) const {
    Labels kept = within(order, dense_ & part_.labels);
    if (order.empty()) {
      const auto merit = [&](int side) {
        const bool is_contiguous = (free_in(side) & dense_ & bit_of(operands_[side].back())) != 0;
        return std::pair(is_contiguous, size_of(free_in(side) & dense_ & ~term_.targets()));
      };
      const int last = merit(0) > merit(1) ? 0 : 1;
      const LabelSet rest = dense_ & part_.labels & ~term_.targets();
      kept = longest_first(members_of(dense_ & part_.labels & term_.targets()));
      kept = concatenated(kept, within(operands_[1 - last], rest));
      kept = concatenated(kept, within(operands_[last], rest & free_in(last)));
    }
    // The terms go before the last run of columns.
    auto columns = kept.end();
    while (columns != kept.begin() && role_of(columns[-1]) == role_of(kept.back())) --columns;
    const Labels summed = within(order_in_memory(), ~part_.labels);
    kept.insert(columns, summed.begin(), summed.end());
    return kept;
  }

  std::array<bool, 3> role_of(Label label) const {
    const auto has = [&](LabelSet set) { return (set & bit_of(label)) != 0; };
    return {has(sets_[0]), has(sets_[1]), has(part_.labels)};
  }

  // An operand in which the two labels are not adjacent is copied, which only a small one is worth.
  // A leading target stays apart, so that the product can run in the loop over its rows.
  bool can_merge(const std::vector<Labels>& axes, Label label) const {
    const Label before = axes.back().back();
    if (role_of(before) != role_of(label) ||
        (axes.size() == 1 && (term_.targets() & bit_of(before)) != 0))
      return false;
    return std::ranges::all_of(operands_, [&](const Labels& own) {
      return !contains(own, label) || place_of(label, own) == place_of(before, own) + 1 ||
             pays_to_rearrange(size_of(set_of(own)), size_of(sets_[0] | sets_[1]));
    });
  }

  const Term& term_;
  const Part& part_;
  std::span<const int64_t> hints_;
  std::vector<Labels> operands_;
  std::vector<LabelSet> sets_;  // the labels of each operand, once it is gathered
  LabelSet dense_ = 0;          // those of the domain, other than its edges
};

}  // namespace

Labels Domain::kept_labels() const {
  return joined(picked(axes, other_axes(summed, count_of(axes))));
}

Domain domain_of(const Term& term, const Part& part, const std::vector<Labels>& operands,
                 const Labels& order, std::span<const int64_t> hints) {
  return Planner(term, part, operands, hints).plan(order);
}

std::vector<Labels> singletons(const Labels& labels) {
  return map_each(labels, [](Label label) { return Labels{label}; });
}

Shape shape_of(const Term& term, const std::vector<Labels>& groups) {
  return map_each(groups, [&](const Labels& group) { return term.extent_of(group); });
}

}  // namespace serried::algebra
