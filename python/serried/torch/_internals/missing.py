"""What happens on a release of PyTorch that lacks a private name.

Most names are imported, so their absence shows when the adapter is loaded. `require` does the same
for attributes. Those of objects that exist only during a trace are left to `explaining_absence`.
"""

import contextlib
import traceback
from collections.abc import Iterator

import torch

from serried._errors import Error

TESTED_VERSION = "2.14.1"


def missing(what: object) -> Error:
    return Error(
        f"Serried is tested with PyTorch {TESTED_VERSION}, and needs an internal that the "
        f"installed PyTorch {torch.__version__} lacks: {what}. "
        f"Install torch=={TESTED_VERSION}, or a newer Serried."
    )


def require(owner: object, *names: str) -> None:
    """For attributes that are first read much later, or only assigned, which would not fail."""
    for name in names:
        getattr(owner, name)


@contextlib.contextmanager
def explaining_absence() -> Iterator[None]:
    """Reports an attribute that this package fails to find as a missing internal."""
    try:
        yield
    except AttributeError as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__package__") == __package__:
            raise missing(error) from error
        raise
