#pragma once

#include "python/interpreter_lock.h"
#include "serried/custom.h"

namespace serried::python {

// Python's Tensor, Ragged and Dim are classes of its own, which keep the C++ value in `_handle`.

void set_classes(nb::handle tensor, nb::handle ragged, nb::handle dim);

/// Null for any other object.
const Tensor* tensor_in(nb::handle object);
const Dim* symbolic_dim_in(nb::handle object);

Tensors to_tensors(nb::handle objects);
/// None is a ragged axis.
Dim to_dim(nb::handle object);
Spec to_spec(nb::handle dtype_and_shape);

nb::object to_python(const Tensor& x);
nb::object to_python(const Dim& dim);
nb::object to_python(const Spec& spec);

template <class T>
nb::list to_python(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(to_python(item));
  return list;
}

/// A Python object that may be copied and dropped on any thread, without the interpreter's lock.
template <class Object>
std::shared_ptr<Object> shared(Object object) {
  return {new Object(std::move(object)), [](Object* held) {
            if (Py_IsInitialized() != 0) locked([&] { delete held; });
          }};
}
/// The same for a callable from a list of tensors to another.
Function to_function(nb::object callable);

}  // namespace serried::python
