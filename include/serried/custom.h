#pragma once

#include "serried/transforms.h"

namespace serried {

struct Definition;

/// Computes the specs of a kernel's results, which must be dense, from the specs of its arguments.
/// It should throw Error for arguments that the kernel does not take.
using MetaRule = std::function<std::vector<Spec>(const std::vector<Spec>& arguments)>;
/// Computes a cotangent for each argument, using Serried's operators. The cotangent of an integer
/// argument is ignored.
using Derivative = std::function<Tensors(const Tensors& cotangents, const Tensors& results,
                                         const Tensors& arguments)>;

/// For use in a meta rule: a size that is known only after the kernel has run.
SERRIED_API Dim data_dependent_size(const std::optional<Dim>& at_most = {});

/// A user-defined operator. It works eagerly, under every transform, and on shapes alone.
class SERRIED_API CustomOperator {
 public:
  /// Defines an operator in terms of other operators. They provide its meta rule, its code for
  /// every device and, by default, its derivative, and it fuses as they do.
  static CustomOperator from_composition(std::string name, Function composition,
                                         Derivative derivative = {});
  /// Defines an operator by a kernel that runs on the CPU. The kernel gets tensors with data, and
  /// may be called from any thread.
  static CustomOperator from_kernel(std::string name, Function kernel, MetaRule meta,
                                    Derivative derivative = {});

  /// From now on, `kernel` runs this operator on `device`. Its results must match what the
  /// operator's definition says.
  void register_kernel(Device device, Function kernel) const;

  Tensors operator()(const Tensors& arguments, Location where = {}) const;

 private:
  explicit CustomOperator(std::shared_ptr<Definition> definition)
      : definition_(std::move(definition)) {}

  std::shared_ptr<Definition> definition_;
};

/// A table that says, for each operator and device, which implementation runs.
SERRIED_API std::string dispatch_table();

}  // namespace serried
