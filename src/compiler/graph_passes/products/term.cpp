#include "compiler/graph_passes/products/term.h"

#include "primitives/partition.h"

namespace serried::algebra {

LabelSet set_of(const Labels& labels) {
  LabelSet set = 0;
  for (const Label label : labels) set |= bit_of(label);
  return set;
}

Labels members_of(LabelSet set) {
  Labels labels;
  for (; set != 0; set &= set - 1) labels.push_back(std::countr_zero(set));
  return labels;
}

Labels within(Labels labels, LabelSet set) {
  std::erase_if(labels, [&](Label label) { return (set & bit_of(label)) == 0; });
  return labels;
}

Labels joined(const std::vector<Labels>& groups) {
  Labels labels;
  for (const Labels& group : groups) labels = concatenated(labels, group);
  return labels;
}

Labels Factor::labels() const { return joined(map_each(subscripts, &Subscript::labels)); }

bool Link::is_partial() const {
  return is_unchecked || (index.is(kPartition) && !Rows(index).covers());
}

Label Term::add_label(const Size& extent) {
  extents.push_back(extent);
  labels |= bit_of(count_of(extents) - 1);
  return count_of(extents) - 1;
}

Subscript Term::add_subscript(const Size& extent) {
  return extent == 1 ? Subscript{} : Subscript{{add_label(extent)}};
}

Shape Term::shape_of(const Labels& some) const {
  return map_each(some, [&](Label label) { return extents[label]; });
}

Size Term::extent_of(const Labels& some) const { return product(shape_of(some)); }

Labels Term::result_labels() const { return joined(map_each(result, &Subscript::labels)); }

Shape Term::result_shape() const {
  return map_each(result, [&](const Subscript& subscript) { return extent_of(subscript.labels); });
}

LabelSet Term::targets() const { return set_of(map_each(links, &Link::target)); }

bool Term::is_whole(const Subscript& subscript, const Size& extent) const {
  return subscript.start == 0 && extent_of(subscript.labels) == extent;
}

bool Term::split(Label label, const Size& outer) {
  if ((targets() & bit_of(label)) != 0) return false;
  const Size inner = floor_div(extents[label], outer);
  if (inner * outer != extents[label]) return false;
  const Labels parts{add_label(outer), add_label(inner)};
  labels &= ~bit_of(label);
  const auto replace_in = [&](Labels& some) {
    const auto found = std::ranges::find(some, label);
    if (found != some.end()) some.insert(some.erase(found), parts.begin(), parts.end());
  };
  replace_in(edges);
  for (Subscript& subscript : result) replace_in(subscript.labels);
  for (Factor& factor : factors) {
    for (Subscript& subscript : factor.subscripts) replace_in(subscript.labels);
  }
  return true;
}

bool Term::narrow(Label label, const Size& start, const Size& length) {
  if (((targets() | set_of(edges)) & bit_of(label)) != 0) return false;
  // Only the leading digit of a subscript selects one stretch of the axis.
  bool is_leading = true;
  const auto shift = [&](Subscript& subscript) {
    if (!contains(subscript.labels, label)) return;
    is_leading &= subscript.labels[0] == label;
    subscript.start = subscript.start + start * extent_of(from_nth(subscript.labels, 1));
  };
  std::ranges::for_each(result, shift);
  for (Factor& factor : factors) std::ranges::for_each(factor.subscripts, shift);
  extents[label] = length;
  return is_leading;
}

}  // namespace serried::algebra
