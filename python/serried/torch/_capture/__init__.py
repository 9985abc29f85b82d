"""`serried.torch.compile`, which keeps sizes that depend on data inside Dynamo's graphs.

`backend.py` turns that on. Where it fails, `recovery.py` breaks the graph at the place that made
the size (`sites.py`), and `rerun.py` repeats a call that has already failed.
"""
