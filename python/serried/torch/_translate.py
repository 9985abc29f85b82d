"""From an FX graph of ATen operators to a graph of Serried's."""

import operator
from collections.abc import Collection
from typing import Any

import torch
from torch._ops import OperatorBase, OpOverload
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import is_nested_int

from serried._core import Graph, Size, Type, Value
from serried._errors import Error
from serried.torch import _fx
from serried.torch._aten_calls import Binder, Function, HostCall, Role
from serried.torch._framework import DTYPES, is_native, why_foreign
from serried.torch._operators import BY_DESIGN, Call, rule_for
from serried.torch._sizes import Sizes, UnknownSizeError, is_dense, memory_order

aten = torch.ops.aten

_SIZE_QUERIES = {aten.sym_size, aten.sym_numel, aten.sym_stride, aten.sym_storage_offset}
_ASSERTIONS = {aten._assert_scalar, aten.sym_constrain_range, aten.sym_constrain_range_for_size}
NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)


class Translation:
    """Each node has up to two forms: one for Serried's operators, and one that PyTorch holds.

    The second is made only when a call into ATen or an output needs it. For a view it is the same
    view of its base, so that aliasing and strides are exactly eager's.
    """

    def __init__(
        self,
        module: GraphModule,
        backward: Collection[Node] = (),
        changeable: Collection[Node] = (),
    ) -> None:
        self.graph = Graph()
        self.graph.default_float = DTYPES[torch.get_default_dtype()]
        self.sizes = Sizes(self.graph)
        self.calls: list[HostCall] = []
        self.fallbacks: list[tuple[Node, str]] = []
        self._module = module
        self._changeable = changeable
        self._in_backward = False
        self._native: dict[Node, Any] = {}
        self._hosted: dict[Node, Any] = {}
        self.backward = backward

    def add_pass(self, outputs: list[Any], *, backward: bool) -> None:
        self._in_backward = backward
        for node in self._module.graph.nodes:
            if node.op != "output" and (node in self.backward) == backward:
                self._enter(node)
                self._translate(node)
        self.graph.outputs += [self._output(node) for node in outputs if isinstance(node, Node)]

    def _enter(self, node: Node) -> None:
        self.graph.set_origin(_fx.name_of(node), _fx.location_of(node), self._in_backward)

    def _translate(self, node: Node) -> None:
        example = _fx.example_of(node)
        packet = getattr(node.target, "overloadpacket", None)
        if node.op == "placeholder":
            self._hold(node, self.graph.input(self._type_of(example), self._is_changeable(node)))
        elif node.op == "get_attr":
            self._translate_constant(node)
        elif node.target is operator.getitem and isinstance(
            self._native[node.all_input_nodes[0]], list
        ):
            self._native[node] = operator.getitem(*map(self._argument, node.args))
        elif not isinstance(node.target, OperatorBase) or packet in _SIZE_QUERIES | _ASSERTIONS:
            self._translate_bookkeeping(node)
        elif packet in BY_DESIGN:
            self._hold(node, self._call(node, Role.BY_DESIGN))
        elif reason := self._try_rule(node):
            self.fallbacks.append((node, reason))
            self._hold(node, self._call(node, Role.FALLBACK, reason))

    def _translate_constant(self, node: Node) -> None:
        constant = operator.attrgetter(str(node.target))(self._module)
        if isinstance(constant, torch.Tensor):
            node.meta.setdefault("val", constant)
            self._hold(node, self._host_call(node, lambda *_: constant, Binder(self._held)))
        else:
            self._native[node] = self._hosted[node] = constant

    def _translate_bookkeeping(self, node: Node) -> None:
        example = _fx.example_of(node)
        size = self._size_of(example) if node.target is not operator.getitem else None
        if size is None:
            self._hold(node, self._call(node))
        else:
            self._native[node] = self._hosted[node] = size

    def _size_of(self, example: object) -> Size | None:
        if (
            not isinstance(example, int | torch.SymInt)
            or isinstance(example, bool)
            or is_nested_int(example)
        ):
            return None
        try:
            return self.sizes.of(example)
        except UnknownSizeError:
            return None

    def _hold(self, node: Node, value: Value) -> None:
        self._hosted[node] = value
        size = self._size_of(_fx.example_of(node))
        self._native[node] = value if size is None else size

    def _try_rule(self, node: Node) -> str | None:
        """Translates a node into Serried's operators, or says why not."""
        rule = rule_for(node.target) if isinstance(node.target, OpOverload) else None
        if rule is None:
            return "Serried has no such operator"
        example = _fx.example_of(node)
        results = list(example) if isinstance(example, list | tuple) else [example]
        for tensor in (*map(_fx.example_of, node.all_input_nodes), *results):
            if isinstance(tensor, torch.Tensor) and (reason := why_foreign(tensor)):
                return reason
        if not results or not all(map(is_native, results)):
            return "its result is no tensor"
        if not _fx.base_of(node) and not is_dense(results[0]) and _fx.has_layout_read(node):
            return "the program reads the gaps in its result's memory"
        mark = self.graph.mark()
        try:
            shapes = [self.sizes.shape(result.shape) for result in results]
            call = Call(self.graph, shapes, DTYPES[results[0].dtype])
            value = rule(call, *map(self._argument, _fx.schema_arguments(node)))
            if isinstance(value, Value):
                if value.dtype != call.dtype:
                    raise Error(f"its result would be {value.dtype.name}, not {call.dtype.name}")
                value = call.assume_shape(value, call.shape)
        except UnknownSizeError:
            self.graph.rewind(mark)
            return "the size of its result depends on data"
        except Error as error:
            self.graph.rewind(mark)
            return str(error).partition("\n")[0].removeprefix(f"{_fx.name_of(node)}: ")
        self._native[node] = value
        return None

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, Node):
            return self._native[argument]
        if isinstance(argument, list | tuple):
            return [self._argument(item) for item in argument]
        return DTYPES.get(argument, argument) if isinstance(argument, torch.dtype) else argument

    def _held(self, node: Node) -> Any:
        if node not in self._hosted:
            if base := _fx.base_of(node):
                self._held(base)
                self._enter(node)
                self._hosted[node] = self._call(node)
            else:
                self._enter(node)
                order = memory_order(_fx.example_of(node))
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
        example = _fx.example_of(node)
        self.calls.append(HostCall(function, role, reason, example))
        self._enter(node)
        return self.graph.host_call(
            len(self.calls) - 1,
            binder.operands,
            binder.sizes,
            self._type_of(example),
            self._is_changeable(node),
        )

    def _is_changeable(self, node: Node) -> bool:
        example = _fx.example_of(node)
        if isinstance(example, torch.Tensor):
            return _fx.root_of(node) in self._changeable
        # Autograd has no place to save anything else.
        return not isinstance(example, NUMBERS)

    def _type_of(self, example: object) -> Type:
        if is_native(example):
            return Type.tensor(DTYPES[example.dtype], [*map(self.sizes.revealed, example.shape)])
        sizes: Any = example.shape if isinstance(example, torch.Tensor) else [example]
        if all(isinstance(size, int | torch.SymInt) and not is_nested_int(size) for size in sizes):
            return Type.foreign([*map(self.sizes.revealed, sizes)])
        return Type.foreign([])


def translate(
    module: GraphModule,
    outputs: list[Any],
    gradients: list[Any] | None = None,
) -> Translation:
    """Translates an inference graph, or a joint one, which has gradients."""

    def attempt() -> Translation:
        if gradients is None:
            translation = Translation(module)
        else:
            backward = _fx.backward_nodes(module.graph, len(outputs))
            changeable = _fx.changeable_nodes(module.graph, len(outputs), backward)
            translation = Translation(module, backward, changeable)
        translation.add_pass(outputs, backward=False)
        translation.add_pass(gradients or [], backward=True)
        return translation

    first = attempt()
    return attempt() if first.sizes.guard_coinciding() else first
