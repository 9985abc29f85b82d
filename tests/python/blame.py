"""Whose fault an error is: Serried's, unless it is shown to be PyTorch's."""

import re
import traceback
from pathlib import Path

import serried

PACKAGE = Path(serried.__file__).parent


class WrongResultError(AssertionError):
    """Unlike a failure to compile, this is never put down to PyTorch."""


def unwrapped(error):
    """Dynamo wraps what a back end raises."""
    return getattr(error, "inner_exception", error)


def is_serrieds(error):
    frames = traceback.extract_tb(error.__traceback__)
    is_raised_there = bool(frames) and Path(frames[-1].filename).is_relative_to(PACKAGE)
    return is_raised_there or isinstance(error, serried.Error | WrongResultError)


def symptom(error):
    """Without digits, as symbols are numbered anew in each trace."""
    return type(error), re.sub(r"\d", "", str(error))[:40]


def is_pytorchs(error, run):
    """Whether `run(backend=...)` fails in the same way with no part of Serried."""
    error = unwrapped(error)
    if is_serrieds(error):
        return False
    # The second drops some of the assertions on sizes that the first keeps.
    for backend in ("eager", "aot_eager"):
        try:
            run(backend=backend)
        except Exception as other:
            if symptom(unwrapped(other)) == symptom(error):
                return True
    return False
