"""What `explain` returns. The lines that the library shares are made in src/loops/report.cpp."""

from collections.abc import Iterator, Sized
from dataclasses import dataclass

from serried import _core


def _counted(items: Sized, noun: str) -> str:
    return f"{len(items)} {noun}{'' if len(items) == 1 else 's'}"


@dataclass(frozen=True)
class Source:
    """An ATen operator, and the line that called it, such as ``model.py:41``, if that is known."""

    operator: str
    location: str

    def __str__(self) -> str:
        return str(_origin(self))


def _origin(source: Source) -> _core.Origin:
    return _core.Origin(source.operator, source.location)


@dataclass(frozen=True)
class Kernel:
    """One parallel loop of Serried's own.

    `codegen` is the back end that runs it, `reason` why that is not the one that was asked for, and
    `split_by` who shares its reductions among threads. `schedules` say how the loops of each stage
    run. Each is empty where it does not apply.
    """

    description: str
    sources: tuple[Source, ...]
    bytes_written: int
    codegen: str = ""
    reason: str = ""
    split_by: str = ""
    schedules: tuple[str, ...] = ()

    def __str__(self) -> str:
        origins = [_origin(source) for source in self.sources]
        how = (self.codegen, self.reason, self.split_by, self.schedules)
        return "\n".join(_core.kernel_lines(self.description, origins, self.bytes_written, *how))


@dataclass(frozen=True)
class AtenCall:
    """An operator that ATen runs. `reason` says why a fallback is one, and is else None."""

    source: Source
    reason: str | None
    by_cost: bool = False

    def __str__(self) -> str:
        if self.by_cost:
            return f"ATen: {self.source}, as its kernel is faster and nothing would fuse with it"
        return f"fallback: {self.source}: {self.reason}" if self.reason else f"ATen: {self.source}"


@dataclass(frozen=True)
class Refusal:
    """Why a value goes through memory from one kernel to another."""

    producer: Source
    consumer: Source
    reason: str


@dataclass(frozen=True)
class Rewrite:
    """A product that is not computed as it was written, with its multiply-adds before and after."""

    source: Source
    description: str
    before: int
    after: int

    def __str__(self) -> str:
        return _core.rewrite_line(_origin(self.source), self.description, self.before, self.after)


@dataclass(frozen=True)
class Program:
    """One pass of one graph: "forward", "backward", or "uncompiled" if ATen runs all of it."""

    name: str
    steps: tuple[Kernel | AtenCall, ...]
    refusals: tuple[Refusal, ...]
    rewrites: tuple[Rewrite, ...] = ()

    @property
    def kernels(self) -> list[Kernel]:
        return [step for step in self.steps if isinstance(step, Kernel)]

    @property
    def fallbacks(self) -> list[AtenCall]:
        return [step for step in self.steps if isinstance(step, AtenCall) and step.reason]

    @property
    def bytes_written(self) -> int:
        """By Serried's kernels; what ATen writes is not counted."""
        return sum(kernel.bytes_written for kernel in self.kernels)

    def _lines(self) -> Iterator[str]:
        kernels, fallbacks = _counted(self.kernels, "kernel"), _counted(self.fallbacks, "fallback")
        written = _core.bytes_text(self.bytes_written)
        yield f"{self.name}: {kernels}, {fallbacks}, {written} written"
        for step in self.steps:
            yield from (f"  {line}" for line in str(step).splitlines())
        yield from (f"  {rewrite}" for rewrite in self.rewrites)
        refusals = [
            _core.Refusal(_origin(refusal.producer), _origin(refusal.consumer), refusal.reason)
            for refusal in self.refusals
        ]
        yield from (f"  {line}" for line in _core.refusal_lines(refusals))

    def __str__(self) -> str:
        return "\n".join(self._lines())


@dataclass(frozen=True)
class GraphBreak:
    """Where Dynamo left the graph and ran Python. `avoidable` means by `serried.torch.compile`."""

    location: str
    reason: str
    avoidable: bool

    def __str__(self) -> str:
        advice = "\n  serried.torch.compile would keep this in the graph" if self.avoidable else ""
        return f"graph break at {self.location or 'no line'}: {self.reason}{advice}"


@dataclass(frozen=True, repr=False)
class Explanation:
    """The programs that a function was compiled into. Print it to read it."""

    programs: tuple[Program, ...]
    graph_breaks: tuple[GraphBreak, ...]

    @property
    def kernels(self) -> list[Kernel]:
        return [kernel for program in self.programs for kernel in program.kernels]

    @property
    def fallbacks(self) -> list[AtenCall]:
        return [fallback for program in self.programs for fallback in program.fallbacks]

    @property
    def rewrites(self) -> list[Rewrite]:
        return [rewrite for program in self.programs for rewrite in program.rewrites]

    @property
    def bytes_written(self) -> int:
        return sum(program.bytes_written for program in self.programs)

    def __repr__(self) -> str:
        programs = [program for program in self.programs if program.steps] or (
            "PyTorch handed no graph with any work to Serried.",
        )
        return "\n\n".join(map(str, (*programs, *self.graph_breaks)))
