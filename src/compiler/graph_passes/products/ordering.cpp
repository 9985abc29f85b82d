#include "compiler/graph_passes/products/ordering.h"

#include "cost/effort.h"
#include "cost/products.h"

namespace serried::algebra {
namespace {

bool has_all(LabelSet set, LabelSet some) { return (set & some) == some; }

// Dynamic programming over the subsets of the factors, as in opt_einsum's optimal search. The
// labels that a subset's product keeps follow from the subset alone, whatever order made it.
class Orderer {
 public:
  Orderer(const Term& term, Sums sums, std::span<const int64_t> hints)
      : term_(term),
        sums_(sums),
        extents_(map_each(term.extents, [&](const Size& size) { return estimate(size, hints); })),
        edges_(set_of(term.edges)),
        targets_(term.targets()),
        result_(set_of(term.result_labels())),
        of_factor_(map_each(term.factors, [](const Factor& one) { return set_of(one.labels()); })) {
    if (!term.links.empty()) {
      links_ = 1U << of_factor_.size();
      of_factor_.push_back(edges_ | targets_);
    }
    for (const Link& link : term.links) partial_ |= link.is_partial() ? bit_of(link.target) : 0;
    all_ = (1U << of_factor_.size()) - 1;
  }

  std::optional<Part> best() {
    const LabelSet used = labels_in(all_);
    // A label that is summed though no factor has it would need one more factor, its extent.
    if (!has_all(used | result_, term_.labels) || std::popcount(used) > effort::kMostLoops ||
        ((result_ & targets_) != 0 && (result_ & edges_) != 0))
      return std::nullopt;
    // Only a gather or a sum by a link leaves out the edges that lack its target.
    if (!has_all(labels_in(all_ & ~links_) | result_, partial_)) return std::nullopt;
    choices_.resize(all_ + 1);
    for (Subset subset = 1; subset <= all_; ++subset) choose(subset);
    return std::isfinite(choices_[all_].part.cost) ? std::optional(tree_of(all_)) : std::nullopt;
  }

 private:
  using Subset = uint32_t;

  struct Choice {
    Part part{.cost = HUGE_VAL};  // without its operands
    Subset first = 0;
  };

  double size_of(LabelSet labels) const {
    double size = 1;
    for (; labels != 0; labels &= labels - 1) size *= extents_[std::countr_zero(labels)];
    return size;
  }

  LabelSet labels_in(Subset subset) const {
    LabelSet labels = 0;
    for (; subset != 0; subset &= subset - 1) labels |= of_factor_[std::countr_zero(subset)];
    return labels;
  }

  bool is_on_edges(LabelSet labels) const { return links_ != 0 && has_all(labels, edges_); }

  /// The labels of a tensor once it is gathered for each edge.
  LabelSet gathered(LabelSet labels) const {
    return (labels & targets_) != 0 ? (labels & ~targets_) | edges_ : labels;
  }

  // The rows of several targets are numbered together, which needs every edge to have all of them.
  bool can_sum_into(LabelSet segments) const {
    return std::has_single_bit(segments) || (segments & partial_) == 0;
  }

  // A table with a row for each pair of nodes would grow faster than the edges do.
  bool is_table_of_pairs(LabelSet targets) const {
    if (std::popcount(targets) < 2) return false;
    const auto may_grow = [&](Label label) { return !term_.extents[label].as_constant(); };
    return size_of(targets) > size_of(edges_) ||
           std::ranges::count_if(members_of(targets), may_grow) > 1;
  }

  /// A part with the labels that the product of this subset keeps.
  Part outline_of(Subset subset) const {
    const LabelSet own = labels_in(subset);
    const bool may_sum = sums_ == Sums::Early || subset == all_ ||
                         std::popcount(subset & ~links_) == count_of(term_.factors);
    const LabelSet needed = may_sum ? labels_in(all_ & ~subset) | result_ : own;
    Part part{own & needed};
    const LabelSet open = part.labels & targets_;
    if ((subset & links_) == 0) {
      if (is_on_edges(own)) part.labels &= ~targets_;
    } else if (open != 0 && (needed & edges_) == 0 && can_sum_into(open) &&
               (subset == all_ || size_of(open) < size_of(edges_))) {
      part.segments = open;
    } else {
      part.labels = gathered(part.labels);
    }
    return part;
  }

