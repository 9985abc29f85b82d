from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

class DType(Enum):
    bool = 0
    u8 = 1
    i8 = 2
    i16 = 3
    i32 = 4
    i64 = 5
    f16 = 6
    bf16 = 7
    f32 = 8
    f64 = 9

class Size:
    def __init__(self, value: int, /) -> None: ...
    def __add__(self, other: Size, /) -> Size: ...
    def __sub__(self, other: Size, /) -> Size: ...
    def __mul__(self, other: Size, /) -> Size: ...
    def __floordiv__(self, other: Size, /) -> Size: ...
    def max(self, other: Size, /) -> Size: ...
    def min(self, other: Size, /) -> Size: ...
    @property
    def symbol(self) -> int | None: ...

class Type:
    @staticmethod
    def tensor(dtype: DType, shape: Sequence[Size], /) -> Type: ...
    @staticmethod
    def foreign(sizes: Sequence[Size], /) -> Type: ...

class Value:
    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> list[Size]: ...

class Number:
    def __init__(self, value: Value, /) -> None: ...

class Graph:
    default_float: DType
    outputs: list[Value]
    def set_origin(self, op: str, location: str, backward: bool, /) -> None: ...
    def add_symbol(self, hint: int, /) -> Size: ...
    def coinciding_sizes(self) -> list[tuple[int, int]]: ...
    def mark(self) -> tuple[int, int]: ...
    def rewind(self, mark: tuple[int, int], /) -> None: ...
    def input(self, type: Type, changeable: bool, /) -> Value: ...
    def host_call(
        self,
        function: int,
        operands: Sequence[Value],
        sizes: Sequence[Size],
        type: Type,
        changeable: bool,
        /,
    ) -> Value: ...
    def export(self, x: Value, order: Sequence[int], changeable: bool, /) -> Value: ...
    def apply(self, name: str, /, *arguments: object) -> Any: ...
    def measure(self, integer: Value, guess: float, /) -> Size: ...
    def require_equal(self, left: Size, right: Size, problem: str, /) -> None: ...
    def require_at_most(self, left: Size, right: Size, problem: str, /) -> None: ...
    @property
    def symbol_count(self) -> int: ...

class Framework:
    def __init__(
        self,
        to_dlpack: Callable[[Any], object],
        empty: Callable[[list[int], list[int], Any], object],
        sizes_of: Callable[[Any], Sequence[int]],
        dtypes: list[Any],
        parallel_for: int,
        thread_count: int,
        /,
    ) -> None: ...

class Origin:
    op: str
    location: str

class Refusal:
    producer: Origin
    consumer: Origin
    reason: str

class StepSummary:
    description: str
    origins: list[Origin]
    bytes_written: int
    function: int | None

class Executable:
    def run(
        self,
        framework: Framework,
        functions: list[Callable[[list[Any], list[int]], object]],
        inputs: list[Any],
        /,
    ) -> tuple[list[Any], list[int]]: ...
    def summarise(self, symbols: Sequence[int], /) -> list[StepSummary]: ...
    def refusals(self) -> list[Refusal]: ...

class Training:
    forward: Executable
    backward: Executable
    saved_symbols: list[int]
    saved: list[tuple[int | None, int | None]]

def compile(graph: Graph, codegen: str, /) -> Executable: ...
def compile_training(joint: Graph, forward_outputs: int, codegen: str, /) -> Training: ...
def compiled_routines() -> int: ...
def operator_names() -> list[str]: ...
