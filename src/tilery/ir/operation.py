"""The IR graph: values, operations, blocks and regions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar, overload

from tilery.ir.diagnostics import Error, Location, Refusal
from tilery.ir.interning import Attribute
from tilery.ir.types import Type

OpT = TypeVar("OpT", bound="Operation")


class Trait:
    """Bits of `Operation.traits`."""

    NO_EFFECT = 1 << 0  # touches no memory, but may fault (a division)
    SPECULATABLE = 1 << 1  # never faults, so it may run where the program would not have run it
    PURE = NO_EFFECT | SPECULATABLE
    RECURSIVE_EFFECTS = 1 << 2  # has the effects of the ops in its regions, and no others
    COMMUTATIVE = 1 << 3
    CONSTANT = 1 << 4  # has `constant_value()`
    ELEMENTWISE = 1 << 5  # applies to vectors and tensors lane by lane
    TERMINATOR = 1 << 6
    NO_TERMINATOR = 1 << 7  # its blocks need none
    ISOLATED = 1 << 8  # its regions use no value from outside
    GRAPH_REGIONS = 1 << 9  # a use may come before its definition
    SYMBOL = 1 << 10
    SYMBOL_TABLE = 1 << 11
    AFFINE_SCOPE = 1 << 12
    UNKNOWN = 1 << 13  # of an unregistered dialect


class Effect(Enum):
    READ = "read"
    WRITE = "write"
    ALLOCATE = "allocate"
    FREE = "free"


class Value:
    """The result of `op`, or (when `op` is None) an argument of a block."""

    __slots__ = ("_block", "index", "op", "type", "users")

    def __init__(self, type: Type, op: Operation | None, index: int, block: Block | None = None) -> None:
        self.type, self.op, self.index, self._block = type, op, index, block
        self.users: dict[Operation, int] = {}  # how many operands of each user this value is

    @property
    def block(self) -> Block:
        """The block that defines the value."""
        block = self._block if self.op is None else self.op.parent
        assert block is not None, "the value's op is in no block"
        return block

    @property
    def owner(self) -> Operation | None:
        """The defining op, or the op in whose region the value is an argument."""
        return self.op or (self._block.parent_op if self._block else None)

    @property
    def uses(self) -> list[tuple[Operation, int]]:
        return [(op, i) for op in self.users for i, operand in enumerate(op.operands) if operand is self]

    @property
    def has_one_use(self) -> bool:
        return len(self.users) == 1 and sum(self.users.values()) == 1

    @property
    def constant(self) -> Attribute | None:
        op = self.op
        return op.constant_value() if op is not None and op.traits & Trait.CONSTANT else None

    def defined_by(self, kind: type[OpT]) -> OpT | None:
        return self.op if isinstance(self.op, kind) else None

    def is_defined_inside(self, op: Operation) -> bool:
        parent = self.block.parent_op
        return parent is not None and op.contains(parent)

    def __repr__(self) -> str:
        return f"<{f'result of {self.op.name}' if self.op else 'argument'} #{self.index}: {self.type}>"


class Operation:
    """An op. `tilery.ir.Op` is the base for declaring one."""

    __slots__ = (
        "attrs",
        "loc",
        "next",
        "operands",
        "order",
        "parent",
        "prev",
        "regions",
        "results",
        "successors",
    )
    name: str
    traits: ClassVar[int] = 0
    attrs: dict[str, Attribute]
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    regions: tuple[Region, ...]
    successors: tuple[Block, ...]
    loc: Location | None
    parent: Block | None
    prev: Operation | None
    next: Operation | None
    order: float

    @classmethod
    def create(
        cls,
        operands: Iterable[Value] = (),
        result_types: Iterable[Type] = (),
        attrs: dict[str, Attribute] | None = None,
        regions: Iterable[Region] = (),
        successors: Iterable[Block] = (),
        loc: Location | None = None,
    ) -> Self:
        """Builds the op from its generic parts."""
        self = cls.__new__(cls)
        self._initialize(operands, {} if attrs is None else attrs, regions, successors, loc)
        self._set_result_types(result_types)
        return self

    def _initialize(
        self,
        operands: Iterable[Value],
        attrs: dict[str, Attribute],
        regions: Iterable[Region],
        successors: Iterable[Block],
        loc: Location | None,
    ) -> None:
        self.attrs, self.loc, self.successors, self.results = attrs, loc, tuple(successors), ()
        self.parent = self.prev = self.next = None
        self.operands = tuple(operands)
        for value in self.operands:
            users = value.users
            users[self] = users[self] + 1 if self in users else 1
        self.regions = tuple(regions)
        for region in self.regions:
            region.parent = self

    def _set_result_types(self, types: Iterable[Type]) -> None:
        self.results = tuple([Value(type, self, i) for i, type in enumerate(types)])

    if TYPE_CHECKING:
        result: _SoleResult  # a declaration may name a result `result` too
    else:

        @property
        def result(self):
            (result,) = self.results
            return result

    @property
    def dialect(self) -> str:
        return self.name.partition(".")[0]

    @property
    def parent_op(self) -> Operation | None:
        block = self.parent
        return block.parent.parent if block is not None and block.parent is not None else None

    @property
    def block(self) -> Block:
        """The block that holds the op."""
        assert self.parent is not None, f"{self.name} is in no block"
        return self.parent

    @property
    def is_unused(self) -> bool:
        return not any(result.users for result in self.results)

    def has(self, trait: int) -> bool:
        return self.traits & trait == trait

    def ancestors(self) -> Iterator[Operation]:
        op = self.parent_op
        while op is not None:
            yield op
            op = op.parent_op

    def enclosing(self, kind: type[OpT]) -> OpT | None:
        return next((op for op in self.ancestors() if isinstance(op, kind)), None)

    def contains(self, other: Operation) -> bool:
        """Whether `other` is this op or is nested in it."""
        op: Operation | None = other
        while op is not self and op is not None and self.regions:
            op = op.parent_op
        return op is self

    def is_before(self, other: Operation) -> bool:
        """Compares two ops of one block."""
        if not self.block.ordered:
            self.block.renumber()
        return self.order < other.order

    @overload
    def walk(self, *, post_order: bool = False) -> list[Operation]: ...
    @overload
    def walk(self, kind: type[OpT], *, post_order: bool = False) -> list[OpT]: ...
    def walk(self, kind: type[Any] | None = None, *, post_order: bool = False) -> list[Any]:
        """This op and all nested ones, in program order. Any that is erased later has no `parent`."""
        found, stack = [], [self]
        while stack:
            op = stack.pop()
            found.append(op)
            if op.regions:
                nested = []
                for region in op.regions:
                    for block in region.blocks:
                        child = block.first
                        while child is not None:  # twice as quick as the block's iterator
                            nested.append(child)
                            child = child.next
                stack += nested if post_order else reversed(nested)
        if post_order:
            found.reverse()
        return found if kind is None else [op for op in found if isinstance(op, kind)]

    def set_operands(self, values: Iterable[Value]) -> None:
        old, self.operands = self.operands, tuple(values)
        for value in self.operands:
            value.users[self] = value.users.get(self, 0) + 1
        for value in old:
            value.users[self] -= 1
            if not value.users[self]:
                del value.users[self]

    def set_operand(self, index: int, value: Value) -> None:
        self.set_operands((*self.operands[:index], value, *self.operands[index + 1 :]))

    def detach(self) -> None:
        block = self.parent
        if block is None:
            return
        if self.prev is None:
            block.first = self.next
        else:
            self.prev.next = self.next
        if self.next is None:
            block.last = self.prev
        else:
            self.next.prev = self.prev
        self.parent = self.prev = self.next = None

    def erase(self) -> None:
        """Removes the op and all that is nested in it. Its results must have no uses left."""
        for result in self.results:
            for user in result.users:
                if not self.contains(user):
                    raise self.error("can't be erased while it is in use").note("it is used here", user.loc)
        for op in self.walk() if self.regions else (self,):
            op.set_operands(())
            op.detach()

    def clone(self, mapping: dict[Value, Value] | None = None) -> Self:
        """A copy in no block. `mapping` replaces operands, and learns the copy of each value."""
        mapping = {} if mapping is None else mapping
        operands = [mapping.get(value, value) for value in self.operands]
        regions = [region.clone(mapping) for region in self.regions]
        copy = self.create(
            operands, types_of(self.results), dict(self.attrs), regions, self.successors, self.loc
        )
        if self.traits & Trait.UNKNOWN:
            vars(copy).update(vars(self))
        mapping.update(zip(self.results, copy.results))
        return copy

    def error(self, message: str) -> Error:
        return Error(f"'{self.name}' op {message}", self.loc)

    def refusal(self, reason: str) -> Refusal:
        return Refusal(reason, self.loc)

    def effects(self) -> Sequence[tuple[Effect, Value | None]] | None:
        """What the op itself, apart from nested ops, does to memory; None if it may do anything."""
        return () if self.traits & (Trait.NO_EFFECT | Trait.RECURSIVE_EFFECTS) else None

    def is_speculatable(self) -> bool:
        """Whether the op itself can never fault."""
        return bool(self.traits & Trait.SPECULATABLE)

    def nonsense(self) -> str | None:
        """Why the op can't run although it verifies, as it must wherever MLIR's verifier accepts it."""
        return None

    def constant_value(self) -> Attribute:
        return self.attrs["value"]

    def __repr__(self) -> str:
        return f"<{self.name} at {self.loc}>"


class _SoleResult(Protocol):
    def __get__(self, op: Any, owner: Any = None) -> Value: ...


class Block:
    __slots__ = ("args", "first", "last", "ordered", "parent", "symbols")

    def __init__(self, arg_types: Iterable[Type] = ()) -> None:
        self.args = [Value(type, None, i, self) for i, type in enumerate(arg_types)]
        self.first: Operation | None = None
        self.last: Operation | None = None
        self.parent: Region | None = None
        self.ordered = True
        self.symbols: dict[str, Operation] | None = None  # a cache for `lookup_symbol`

    def __iter__(self) -> Iterator[Operation]:
        """The ops in order. The current one may be erased or moved."""
        op = self.first
        while op is not None:
            following = op.next
            yield op
            op = following

    @property
    def parent_op(self) -> Operation | None:
        return None if self.parent is None else self.parent.parent

    @property
    def terminator(self) -> Operation:
        assert self.last is not None, "the block is empty"
        return self.last

    def without_terminator(self) -> list[Operation]:
        return list(self)[:-1]

    def ancestor_of(self, op: Operation | None) -> Operation | None:
        """The op of this block that is `op` or holds it."""
        while op is not None and op.parent is not self:
            op = op.parent_op
        return op

    def add_arg(self, type: Type, index: int | None = None) -> Value:
        value = Value(type, None, len(self.args), self)
        self.args.insert(len(self.args) if index is None else index, value)
        self._number_args()
        return value

    def erase_arg(self, index: int) -> None:
        assert not self.args[index].users, "the argument is still in use"
        del self.args[index]
        self._number_args()

    def _number_args(self) -> None:
        for i, arg in enumerate(self.args):
            arg.index = i

    def insert(self, op: OpT, before: Operation | None = None) -> OpT:
        """Puts `op` before an op of this block, or at the end, taking it from wherever it was."""
        if op is before:
            return op
        assert before is None or before.parent is self, "the insertion point was erased or moved"
        if op.parent is not None:
            op.detach()
        previous = self.last if before is None else before.prev
        op.parent, op.prev, op.next = self, previous, before
        low = 0.0 if previous is None else previous.order
        if previous is None:
            self.first = op
        else:
            previous.next = op
        if before is None:
            self.last, op.order = op, low + 1.0
        else:
            before.prev, op.order = op, (low + before.order) / 2
            self.ordered = self.ordered and low < op.order < before.order
        return op

    def renumber(self) -> None:
        for i, op in enumerate(self, 1):
            op.order = float(i)
        self.ordered = True


class Region:
    __slots__ = ("blocks", "parent")

    def __init__(self, *blocks: Block) -> None:
        self.blocks: list[Block] = []
        self.parent: Operation | None = None
        for block in blocks:
            self.append(block)

    @property
    def block(self) -> Block:
        """The entry block."""
        return self.blocks[0]

    def append(self, block: Block) -> Block:
        """Adds a block, taking it from wherever it was."""
        if block.parent is not None:
            block.parent.blocks.remove(block)
        block.parent = self
        self.blocks.append(block)
        return block

    def take(self) -> Region:
        """Moves the blocks into a new region, for another op to own."""
        return Region(*self.blocks)

    def clone(self, mapping: dict[Value, Value] | None = None) -> Region:
        mapping = {} if mapping is None else mapping
        copies = {block: Block(types_of(block.args)) for block in self.blocks}
        for block, copy in copies.items():
            mapping.update(zip(block.args, copy.args))
        pairs = [(op, copy.insert(op.clone(mapping))) for block, copy in copies.items() for op in block]
        if len(copies) > 1 or (self.parent and self.parent.traits & (Trait.GRAPH_REGIONS | Trait.UNKNOWN)):
            # Here a use may have been copied before its definition.
            for old, new in (pair for op, twin in pairs for pair in zip(op.walk(), twin.walk())):
                new.set_operands([mapping.get(value, value) for value in old.operands])
                new.successors = tuple(copies.get(block, block) for block in new.successors)
        return Region(*copies.values())


def program_order(op: Operation) -> list[float]:
    """A key that sorts the ops of one function as its text does."""
    path = [each for each in (op, *op.ancestors()) if each.parent is not None]
    for each in path:
        if not each.block.ordered:
            each.block.renumber()
    return [each.order for each in reversed(path)]


def types_of(values: Iterable[Value]) -> tuple[Type, ...]:
    return tuple([value.type for value in values])


def captured_values(op: Operation) -> list[Value]:
    """The values from outside `op` that its regions use."""
    nested = op.walk()[1:]
    inside = {op, *nested}
    used = (v for user in nested for v in user.operands if v.owner not in inside or v.op is op)
    return list(dict.fromkeys(used))
