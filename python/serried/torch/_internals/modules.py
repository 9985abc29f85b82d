"""What users and libraries expect of a module from `torch.compile`."""

from typing import Any

from torch._dynamo.eval_frame import OptimizedModule as OptimizedModule
from torch.nn import Module


class LikeOptimizedModule(Module):
    """A subclass gives `serried_original`."""

    serried_original: Module

    @property
    def _orig_mod(self) -> Module:
        """The name by which other libraries unwrap the result of `torch.compile`."""
        return self.serried_original

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Also takes the keys that a module from `torch.compile` saves."""
        marked = f"{prefix}_orig_mod."
        for key in [key for key in state if key.startswith(marked)]:
            state[prefix + key.removeprefix(marked)] = state.pop(key)
        super()._load_from_state_dict(state, prefix, *rest)
