"""From an FX graph of ATen operators to a graph of Serried's."""

import contextlib
import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
from torch._ops import OperatorBase, OpOverload
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import is_nested_int
from torch.utils._pytree import tree_leaves

from serried._core import DType, Graph, Number, Size, Type, Value
from serried._errors import Error
from serried.torch._analysis import fx
from serried.torch._decompositions.decompose import decomposition_for, parts_of
from serried.torch._devices.framework import DTYPES
from serried.torch._devices.placement import Placement
from serried.torch._rules.aten import is_unchecked_elsewhere, rule_for, stays_with_aten
from serried.torch._rules.rule import Call
from serried.torch._rules.sizes import (
    UNKNOWN_SIZE_GUESS,
    Sizes,
    UnknownSizeError,
    extents_of,
    is_dense,
    memory_order,
)
from serried.torch._translation.assertions import ASSERTIONS, require_divisor, try_requirement
from serried.torch._translation.checkpoints import repeat_checkpointed
from serried.torch._translation.extremes import keep_compared
from serried.torch._translation.host_calls import Binder, Function, HostCall, Role
from serried.torch._translation.updates import PureGraph

aten = torch.ops.aten

_SIZE_QUERIES = {aten.sym_size, aten.sym_numel, aten.sym_stride, aten.sym_storage_offset}
NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
_REALS_AND_TRUTHS = (float, torch.SymFloat, torch.SymBool)


