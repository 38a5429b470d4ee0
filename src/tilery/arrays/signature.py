"""What a function takes and returns, in NumPy's terms."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Literal

MAX_UNRANKED_RANK = 32


@dataclass(frozen=True)
class Parameter:
    """One argument or result."""

    kind: Literal["scalar", "tensor", "memref"]
    dtype: str  # NumPy's or ml_dtypes' name for the container
    shape: tuple[int | None, ...] | None = ()  # None is unranked, and a None entry is dynamic
    strides: tuple[int | None, ...] | None = None  # in elements; None is C order, a None entry is any stride
    bits: int = 0  # an integer's width, which may be less than its container's
    text: str = ""  # the MLIR type, for messages
    is_exclusive: bool = False  # a memref that the code takes to overlap no other
    is_read_only: bool = False  # a memref that the function never writes to
    is_signless: bool = False  # an integer that takes an unsigned array's bits as well as a signed one's

    @staticmethod
    def from_json(data: dict[str, Any]) -> Parameter:
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in data.items()}
        return Parameter(**fields)


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]
    results: tuple[Parameter, ...]

    def __str__(self) -> str:
        arguments, results = (", ".join(p.text for p in side) for side in (self.parameters, self.results))
        return f"@{self.name}({arguments}) -> ({results})"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_json(data: dict[str, Any]) -> Signature:
        parameters, results = (tuple(map(Parameter.from_json, data[k])) for k in ("parameters", "results"))
        return Signature(data["name"], parameters, results)
