#pragma once

#include "serried/transforms.h"

namespace serried {

struct Definition;

/// The specs of a kernel's results, which are dense, from those of its arguments. It throws Error
/// if those do not suit the kernel.
using MetaRule = std::function<std::vector<Spec>(const std::vector<Spec>& arguments)>;
/// A cotangent for each argument, made of operators. That of an integer argument is not used.
using Derivative = std::function<Tensors(const Tensors& cotangents, const Tensors& results,
                                         const Tensors& arguments)>;

/// In a meta rule, a size that only the kernel can tell.
SERRIED_API Dim data_dependent_size(const std::optional<Dim>& at_most = {});

/// An operator of the user's own. It works eagerly, under every transform, and on shapes alone.
class SERRIED_API CustomOperator {
 public:
  /// It has its meta rule, its code for every device and, by default, its derivative from the
  /// operators that it is made of, and fuses as they do.
  static CustomOperator from_composition(std::string name, Function composition,
                                         Derivative derivative = {});
  /// The kernel runs on the CPU. It gets tensors with data, and may be called from any thread.
  static CustomOperator from_kernel(std::string name, Function kernel, MetaRule meta,
                                    Derivative derivative = {});

  /// From now on, `kernel` runs on that device. Its results must be what the definition says.
  void register_kernel(Device device, Function kernel) const;

  Tensors operator()(const Tensors& arguments, Location where = {}) const;

 private:
  explicit CustomOperator(std::shared_ptr<Definition> definition)
      : definition_(std::move(definition)) {}

  std::shared_ptr<Definition> definition_;
};

/// For each operator and device, what runs.
SERRIED_API std::string dispatch_table();

}  // namespace serried
