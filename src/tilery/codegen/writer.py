"""Writes LLVM IR as text: a `Unit` is a module, and a `Code` is the body of one function."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tilery.codegen import abi
from tilery.ir import Location
from tilery.target.processor import Target

_STACK_BUDGET = 128 * 1024  # bytes of scratch memory in one frame; the rest goes on the heap
THREAD_BUFFERS = 1024 * 1024  # more bytes for the frame of a parallel body that calls nothing
_ALWAYS_ON_STACK = 256  # bytes: so little is not worth an allocation, even past the budget


class Unit:
    """No text of the user's goes into it: symbols are numbered, and messages stay in Python's tables."""

    def __init__(self, target: Target, *, strict: bool, parallel: bool) -> None:
        self.target, self.strict, self.parallel = target, strict, parallel
        self.definitions: dict[str, None] = {abi.DECLARATIONS: None}
        self.constants: list[Any] = []
        self.variables: set[int] = set()
        self.faults: list[abi.Fault] = []
        self._symbols = 0

    def define(self, text: str) -> None:
        """Adds a declaration or definition, unless it is there already."""
        self.definitions[text] = None

    def new_symbol(self, stem: str) -> str:
        self._symbols += 1
        return f"{stem}{self._symbols}"

    def aligned_loop(self) -> str:
        """Starts a loop at a cache line: a short one that straddles two can take 1.7 times as long."""
        name = self.new_symbol("!")
        self.define(f'{name} = distinct !{{{name}, !{{!"llvm.loop.align", i32 64}}}}')
        return name

    def text(self) -> str:
        return "\n".join(self.definitions) + "\n"


class Code:
    """A function that takes `ptr %ctx` first, and returns 0, or 1 after a fault."""

    def __init__(self, unit: Unit, buffer_room: int = 0) -> None:
        self.unit, self.target = unit, unit.target
        self.buffer_room = buffer_room  # the bytes that are left for `large_scratch`
        self.location: Location | None = None  # where a fault would be reported
        self.known: dict[Hashable, Any] = {}  # results that dominate the place being written
        self._lines: list[str] = []
        self._allocas: list[str] = []
        self._heap: list[tuple[str, int]] = []
        self._fuel: str | None = None
        self._last_loop: str | None = None
        self._count = self._stack_bytes = 0

    def name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def emit(self, instruction: str) -> str:
        name = self.name()
        self._lines.append(f"  {name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        """Like `emit`, for an instruction whose result depends on its operands alone."""
        name: str | None = self.known.get(instruction)
        if name is None:
            name = self.known[instruction] = self.emit(instruction)
        return name

    def call(self, returns: str, callee: str, *arguments: tuple[str, str], flags: str = "") -> str:
        """The instruction that calls an external function or an intrinsic, which this declares."""
        self.unit.define(f"declare {returns} @{callee}({', '.join(type for type, _ in arguments)})")
        return f"call {flags}{returns} @{callee}({', '.join(f'{type} {value}' for type, value in arguments)})"

    def select(self, condition: str, type: str, a: str, b: str) -> str:
        if condition in ("true", "false") or a == b:
            return a if condition == "true" else b
        return self.pure(f"select i1 {condition}, {type} {a}, {type} {b}")

    def both(self, a: str, b: str) -> str:
        if "false" in (a, b):
            return "false"
        if "true" in (a, b):
            return b if a == "true" else a
        return self.pure(f"and i1 {a}, {b}")

    def label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def begin(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: str, if_true: str, if_false: str) -> None:
        self.do(f"br i1 {condition}, label %{if_true}, label %{if_false}")

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Code that doesn't dominate what follows it."""
        size = len(self.known)
        yield
        while len(self.known) > size:
            self.known.popitem()

    def arms(self, condition: str) -> Iterator[bool]:
        """Yields True while writing the code for a true condition, then False for the other arm."""
        if condition in ("true", "false"):
            yield condition == "true"
            return
        labels, done = {True: self.label(), False: self.label()}, self.label()
        self.branch(condition, labels[True], labels[False])
        for holds, label in labels.items():
            self.begin(label)
            with self.scope():
                yield holds
            self.jump(done)
        self.begin(done)

    @contextmanager
    def loop(self, type: str, first: str, runs: str, advance: Callable[[str, str], str]) -> Iterator[str]:
        """If `runs`, a loop whose counter starts at `first`.

        `advance(counter, following)` defines the name `following`, and returns whether to go around again.
        """
        before, body, latch, done = (self.label() for _ in range(4))
        counter, following = self.name(), self.name()
        self.branch(runs, before, done)
        self.begin(before)
        self.jump(body)
        self.begin(body)
        self.do(f"{counter} = phi {type} [{first}, %{before}], [{following}, %{latch}]")
        self._last_loop = body
        with self.scope():
            yield counter
        self.jump(latch)
        self.begin(latch)
        self.branch(advance(counter, following), body, done)
        if self._last_loop == body:
            self._lines[-1] += f", !llvm.loop {self.unit.aligned_loop()}"
        self.begin(done)

    @contextmanager
    def at(self, location: Location | None) -> Iterator[None]:
        """For the code of an op that is written later than its place: faults are still reported there."""
        outer, self.location = self.location, location
        yield
        self.location = outer

    def _fault(self, message: str, values: Sequence[str]) -> str:
        self.unit.faults.append(abi.Fault(message, self.location))
        details = "".join(f", i64 {value}" for value in (*values, "0", "0", "0")[:3])
        return f"call void @tilery_fail(ptr %ctx, i32 {len(self.unit.faults) - 1}{details})"

    def require(self, condition: str, message: str, *values: str) -> None:
        """Faults unless the condition holds. `message` shows the i64 `values` as {0}, {1} and {2}."""
        if condition == "true" or ("required", condition) in self.known:
            return
        self.known["required", condition] = True
        passed, failed = self.label(), self.label()
        self.branch(condition, passed, failed)
        self.begin(failed)
        self.do(self._fault(message, values))
        self.jump("fault")
        self.begin(passed)

    def propagate(self, call: str) -> None:
        """Makes a call that returns a status, and passes a fault on."""
        passed = self.label()
        self.branch(self.emit(f"icmp eq i32 {self.emit(call)}, 0"), passed, "fault")
        self.begin(passed)

    def has_stack_for(self, size: int) -> bool:
        return self._stack_bytes + size <= _STACK_BUDGET

    def scratch(self, size: int) -> str:
        """Memory that lasts as long as this call of the function."""
        name = self.name()
        if size > _ALWAYS_ON_STACK and not self.has_stack_for(size):
            self._heap.append((name, size))
        else:
            self._stack_bytes += size
            self._allocas.append(f"  {name} = alloca [{max(size, 1)} x i8], align {64 if size >= 32 else 16}")
        return name

    def large_scratch(self, size: int) -> str:
        """Stack memory out of `buffer_room`."""
        name = self.name()
        self.buffer_room -= size
        self._allocas.append(f"  {name} = alloca [{size} x i8], align 64")
        return name

    def scratch_for(self, llvm_type: str) -> str:
        """Stack memory for a value whose layout only LLVM knows."""
        name = self.name()
        self._allocas.append(f"  {name} = alloca {llvm_type}")
        return name

    def fuel(self) -> str:
        """The function's copy of the fuel in its context (see `polls`), which LLVM can keep in a register."""
        self._fuel = self._fuel or self.scratch(8)
        return self._fuel

    def finish(self, symbol: str, parameters: str, linkage: str = "internal ") -> None:
        """Adds the function to the unit. Its body must have jumped to `done`."""
        body, self._lines = self._lines, []
        if self._fuel:
            self.do(f"%shared_fuel = getelementptr i8, ptr %ctx, i64 {abi.FUEL_OFFSET}")
            self.do(f"store i64 {self.emit('load i64, ptr %shared_fuel')}, ptr {self._fuel}")
        for name, size in self._heap:
            self.do(f"{name} = call ptr @tilery_alloc(ptr %ctx, i64 {min(size, 2**63 - 1)})")
            self.require(self.emit(f"icmp ne ptr {name}, null"), f"cannot allocate {size} bytes")
        self._lines += body
        self.begin("done")
        if self._fuel:
            self.do(f"store i64 {self.emit(f'load i64, ptr {self._fuel}')}, ptr %shared_fuel")
        for name, _ in self._heap:
            self.do(f"call void @tilery_free(ptr %ctx, ptr {name})")
        self.do("ret i32 0")
        self.begin("fault")
        self.do("ret i32 1")
        header = f"define {linkage}i32 @{symbol}(ptr noalias nocapture %ctx, {parameters}) nounwind {{"
        self.unit.define("\n".join([header, *self._allocas, *self._lines, "}"]))
