#include "backends/llvm/sparse_product.h"

#include "backends/llvm/arithmetic.h"
#include "backends/llvm/product_emitter.h"
#include "backends/llvm/shuffles.h"

namespace serried::cpu {
namespace {

// The nonzeros are listed column by column, and a vector holds one term for several rows. So each
// nonzero takes one multiply-add in all lanes, and the rows are transposed on the way in and out.
class SparseNest : ProductEmitter {
 public:
  SparseNest(Builder& builder, Routine& routine, const ProductSchedule& plan,
             const Machine& machine)
      : ProductEmitter(builder, routine, plan, machine),
        width_(machine.vector_bytes / plan.form.element_bytes),
        vector_(llvm::FixedVectorType::get(element_, width_)),
        starts_(stack_array(b_.getInt32Ty(), *known_extent(plan.columns) + 1)),
        terms_(stack_array(b_.getInt32Ty(), plan.most_nonzeros + 2)),
        weights_(stack_array(element_, plan.most_nonzeros + 2)),
        panel_(stack_matrix(*known_extent(plan.terms[0]) + width_, width_)),
        totals_(stack_matrix(width_, width_)) {}

  void emit(Body dense) {
    Value* is_sparse = b_.CreateICmpSLE(list_nonzeros(), integer(plan_.most_nonzeros));
    when(b_, b_.CreateNot(is_sparse), dense);
    when(b_, is_sparse, [&] {
      each_iteration(plan_.batch, [&] {
        each_part(range_of(plan_.rows), width_, [&](Range rows) { multiply(rows); });
      });
    });
  }

 private:
  Value* entry(Value* list, Value* index) { return b_.CreateGEP(b_.getInt32Ty(), list, index); }
  Value* read(Value* list, Value* index) {
    return b_.CreateZExt(load(b_.getInt32Ty(), entry(list, index)), b_.getInt64Ty());
  }
  void put(Value* value, Value* list, Value* index) {
    store(b_.CreateTrunc(value, b_.getInt32Ty()), entry(list, index));
  }

  /// Gives the number of nonzeros, or one more than the lists take.
  Value* list_nonzeros() {
    Value* found = local(b_, b_.getInt64Ty());
    const auto so_far = [&] { return b_.CreateLoad(b_.getInt64Ty(), found); };
    b_.CreateStore(integer(0), found);
    put(integer(0), starts_, integer(0));
    each_iteration({&plan_.columns, 1}, [&] {
      each_iteration(plan_.terms, [&] {
        Value* weight = values_.value(plan_.column_factor);
        Value* next = so_far();
        put(values_.value(exprs_.variable(plan_.terms[0].variable)), terms_, next);
        store(weight, b_.CreateGEP(element_, weights_, next));
        Value* is_kept = b_.CreateFCmpUNE(weight, llvm::Constant::getNullValue(element_));
        b_.CreateStore(least(b_.CreateAdd(next, b_.CreateZExt(is_kept, b_.getInt64Ty())),
                             integer(plan_.most_nonzeros + 1)),
                       found);
      });
      put(so_far(), starts_, plus(values_.value(exprs_.variable(plan_.columns.variable)), 1));
    });
    return so_far();
  }

  Value* sum_for(Value* column) {
    Value* sum = local(b_, vector_);
    b_.CreateStore(llvm::Constant::getNullValue(vector_), sum);
    Value* first = read(starts_, column);
    count(b_, first, read(starts_, plus(column, 1)), 1, [&](Value* nonzero) {
      Value* weight = load(element_, b_.CreateGEP(element_, weights_, nonzero));
      Value* factor = load(vector_, address(panel_, read(terms_, nonzero), integer(0)));
      Value* before = b_.CreateLoad(vector_, sum);
      b_.CreateStore(
          emit_multiply_add(b_, machine_, factor, b_.CreateVectorSplat(width_, weight), before),
          sum);
    });
    return b_.CreateLoad(vector_, sum);
  }

  void multiply(Range rows) {
    each_part(range_of(plan_.terms[0]), width_, [&](Range terms) {
      transpose_square(plan_.row_factor, terms.begin, plan_.rows, rows.begin, width_, width_,
                       panel_, terms.begin, integer(0));
    });
    each_part(range_of(plan_.columns), width_, [&](Range columns) {
      const auto row_of_totals = [&](Value* row) { return address(totals_, row, integer(0)); };
      count(b_, columns.begin, columns.end, 1, [&](Value* column) {
        Value* sum = sum_for(column);
        store(sum, row_of_totals(b_.CreateSub(column, columns.begin)));
      });
      Vectors square;
      for (int row = 0; row < width_; ++row)
        square.push_back(b_.CreateFreeze(load(vector_, row_of_totals(integer(row)))));
      transpose(b_, square);
      for (int row = 0; row < width_; ++row) store(square[row], row_of_totals(integer(row)));
      write(totals_, rows, columns, width_);
    });
  }

  int width_;  // the lanes of a vector
  llvm::Type* vector_;
  Value* starts_;  // for each column, where its nonzeros start in the two lists
  Value* terms_;
  Value* weights_;
  Matrix panel_;  // for each term, the row factor of the rows at hand
  Matrix totals_;
};

}  // namespace

void emit_sparse_product(Builder& builder, Routine& routine, const ProductSchedule& schedule,
                         const Machine& machine, Body dense) {
  SparseNest(builder, routine, schedule, machine).emit(dense);
}

}  // namespace serried::cpu
