#include "backends/llvm/sparse_product.h"

#include "backends/llvm/arithmetic.h"
#include "backends/llvm/product_emitter.h"
#include "backends/llvm/shuffles.h"

namespace serried::cpu {
namespace {

// A panel holds the row factor of a few rows, with the rows in the lanes. Each nonzero of a column
// then takes one multiply-add in all lanes. Rows that are not adjacent in memory are transposed on
// the way in or out.
class SparseNest : ProductEmitter {
 public:
  SparseNest(Builder& builder, Routine& routine, const ProductSchedule& plan,
             const Machine& machine)
      : ProductEmitter(builder, routine, plan, machine),
        lanes_in_vector_(plan.tile.lanes),
        rows_(plan.tile.rows),
        sums_(llvm::FixedVectorType::get(element_, rows_)),
        panel_(stack_matrix(static_cast<int64_t>(plan.form.terms) + lanes_in_vector_, rows_)) {
    for (const Level& level : plan.batch) {
      const bool is_column = (plan.column_factor->variables & bit_of(level.variable)) != 0;
      (is_column ? outer_columns_ : batch_).push_back(level);
    }
  }

  void emit() {
    each_iteration(batch_, [&] {
      each_part(range_of(plan_.rows), rows_, [&](Range rows) {
        fill_panel(rows);
        each_iteration(outer_columns_, [&] {
          plan_.form.stores_vectors ? store_transposed(rows) : store_in_lanes(rows);
        });
      });
    });
  }

 private:
  void in_rows(Range rows, Body body) {
    in_lanes(plan_.rows, rows.begin, rows_, limit_of(plan_.rows, rows_), body);
  }

  /// The number of the term at which the last level of terms starts.
  Value* first_term() {
    Value* number = integer(0);
    for (size_t i = 0; i + 1 < plan_.terms.size(); ++i) {
      number = b_.CreateNSWAdd(number, values_.value(exprs_.variable(plan_.terms[i].variable)));
      number = b_.CreateNSWMul(number, integer(*known_extent(plan_.terms[i + 1])));
    }
    return number;
  }

  void fill_panel(Range rows) {
    const Level& last = plan_.terms.back();
    const bool transposes = plan_.form.source == PanelSource::Transposed;
    each_iteration(std::span(plan_.terms).first(plan_.terms.size() - 1), [&] {
      Value* first = first_term();
      each_part(range_of(last), transposes ? lanes_in_vector_ : 1, [&](Range terms) {
        Value* number = b_.CreateNSWAdd(first, terms.begin);
        for (int row = 0; transposes && row < rows_; row += lanes_in_vector_) {
          transpose_square(plan_.row_factor, terms.begin, plan_.rows, plus(rows.begin, row), rows_,
                           lanes_in_vector_, panel_, number, integer(row));
        }
        if (transposes) return;
        at(last, terms.begin, [&] {
          in_rows(rows, [&] {
            store(values_.value(plan_.row_factor, lanes_.tiled),
                  address(panel_, number, integer(0)));
          });
        });
      });
    });
  }

  /// The sums of the current column.
  Value* column_sums() {
    const std::vector<Expr>& lists = stage_.product->nonzeros;
    const auto entry = [&](Expr list, Value* place) {
      return load(memory_type(b_, list->dtype), values_.address(list->id, list->dtype, place));
    };
    const auto widened = [&](Value* x) { return b_.CreateZExt(x, b_.getInt64Ty()); };
    Value* sum = local(b_, sums_);
    b_.CreateStore(llvm::Constant::getNullValue(sums_), sum);
    Value* first = widened(values_.value(lists[0]));
    count(b_, first, widened(values_.value(lists[1])), 1, [&](Value* place) {
      Value* factor = load(sums_, address(panel_, widened(entry(lists[2], place)), integer(0)));
      Value* weight = b_.CreateVectorSplat(rows_, entry(lists[3], place));
      b_.CreateStore(emit_multiply_add(b_, machine_, factor, weight, b_.CreateLoad(sums_, sum)),
                     sum);
    });
    return b_.CreateLoad(sums_, sum);
  }

  void store_in_lanes(Range rows) {
    each_iteration({&plan_.columns, 1}, [&] {
      Value* sums = column_sums();
      in_rows(rows, [&] { write(sums); });
    });
  }

  void store_transposed(Range rows) {
    const Matrix by_column = stack_matrix(lanes_in_vector_, rows_);
    const Matrix by_row = stack_matrix(rows_, lanes_in_vector_);
    llvm::Type* vector = llvm::FixedVectorType::get(element_, lanes_in_vector_);
    each_part(range_of(plan_.columns), lanes_in_vector_, [&](Range columns) {
      count(b_, columns.begin, columns.end, 1, [&](Value* column) {
        at(plan_.columns, column, [&] {
          store(column_sums(), address(by_column, b_.CreateSub(column, columns.begin), integer(0)));
        });
      });
      count(b_, integer(0), integer(rows_), lanes_in_vector_, [&](Value* row) {
        Vectors square;
        for (int i = 0; i < lanes_in_vector_; ++i)
          square.push_back(b_.CreateFreeze(load(vector, address(by_column, integer(i), row))));
        transpose(b_, square);
        for (int i = 0; i < lanes_in_vector_; ++i)
          store(square[i], address(by_row, plus(row, i), integer(0)));
      });
      write(by_row, rows, columns, lanes_in_vector_);
    });
  }

  int lanes_in_vector_;
  int rows_;  // of a panel
  llvm::Type* sums_;
  Matrix panel_;
  std::vector<Level> batch_;
  std::vector<Level> outer_columns_;  // the table's other levels, which use the same panel
};

}  // namespace

void emit_sparse_product(Builder& builder, Routine& routine, const ProductSchedule& schedule,
                         const Machine& machine) {
  SparseNest(builder, routine, schedule, machine).emit();
}

}  // namespace serried::cpu