  void choose(Subset subset) {
    const Part outline = outline_of(subset);
    if (subset == all_ && outline.labels != (result_ & labels_in(all_))) return;
    // A gather from a table that has some of the edges' labels would be a batch of gathers.
    if ((outline.labels & targets_) != 0 && (outline.labels & edges_) != 0) return;
    if (subset != all_ && is_table_of_pairs(outline.labels & targets_)) return;
    Choice& best = choices_[subset];
    if (std::has_single_bit(subset)) {
      const LabelSet own = subset == links_ ? edges_ : labels_in(subset);
      best.part = outline;
      best.part.is_on_edges = is_on_edges(own);
      if (subset != links_) best.part.factor = std::countr_zero(subset);
      if (own != outline.labels) best.part.cost = cost_of_sum(own, outline);
      return;
    }
    for (Subset first = (subset - 1) & subset; first != 0; first = (first - 1) & subset) {
      const Part& a = choices_[first].part;
      const Part& b = choices_[subset & ~first].part;
      Part part = outline;
      part.is_on_edges = is_on_edges(a.labels | b.labels);
      if ((subset & links_) != 0 && !part.is_on_edges) part.segments = 0;
      part.cost = a.cost + b.cost;
      if (part.cost >= best.part.cost || !is_reachable(a, b, part)) continue;
      // Multiplying by the links takes no arithmetic. They are taken as the first operand only.
      if ((subset & ~first) == links_ && b.labels == edges_) continue;
      first == links_&& a.labels == edges_ ? price_sum(b, part) : price_product(a, b, part);
      if (part.cost < best.part.cost) best = {part, first};
    }
  }

  // Once the edges are summed, no later step can bring them back.
  bool is_reachable(const Part& a, const Part& b, const Part& part) const {
    const LabelSet domain = a.labels | b.labels;
    return has_all(part.is_on_edges ? gathered(domain) | part.segments : domain, part.labels);
  }

  double cost_of_sum(LabelSet domain, const Part& part) const {
    return size_of(domain) * step_cost::kPlain + cost_of_result(part);
  }

  double cost_of_result(const Part& part) const {
    return size_of(part.labels) * step_cost::kStore +
           (part.segments != 0 ? size_of(edges_) * step_cost::kGroupEdge : 0);
  }

  double cost_of_gather(const Part& operand, const Part& part) const {
    return part.is_on_edges && (operand.labels & targets_) != 0
               ? size_of(gathered(operand.labels)) * step_cost::kGather
               : 0;
  }

  // A gather alone is inlined into the next step, which could as well gather for itself.
  void price_sum(const Part& operand, Part& part) const {
    const LabelSet domain = gathered(operand.labels) | edges_;
    part.cost += cost_of_gather(operand, part);
    if (part.labels != domain) part.cost += cost_of_sum(domain, part);
  }

  void price_product(const Part& a, const Part& b, Part& part) const {
    const LabelSet of_a = part.is_on_edges ? gathered(a.labels) : a.labels;
    const LabelSet of_b = part.is_on_edges ? gathered(b.labels) : b.labels;
    const double terms = size_of(of_a | of_b);
    const double before = part.cost + cost_of_result(part) + cost_of_gather(a, part);
    const bool sums = ((of_a | of_b) & ~part.labels) != 0;
    part.cost = before + cost_of_gather(b, part) +
                terms * (sums ? cost_of_multiply_add(size_of(of_a & ~of_b & part.labels),
                                                     size_of(of_b & ~of_a & part.labels))
                              : step_cost::kPlain);

    const LabelSet group = b.labels & targets_;
    const LabelSet columns = b.labels & ~group & ~of_a;
    const LabelSet summed = b.labels & of_a & ~part.labels;
    if (!part.is_on_edges || !std::has_single_bit(group) || (b.labels & edges_) != 0 ||
        !has_all(of_a, edges_) || columns == 0 || summed == 0)
      return;
    const double each = size_of(edges_) / size_of(group) * size_of(of_a & ~of_b);
    const double grouped = before + size_of(b.labels) * step_cost::kGather +
                           terms * cost_of_multiply_add(each, size_of(columns)) +
                           size_of(edges_) * step_cost::kGroupEdge +
                           size_of((of_a | of_b) & ~summed) * step_cost::kReorder;
    if (grouped >= part.cost) return;
    part.cost = grouped;
    part.group = std::countr_zero(group);
  }

  Part tree_of(Subset subset) const {
    const auto& [part, first] = choices_[subset];
    Part tree = part;
    if (first != 0) tree.operands = {tree_of(first), tree_of(subset & ~first)};
    return tree;
  }

  const Term& term_;
  Sums sums_;
  std::vector<double> extents_;
  LabelSet edges_;
  LabelSet targets_;
  LabelSet partial_ = 0;  // the targets that some edges may lack
  LabelSet result_;
  std::vector<LabelSet> of_factor_;
  Subset links_ = 0;
  Subset all_ = 0;
  std::vector<Choice> choices_;  // by subset
};

}  // namespace

std::optional<Part> best_order(const Term& term, Sums sums, std::span<const int64_t> hints) {
  return Orderer(term, sums, hints).best();
}

}  // namespace serried::algebra
