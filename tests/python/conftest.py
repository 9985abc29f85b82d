import pytest
import torch
from harness import speed_up_tracing


@pytest.fixture(autouse=True, scope="session")
def _quick_tracing():
    speed_up_tracing()


@pytest.fixture(autouse=True)
def _fresh_start():
    torch.manual_seed(0)
    torch._dynamo.reset()
    with torch._dynamo.config.patch(recompile_limit=64):
        yield
