#include "python/conversions.h"

#include "core/error.h"

namespace serried::python {
namespace {

struct Classes {
  nb::handle tensor;
  nb::handle ragged;
  nb::handle dim;
  nb::handle attribute;
};

Classes classes;

template <class T>
const T* handle_of(nb::handle object) {
  return nb::cast<const T*>(nb::getattr(object, classes.attribute));
}

// Creates an instance of `type` around `handle`, without running its Python constructor.
nb::object wrapped(nb::handle type, const nb::object& handle) {
  nb::object object =
      nb::steal(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0));
  if (!object.is_valid()) throw nb::python_error();
  nb::setattr(object, classes.attribute, handle);
  return object;
}

}  // namespace

void set_classes(nb::handle tensor, nb::handle ragged, nb::handle dim) {
  classes = {tensor.inc_ref(), ragged.inc_ref(), dim.inc_ref(),
             PyUnicode_InternFromString("_handle")};
}

const Tensor* tensor_in(nb::handle object) {
  const bool is_tensor = object.type().is(classes.tensor) || object.type().is(classes.ragged);
  return is_tensor ? handle_of<Tensor>(object) : nullptr;
}

const Dim* symbolic_dim_in(nb::handle object) {
  return object.type().is(classes.dim) ? handle_of<Dim>(object) : nullptr;
}

Tensors to_tensors(nb::handle objects) {
  Tensors tensors;
  for (const nb::handle object : objects) {
    const Tensor* tensor = tensor_in(object);
    invariant(tensor != nullptr, "an object was not converted to a tensor");
    tensors.push_back(*tensor);
  }
  return tensors;
}

Dim to_dim(nb::handle object) {
  if (object.is_none()) return Dim::ragged();
  if (const Dim* dim = symbolic_dim_in(object)) return *dim;
  const nb::object integer = nb::steal(PyNumber_Index(object.ptr()));
  if (!integer.is_valid()) throw nb::python_error();
  int64_t value = 0;
  if (!nb::try_cast(integer, value))
    throw Error(fmt::format("{} does not fit in 64 bits", nb::repr(object).c_str()));
  return value;
}

Spec to_spec(nb::handle dtype_and_shape) {
  Spec spec{nb::cast<DType>(dtype_and_shape[0]), {}};
  for (const nb::handle size : nb::object(dtype_and_shape[1])) spec.shape.push_back(to_dim(size));
  return spec;
}

nb::object to_python(const Tensor& x) {
  return wrapped(x.ragged_rank() > 0 ? classes.ragged : classes.tensor,
                 nb::cast(x, nb::rv_policy::copy));
}

nb::object to_python(const Dim& dim) {
  if (dim.is_ragged()) return nb::none();
  return dim.is_symbolic() ? wrapped(classes.dim, nb::cast(dim, nb::rv_policy::copy))
                           : nb::int_(dim.value());
}

nb::object to_python(const Spec& spec) {
  return nb::make_tuple(spec.dtype, nb::tuple(to_python(spec.shape)));
}

Function to_function(nb::object callable) {
  return [callable = shared(std::move(callable))](const Tensors& arguments) {
    return locked([&] { return to_tensors((*callable)(to_python(arguments))); });
  };
}

}  // namespace serried::python
