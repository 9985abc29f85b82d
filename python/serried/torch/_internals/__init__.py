"""Everything that Serried uses of PyTorch's private modules and attributes, by topic.

These change between releases without notice, so no other part of the adapter names them. Each
module here offers what Serried needs as plain functions, and decides nothing itself.
tests/python/test_internals.py checks the behaviour that each relies on.
"""

from typing import Any

Tracer = Any  # Dynamo's InstructionTranslator, which traces one frame
