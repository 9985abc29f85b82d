#include "runtime/algorithms/nonzeros.h"

#include <algorithm>
#include <numeric>

namespace serried {
namespace {

template <class Real>
struct Entry {
  int32_t term;
  int32_t column;
  Real value;
};

template <class Real>
void collect(const SteppedMatrix& matrix, size_t axis, const Real* data, int64_t term,
             int64_t column, std::vector<Entry<Real>>& found) {
  const int64_t extent = matrix.entries.shape[axis];
  const int64_t stride = matrix.entries.strides[axis];
  const bool is_last = axis + 1 == matrix.entries.shape.size();
  if (is_last && stride == 1 && std::count(data, data + extent, Real{0}) == extent) return;
  for (int64_t i = 0; i < extent; ++i) {
    const Real* own = data + i * stride;
    if (is_last && *own == 0) continue;
    const int64_t own_term = term + i * matrix.term_steps[axis];
    const int64_t own_column = column + i * matrix.column_steps[axis];
    if (is_last) {
      found.push_back({static_cast<int32_t>(own_term), static_cast<int32_t>(own_column), *own});
    } else {
      collect(matrix, axis + 1, own, own_term, own_column, found);
    }
  }
}

}  // namespace

template <class Real>
void list_nonzeros(const SteppedMatrix& matrix, std::span<int32_t> starts, int32_t* terms,
                   Real* values) {
  std::vector<Entry<Real>> found;
  collect(matrix, 0, reinterpret_cast<const Real*>(matrix.entries.data), 0, 0, found);
  std::ranges::fill(starts, 0);
  for (const auto& entry : found) ++starts[entry.column];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (auto entry = found.rbegin(); entry != found.rend(); ++entry) {
    const int32_t place = --starts[entry->column];
    terms[place] = entry->term;
    values[place] = entry->value;
  }
}

template void list_nonzeros(const SteppedMatrix&, std::span<int32_t>, int32_t*, float*);
template void list_nonzeros(const SteppedMatrix&, std::span<int32_t>, int32_t*, double*);

}  // namespace serried
