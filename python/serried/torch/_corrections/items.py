"""Has AOTAutograd use Dynamo's symbol for the `item()` of an integer input.

Dynamo guards on that symbol. AOTAutograd would make a new one, and what it assumes about that one
would be checked by neither a guard nor an assertion.
"""

from contextlib import AbstractContextManager

from serried.torch._internals import fake


def sharing_items_with_dynamo() -> AbstractContextManager[None]:
    return fake.keeping_backed_items()
