"""The operator's name and the user's line behind a node, for error messages and `explain`."""

import re
import sys
from collections.abc import Sequence
from pathlib import PurePath

import torch
from torch.fx import Node

from serried._arguments import spelled_line
from serried.torch._analysis import fx
from serried.torch._internals.nodes import module_name_of
from serried.torch._internals.operators import OpOverload

_FRAME = re.compile(r'File "(.*)", line (\d+)')
_OWN_FOLDERS = (PurePath(torch.__file__).parent, PurePath(__file__).parents[1])
_PLAIN_NAMES = {
    "_assert_async": "an assertion",
    "_local_scalar_dense": "item",
    "_assert_scalar": "a check on sizes",
}


def name_of(node: Node) -> str:
    node = fx.undecomposed(node)
    if isinstance(node.target, OpOverload):
        name = str(node.target.overloadpacket.__name__)
        return _PLAIN_NAMES.get(name, name)
    return "input" if node.op == "placeholder" else getattr(node.target, "__name__", node.op)


def location_of(node: Node) -> str:
    """The innermost line of the user's own that led to a node, as "model.py:41"."""
    node = fx.undecomposed(node)
    return users_line(_FRAME.findall(node.stack_trace or "")) or _module_of(node)


def users_line(stack: Sequence[tuple[str, object]]) -> str:
    """Prefers a frame of the user's to one of a library, and that to one of PyTorch or Serried."""
    frames = [(PurePath(file), line) for file, line in stack]
    others = [frame for frame in frames if not any(map(frame[0].is_relative_to, _OWN_FOLDERS))]
    users = [frame for frame in others if not _is_of_a_package(frame[0])]
    return next((spelled_line(*frame) for frame in reversed(users or others or frames)), "")


def _is_of_a_package(file: PurePath) -> bool:
    """Code that a package has generated, as PyTorch Geometric does, is named like its modules."""
    package, dot, _ = file.stem.partition(".")
    return file.is_relative_to(_OWN_FOLDERS[0].parent) or bool(dot and package in sys.modules)


def _module_of(node: Node) -> str:
    """For a module of PyTorch's own that was compiled directly, and so has no such line."""
    name = module_name_of(node)
    return f"the call of {name}" if name else ""
