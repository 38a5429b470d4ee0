"""Programs pickle as their source and options, and are built again for the processor that they arrive on."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from tilery.dialects.builtin import Module
from tilery.dialects.reader import read_module
from tilery.dialects.weights import Weights, attach_weights, data_of_weights, detach_weights
from tilery.ir import Error, Source
from tilery.support import forking
from tilery.syntax import limits
from tilery.syntax.sources import SourceWithBlobs, decoded_blobs

if TYPE_CHECKING:
    from tilery.arrays.program import Program

_KEPT_PROGRAMS = 8

_building = forking.LockPerProcess()


class StoredSource(NamedTuple):
    """A source in parts that are all bytes, so that weights never turn into text."""

    name: str
    text: bytes | memoryview
    blobs: Weights  # of a SourceWithBlobs
    weights: Weights  # of the resources that have no data in the text

    @staticmethod
    @limits.deep_nesting
    def of(source: Source | Module | StoredSource) -> StoredSource:
        if isinstance(source, StoredSource):
            return source
        weights: Weights = {}
        if isinstance(source, Module):
            weights = detach_weights(module := source.clone())
            source = Source("<module>", str(module))
        text = source.text.encode(errors="surrogatepass")
        return StoredSource(source.name, text, dict(decoded_blobs(source)), weights)

    def source(self) -> Source:
        blobs = {key: bytes(blob) for key, blob in self.blobs.items()}
        return SourceWithBlobs(self.name, str(self.text, "utf-8", "surrogatepass"), blobs)

    def unpacked(self) -> Source | Module:
        if not self.weights:
            return self.source()
        attach_weights(module := read_module(self.source()), self.weights)
        return module

    def with_parts(self, convert: Callable[[Any], Any]) -> StoredSource:
        blobs, weights = ({key: convert(data) for key, data in each.items()} for each in self[2:])
        return StoredSource(self.name, convert(self.text), blobs, weights)


class Recipe:
    """`build(recipe)` makes the program. Nothing may change the modules among `sources`."""

    # A front end's weights stay in the user's arrays. A checksum is cheaper than a copy.
    _borrowed: tuple[tuple[memoryview, int], ...] = ()
    check_file: Callable[[], None] | None = None  # raises if `sources` lie in a file that has changed

    def __init__(
        self,
        build: Callable[[Recipe], Program],
        sources: list[Source | Module | StoredSource],
        **options: Any,
    ) -> None:
        self.build, self.sources, self.options = build, sources, options
        self.identity = os.urandom(16)
        weights = (data for each in sources if isinstance(each, Module) for data in data_of_weights(each))
        views = (data for data in weights if isinstance(data, memoryview) and not isinstance(data.obj, bytes))
        self._borrowed = tuple((view, zlib.crc32(view)) for view in views)

    def stored_sources(self) -> list[StoredSource]:
        if self.check_file is not None:
            self.check_file()
        if any(zlib.crc32(view) != checksum for view, checksum in self._borrowed):
            raise Error("the program's weights have changed in place since it was made; make it again")
        self.sources = [StoredSource.of(each) if isinstance(each, Module) else each for each in self.sources]
        return list(map(StoredSource.of, self.sources))

    def __getstate__(self) -> dict[str, Any]:
        sources = [each.with_parts(bytes) for each in self.stored_sources()]
        return vars(self) | {"sources": sources, "_borrowed": (), "check_file": None}

    def __eq__(self, other: object) -> bool:
        """The copies that pickling makes of a recipe are equal."""
        return isinstance(other, Recipe) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def program(self) -> Program:
        with _building.held():
            return _program_of(self)


@lru_cache(_KEPT_PROGRAMS)
def _program_of(recipe: Recipe) -> Program:
    """A scheduler such as Dask's sends the function with every task, and a worker should build it once."""
    return recipe.build(recipe)


class PortableFunction:
    """A function of a recipe's program. After unpickling, its first call builds the program."""

    def __init__(self, recipe: Recipe, name: str, function: Callable[..., Any] | None = None) -> None:
        self._recipe, self.__name__, self._function = recipe, name, function

    def __call__(self, *args: Any) -> Any:
        if self._function is None:
            self._function = self._recipe.program()[self.__name__]
        return self._function(*args)

    def __reduce__(self) -> tuple[Any, ...]:
        return PortableFunction, (self._recipe, self.__name__)

    def __deepcopy__(self, memo: object = None) -> PortableFunction:
        """As with any function, a copy is the same object."""
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<tilery function @{self.__name__}>"


class PortableWriter:
    """Saves a recipe's program. After unpickling, it builds the program first."""

    def __init__(self, recipe: Recipe, write: Callable[[str], None] | None = None) -> None:
        self._recipe, self._write = recipe, write

    def __call__(self, path: str) -> None:
        if self._write is not None:
            self._write(path)
        else:
            program = self._recipe.program()
            type(program).save(program, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return PortableWriter, (self._recipe,)

    def __deepcopy__(self, memo: object = None) -> PortableWriter:
        return self
