class Error(RuntimeError):
    """Arguments that an operator does not take, or sizes that do not fit together."""


class DataError(Error, ValueError):
    """Bad contents of a tensor: lengths, offsets, or an integer divisor of zero."""


class IndexRangeError(DataError, IndexError):
    """An index that is out of range."""


class DataDependentError(Error):
    """A size or a value was asked for that only the data could give, and there is no data."""


class NotCompiledError(Error):
    """An operator would have run in ATen, under ``options={"strict": True}``."""


class ExportError(Error, BufferError):
    """A tensor that DLPack cannot describe. Its standard names the second class."""


class CopyError(ExportError, ValueError):
    """A copy that is needed, but forbidden. The array API standard names both built-in classes."""


for _public in (Error, DataError, IndexRangeError, DataDependentError, NotCompiledError):
    _public.__module__ = "serried"
