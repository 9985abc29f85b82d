"""What `explain` returns."""

from collections.abc import Iterator, Sized
from dataclasses import dataclass


def _bytes_text(count: int) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def _counted(items: Sized, noun: str) -> str:
    return f"{len(items)} {noun}{'' if len(items) == 1 else 's'}"


@dataclass(frozen=True)
class Source:
    """An ATen operator, and the line that called it, such as ``model.py:41``, if that is known."""

    operator: str
    location: str

    def __str__(self) -> str:
        return f"{self.operator} ({self.location})" if self.location else self.operator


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
        clauses = {
            "; by ": self.codegen,
            ", as ": self.reason,
            "; reduction split by ": self.split_by,
        }
        how = "".join(start + rest for start, rest in clauses.items() if rest)
        by_line: dict[str, list[str]] = {}
        for source in sorted(self.sources, key=lambda s: (len(s.location), s.location, s.operator)):
            by_line.setdefault(source.location or "no line", []).append(source.operator)
        return "\n".join(
            [
                f"kernel: {self.description}; writes {_bytes_text(self.bytes_written)}{how}",
                *(f"  {line}  {', '.join(operators)}" for line, operators in by_line.items()),
                *(f"  stage: {schedule}" for schedule in self.schedules),
            ]
        )


@dataclass(frozen=True)
class AtenCall:
    """An operator that ATen runs. `reason` is None if that is by design, and else says why."""

    source: Source
    reason: str | None

    def __str__(self) -> str:
        return f"fallback: {self.source}: {self.reason}" if self.reason else f"ATen: {self.source}"


@dataclass(frozen=True)
class Refusal:
    """Why a value goes through memory from one kernel to another."""

    producer: Source
    consumer: Source
    reason: str


@dataclass(frozen=True)
class Program:
    """One pass of one graph: "forward", "backward", or "uncompiled" if ATen runs all of it."""

    name: str
    steps: tuple[Kernel | AtenCall, ...]
    refusals: tuple[Refusal, ...]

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
        yield f"{self.name}: {kernels}, {fallbacks}, {_bytes_text(self.bytes_written)} written"
        for step in self.steps:
            yield from (f"  {line}" for line in str(step).splitlines())
        readers: dict[str, dict[Source, list[str]]] = {}
        for refusal in self.refusals:
            by_producer = readers.setdefault(refusal.reason, {})
            is_within = refusal.consumer == refusal.producer
            reader = "a later step of the same operator" if is_within else str(refusal.consumer)
            by_producer.setdefault(refusal.producer, []).append(reader)
        for reason, by_producer in readers.items():
            yield f"  not fused, as {reason}:"
            for producer, consumers in by_producer.items():
                yield f"    {producer} -> {', '.join(consumers)}"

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
    def bytes_written(self) -> int:
        return sum(program.bytes_written for program in self.programs)

    def __repr__(self) -> str:
        programs = [program for program in self.programs if program.steps] or (
            "PyTorch handed no graph with any work to Serried.",
        )
        return "\n\n".join(map(str, (*programs, *self.graph_breaks)))
