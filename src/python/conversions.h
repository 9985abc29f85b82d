#pragma once

#include "python/interpreter_lock.h"
#include "serried/custom.h"

namespace serried::python {

// Tensor, Ragged and Dim are defined in Python, and keep the C++ value in the attribute `_handle`.

void set_classes(nb::handle tensor, nb::handle ragged, nb::handle dim);

/// These return the C++ value inside a Python object, or null if the object is of another class.
const Tensor* tensor_in(nb::handle object);
const Dim* symbolic_dim_in(nb::handle object);

Tensors to_tensors(nb::handle objects);
/// Converts an integer or a Dim. None stands for a ragged axis.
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

/// Wraps a Python object so that it can be copied and dropped on any thread without holding the
/// GIL. The last owner takes the GIL to release the object, or leaks it if Python has shut down.
template <class Object>
std::shared_ptr<Object> shared(Object object) {
  return {new Object(std::move(object)), [](Object* held) {
            if (Py_IsInitialized() != 0) locked([&] { delete held; });
          }};
}
/// Wraps a Python callable from a list of tensors to a list of tensors. The result can be called,
/// copied and dropped without holding the GIL.
Function to_function(nb::object callable);

}  // namespace serried::python
