"""The rows of the table. An operator that has none is built from ONNX's own function body."""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