class Translation:
    """Each node has up to two forms: one for Serried's operators, and one that PyTorch holds.

    The second is made only when a call into ATen or an output needs it. For a view it is the same
    view of its base, so that aliasing and strides are exactly eager's.
    """

    def __init__(
        self,
        module: GraphModule,
        placement: Placement,
        outputs: Sequence[Any],
        gradients: Sequence[Any] = (),
        backward: Collection[Node] = (),
        changeable: Collection[Node] = (),
    ) -> None:
        self.graph = Graph()
        self.graph.default_float = DTYPES[torch.get_default_dtype()]
        self.graph.widest_float = placement.widest_float
        self.placement = placement
        self.sizes = Sizes(self.graph)
        self.calls: list[HostCall] = []
        self.fallbacks: list[tuple[Node, str]] = []
        self._module = module
        self._changeable = changeable
        self._in_backward = False
        self._native: dict[Node, Any] = {}
        self._hosted: dict[Node, Any] = {}
        self.backward = backward
        self._add_pass(outputs, backward=False)
        self._add_pass(gradients, backward=True)

    def _add_pass(self, outputs: Sequence[Any], *, backward: bool) -> None:
        self._in_backward = backward
        for node in self._module.graph.nodes:
            if node.op != "output" and (node in self.backward) == backward:
                self._enter(node)
                self._translate(node)
        self.graph.outputs += [self._output(node) for node in outputs if isinstance(node, Node)]

    def _enter(self, node: Node) -> None:
        self.graph.set_origin(fx.name_of(node), fx.location_of(node), self._in_backward)

    def _translate(self, node: Node) -> None:
        example = fx.example_of(node)
        packet = getattr(node.target, "overloadpacket", None)
        if node.op == "placeholder":
            self._hold(node, self.graph.input(self._type_of(example), self._is_changeable(node)))
        elif node.op == "get_attr":
            self._translate_constant(node)
        elif node.target is operator.getitem:
            self._translate_getitem(node)
        elif packet is aten._local_scalar_dense and self.placement.is_native(
            fx.example_of(node.all_input_nodes[0])
        ):
            self._translate_item(node)
        elif packet in ASSERTIONS:
            if not try_requirement(self.graph, node, self._size_of_argument):
                self._hold(node, self._call(node))
        elif not isinstance(node.target, OperatorBase) or packet in _SIZE_QUERIES:
            self._translate_bookkeeping(node)
        elif packet is aten._sparse_coo_tensor_with_dims_and_tensors:  # only wraps its operands
            self._hold(node, self._call(node))
        elif stays_with_aten(node.target):
            self._hold(node, self._call(node, Role.BY_DESIGN))
        elif reason := self._try_rule(node):
            self.fallbacks.append((node, reason))
            self._hold(node, self._call(node, Role.FALLBACK, reason))

    def _translate_getitem(self, node: Node) -> None:
        results, position = map(self._argument, node.args)
        if not isinstance(results, list):
            self._hold(node, self._call(node))
        elif results[position] is None:
            self._native[node] = self._hosted[node] = None
        else:
            self._native[node] = results[position]

    def _translate_item(self, node: Node) -> None:
        """The value of a tensor of one element, as `item` gives it."""
        tensor = self.graph.apply("reshape", self._argument(node.args[0]), [])
        if isinstance(example := fx.example_of(node), torch.SymInt):
            size = self.graph.measure(tensor, UNKNOWN_SIZE_GUESS)
            self._native[node] = self._hosted[node] = self.sizes.learned(example, size)
            self.graph.require_equal(size, self._native[node], "the value is {}, but must be {}")
        else:
            self._native[node] = Number(tensor)

    def _size_of_argument(self, argument: Any) -> Size | None:
        is_node = isinstance(argument, Node)
        size = self._native.get(fx.given_for(argument)) if is_node else self._size_of(argument)
        return size if isinstance(size, Size) else None

    def _translate_constant(self, node: Node) -> None:
        constant = operator.attrgetter(str(node.target))(node.graph.owning_module or self._module)
        if isinstance(constant, torch.Tensor):
            node.meta.setdefault("val", constant)
            self._hold(node, self._host_call(node, lambda *_: constant, Binder(self._held)))
        else:
            self._native[node] = self._hosted[node] = constant

    def _translate_bookkeeping(self, node: Node) -> None:
        """Other arithmetic on numbers is left to the host, and only done if something uses it."""
        example = fx.example_of(node)
        is_division = node.target in (operator.floordiv, operator.mod)
        if is_division and (divisor := self._size_of_argument(node.args[1])) is not None:
            require_divisor(self.graph, divisor)
        if (size := self._size_of(example)) is not None:
            self._native[node] = self._hosted[node] = size
        elif not isinstance(example, NUMBERS):
            self._hold(node, self._call(node))

    def _size_of(self, example: object) -> Size | None:
        if not isinstance(example, int | torch.SymInt) or isinstance(example, bool):
            return None
        return None if is_nested_int(example) else self.sizes.known(example)

    def _hold(self, node: Node, value: Value) -> None:
        if not self._needs_traced_layout(node):
            self._hosted[node] = value
        size = self._size_of(fx.example_of(node))
        self._native[node] = value if size is None else size

    def _needs_traced_layout(self, node: Node) -> bool:
        """If so, the host gets a copy of ATen's result, as that may have other strides."""
        if node.op != "call_function" or fx.base_of(node) or fx.reads_layout(node):
            return False
        example = fx.example_of(node)
        return fx.has_layout_read(node) and self.placement.is_native(example) and is_dense(example)

    def _try_rule(self, node: Node) -> str | None:
        """Translates a node into Serried's operators, or says why not."""
        if not isinstance(node.target, OpOverload):
            return "Serried has no such operator"
        rule = rule_for(node.target)
        decomposition = None if rule else decomposition_for(node.target)
        if not (rule or decomposition):
            return "Serried has no such operator"
        if reason := self._why_out_of_reach(node):
            return reason
        example = fx.example_of(node)
        has_several = isinstance(example, list | tuple)
        call = Call(self.graph, self.sizes, list(example) if has_several else [example])
        arguments = [*map(self._argument, fx.schema_arguments(node))]
        try:
            with self._attempt():
                self._enter(node)
                given = rule(call, *arguments) if rule else self._by_parts(node, decomposition)
                self._enter(node)
                values = given if isinstance(given, list) else [given]
                fitted = self._fitted(call, values, call.results)
        except UnknownSizeError:
            return "the size of its result depends on data"
        except Error as error:
            if is_unchecked_elsewhere(node.target):
                raise
            return str(error).partition("\n")[0].removeprefix(f"{fx.name_of(node)}: ")
        self._native[node] = fitted if has_several else fitted[0]
        return None

    def _why_out_of_reach(self, node: Node) -> str | None:
        for tensor in map(fx.example_of, node.all_input_nodes):
            if isinstance(tensor, torch.Tensor) and (reason := self.placement.why_foreign(tensor)):
                return reason
        results = tree_leaves(fx.example_of(node))
        tensors = [result for result in results if result is not None]
        if not results or not all(isinstance(tensor, torch.Tensor) for tensor in tensors):
            return "its result is no tensor"
        for tensor in tensors:
            if reason := self.placement.why_foreign(tensor, is_result=True):
                return reason
        if node.kwargs.get("pin_memory"):
            return "its result is in pinned memory"
        if not fx.base_of(node) and not all(map(is_dense, tensors)) and fx.has_layout_read(node):
            return "the program reads the gaps in its result's memory"
        return None

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[None]:
        """If the body raises, the calls into the host that it has added are forgotten too."""
        known = [(forms, len(forms)) for forms in (self._native, self._hosted)]
        try:
            with self.sizes.attempt():
                yield
        except Exception:
            for forms, count in known:
                while len(forms) > count:
                    forms.popitem()
            raise

    def _by_parts(self, node: Node, decomposition: Any) -> Any:
        """All parts are compiled, or none."""
        parts = parts_of(node, decomposition)
        earlier_fallbacks = len(self.fallbacks)
        for part in parts.nodes:
            if part.op not in ("placeholder", "output"):
                self._translate(part)
            if len(self.fallbacks) > earlier_fallbacks:
                _, reason = self.fallbacks.pop()
                raise Error(f"it needs {part.target}: {reason}")
        return self._argument(parts.output_node().args[0])

    def _fitted(self, call: Call, value: Any, example: Any) -> Any:
        """A result or a list of them, with shapes in PyTorch's terms."""
        if example is None:
            return None
        if isinstance(example, list | tuple):
            return [self._fitted(call, *pair) for pair in zip(value, example, strict=True)]
        if value is None:
            raise Error("one of its results would be missing")
        if value.dtype != (dtype := DTYPES[example.dtype]):
            raise Error(f"its result would be {value.dtype.name}, not {dtype.name}")
        if len(value.shape) != example.dim():
            raise Error(f"its result would have rank {len(value.shape)}, not {example.dim()}")
        return call.assume_shape(
            value, [*map(self.sizes.learned, extents_of(example), value.shape)]
        )

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, Node):
            return self._operand(argument)
        if isinstance(argument, list | tuple):
            return [self._argument(item) for item in argument]
        return DTYPES.get(argument, argument) if isinstance(argument, torch.dtype) else argument

    def _operand(self, node: Node) -> Any:
        node = fx.given_for(node)
        if node not in self._native:
            self._held(node)
        example = fx.example_of(node)
        if isinstance(self._native[node], Value) and isinstance(example, _REALS_AND_TRUTHS):
            self._native[node] = Number(self._as_tensor(node))
        return self._native[node]

    def _as_tensor(self, number: Node) -> Value:
        is_real = isinstance(fx.example_of(number), float | torch.SymFloat)
        widest = torch.float64 if self.graph.widest_float == DType.f64 else torch.float32
        dtype = widest if is_real else torch.bool
        binder = Binder(self._held)
        value_of = binder.builder(number)

        def wrap(values: list[Any], sizes: list[int]) -> torch.Tensor:
            return torch.scalar_tensor(value_of(values, sizes), dtype=dtype, device="cpu")

        call = HostCall(wrap, Role.BOOKKEEPING, "", None)
        self._enter(number)
        return self._add_call(number, call, binder, Type.tensor(DTYPES[dtype], []))

    def _held(self, node: Node) -> Any:
        node = fx.given_for(node)
        if node in self._hosted:
            return self._hosted[node]
        if base := fx.base_of(node):
            held = self._held(base)
            # Nobody can tell a gradient from a view of all of it.
            is_same = node in self.backward and fx.changes_nothing(node)
            self._hosted[node] = held if is_same else self._call(node)
        elif node not in self._native:
            self._hold(node, self._call(node))
        elif isinstance(self._native[node], Number):
            self._hosted[node] = self._call(node)
        else:
            self._enter(node)
            order = memory_order(fx.example_of(node))
            self._hosted[node] = self.graph.export(
                self._native[node], order, self._is_changeable(node)
            )
        return self._hosted[node]

    def _output(self, node: Node) -> Value:
        held = self._held(node)
        if isinstance(held, Value):
            return held
        binder = Binder(self._held)
        return self._host_call(node, binder.builder(node), binder)

    def _call(self, node: Node, role: Role = Role.BOOKKEEPING, reason: str = "") -> Value:
        assert callable(node.target)
        binder = Binder(self._held)
        return self._host_call(node, binder.call(node.target, node), binder, role, reason)

    def _host_call(
        self,
        node: Node,
        function: Function,
        binder: Binder,
        role: Role = Role.BOOKKEEPING,
        reason: str = "",
    ) -> Value:
        example = fx.example_of(node)
        call = HostCall(function, role, reason, example)
        self._enter(node)
        return self._add_call(node, call, binder, self._type_of(example))

    def _add_call(self, node: Node, call: HostCall, binder: Binder, result: Type) -> Value:
        self.calls.append(call)
        return self.graph.host_call(
            len(self.calls) - 1, binder.operands, binder.sizes, result, self._is_changeable(node)
        )

    def _is_changeable(self, node: Node) -> bool:
        example = fx.example_of(node)
        if isinstance(example, torch.Tensor):
            return fx.root_of(node) in self._changeable
        # Autograd has no place to save anything else.
        return not isinstance(example, NUMBERS)

    def _type_of(self, example: object) -> Type:
        if self.placement.is_native(example):
            return Type.tensor(
                DTYPES[example.dtype], [*map(self.sizes.revealed, extents_of(example))]
            )
        sizes: Any = example.shape if isinstance(example, torch.Tensor) else [example]
        if all(isinstance(size, int | torch.SymInt) and not is_nested_int(size) for size in sizes):
            return Type.foreign([*map(self.sizes.revealed, sizes)])
        return Type.foreign([])


def _with_coinciding_sizes(attempt: Callable[[], Translation]) -> Translation:
    first = attempt()
    return attempt() if first.sizes.guard_coinciding() else first


def translate(pure: PureGraph, placement: Placement) -> Translation:
    return _with_coinciding_sizes(lambda: Translation(pure.module, placement, pure.outputs))


def translate_joint(pure: PureGraph, placement: Placement) -> Translation:
    joint, outputs, gradients = pure.module, pure.outputs, pure.gradients
    backward = fx.backward_nodes(joint.graph, len(outputs))
    repeat_checkpointed(joint.graph, backward)
    changeable = pure.unwatched | fx.unsaved_nodes(joint.graph, len(outputs), backward)
    kept = keep_compared(joint.graph, backward)
    changeable |= {barrier for node, barrier in kept.items() if fx.root_of(node) in changeable}
    return _with_coinciding_sizes(
        lambda: Translation(joint, placement, outputs, gradients, backward, changeable)
    )
