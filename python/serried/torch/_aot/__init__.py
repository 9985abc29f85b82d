"""Has AOTAutograd trace a graph, compiles its forward and backward passes, and runs them.

`compiler.py` drives that. A compiled pass runs inside AOTAutograd's wrappers (`program.py`), or
without them if they would have nothing to do (`direct.py`).
"""
