"""Where kernels run: which of PyTorch's tensors they can work on, and how the runtime gets them.

A new kind of device is an entry of `placement.ACCELERATORS`.
"""
