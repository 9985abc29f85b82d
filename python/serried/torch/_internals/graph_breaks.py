"""Makes Dynamo report the frames that it gives up and runs eagerly, as for a break in a loop."""

import contextlib
import weakref
from collections.abc import Iterator
from types import CodeType

from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy
from torch._dynamo.exc import SkipFrame, Unsupported, UserError
from torch._dynamo.output_graph import GraphCompileReason

from serried.torch._internals.hooks import Tracer

_AS_USUAL = _FrameExecStrategy(_FrameAction.DEFAULT, _FrameAction.DEFAULT)
# By identity, since two code objects may be equal.
_skipped: weakref.WeakValueDictionary[int, CodeType] = weakref.WeakValueDictionary()


@contextlib.contextmanager
def reporting_skips(tracer: Tracer) -> Iterator[None]:
    try:
        yield
    except SkipFrame:
        _skipped[id(tracer.f_code)] = tracer.f_code
        raise
    except (Unsupported, UserError) as error:
        _skipped[id(tracer.f_code)] = tracer.f_code
        for cause in (error.__cause__, error):
            if isinstance(cause, Unsupported | UserError):
                GraphCompileReason(cause.msg, cause.real_stack)  # which lists itself
        raise


def retry_skipped_frames() -> None:
    """Dynamo would not look at them again, and so would not say why it skips them."""
    while _skipped:
        _, code = _skipped.popitem()
        set_code_exec_strategy(code, _AS_USUAL)
