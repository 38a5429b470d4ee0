"""Changes how the iterations of a loop come by their buffers."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from tilery import ir
from tilery.affine import AffineMap, dim, symbol
from tilery.analysis.aliasing.views import VIEWS
from tilery.dialects import affine, arith, bounds, func, linalg, memref, scf
from tilery.dialects.memref.layouts import has_identity_layout, memory_space_of
from tilery.dialects.tilery.addresses import Apart, OneToOne
from tilery.ir import Effect, Index, Operation, Value
from tilery.ir.symbols import symbol_references, unused_symbol_name
from tilery.rewrite import Rewriter
from tilery.transforms.builders.buffers import Storage
from tilery.transforms.builders.retyping import check_layout_can_change, replace_by_view

_QUERIES = (Apart, OneToOne, memref.Dim, memref.Rank)  # they don't touch the elements
_SEQUENTIAL_LOOPS = (scf.For, affine.For)
_PARALLEL_LOOPS = (scf.Forall, scf.Parallel, affine.Parallel, linalg.StructuredOp)


def _storage_of(op: memref.Allocation) -> Storage:
    if not has_identity_layout(op.result.type):
        raise op.refusal("the buffer must have no layout")
    return Storage(isinstance(op, memref.Alloca), memory_space_of(op.result.type), op.alignment)


def multibuffer(rewriter: Rewriter, op: memref.Alloc, factor: int, *, trust: bool = False) -> Operation:
    """Gives `factor` consecutive iterations a part each of a larger buffer, whose allocation is returned.

    No iteration may read what an earlier one has left. With `trust`, that is not checked.
    """
    storage, buffer = _storage_of(op), op.result
    frees = [user for user in buffer.users if isinstance(user, memref.Dealloc)]
    users = sorted((user for user in buffer.users if user not in frees), key=ir.program_order)
    around = [outer for outer in users[0].ancestors() if not outer.contains(op)] if users else []
    loops = [o for o in around if isinstance(o, _SEQUENTIAL_LOOPS) and all(map(o.contains, users))]
    if not loops:
        raise op.refusal("no scf.for or affine.for after the allocation holds all the uses of the buffer")
    loop = loops[0]
    first = next((user for user in users if not isinstance(user, _QUERIES)), None)
    if first and not trust and not (first.parent_op is loop and _overwrites(first, buffer)):
        raise first.refusal(
            "an iteration may read what an earlier one has left: its first use of the buffer must be "
            "a copy or a fill of all of it"
        )
    check_layout_can_change(buffer)
    inside = rewriter.at_start(loop.body.block)
    turn = affine.apply(inside, dim(0) % factor, _iteration_number(inside, loop))
    sizes = op.mixed_sizes
    larger = storage.allocate(rewriter.before(op), [factor, *sizes], buffer.type.element)
    for free in frees:
        rewriter.set_operand(free, 0, larger)
    part = memref.subview(inside, larger, [turn, *[0] * len(sizes)], [1, *sizes], dropped=[0])
    replace_by_view(rewriter, buffer, part)
    rewriter.erase(op)
    assert larger.op is not None
    return larger.op


def _overwrites(user: Operation, buffer: Value) -> bool:
    is_whole_write = isinstance(user, memref.Copy | linalg.Copy | linalg.Fill)
    return is_whole_write and user.operands[1] is buffer and user.operands[0] is not buffer


def _iteration_number(rewriter: Rewriter, loop: scf.For | affine.For) -> Index:
    """Or that plus a constant, where an affine loop has several lower bounds."""
    if isinstance(loop, affine.For):
        first = loop.lower_bound_map.with_results(loop.lower_bound_map.results[:1])
        (lower,) = affine.apply_map(rewriter, first, loop.lower_bound_operands)
        return affine.floordiv(rewriter, affine.sub(rewriter, loop.induction_var, lower), loop.step)
    if not loop.is_plain:
        distance = rewriter.value(arith.SubI(loop.induction_var, loop.lower_bound))
        count = rewriter.value(arith.DivUI(distance, loop.step))
        return count if count.type is ir.INDEX else rewriter.value(arith.IndexCastUI(count, result=ir.INDEX))
    number = AffineMap(2, 1, [(dim(0) - dim(1)) // symbol(0)])
    return affine.apply_map(rewriter, number, [loop.induction_var, loop.lower_bound, loop.step])[0]


def make_allocation_loop_independent(rewriter: Rewriter, op: memref.Allocation, count: int) -> Operation:
    """Replaces the buffer by a view, which is returned, of one whose sizes `count` loops don't change."""
    storage = _storage_of(op)
    nest = list(islice((outer for outer in op.ancestors() if isinstance(outer, scf.For)), max(count, 0)))
    if count < 1 or len(nest) < count:
        raise op.refusal(f"the op is inside {ir.plural(len(nest), 'scf.for')}, and 'num_loops' is {count}")
    check_layout_can_change(op.result)
    room = [_largest(op, size, nest) for size in op.mixed_sizes]
    here = rewriter.before(op)
    sizes = [affine.maximum(here, [dim(0), 0], affine.apply_map(here, *each)[0]) for each in room]
    larger = storage.allocate(here, sizes, op.result.type.element)
    for free in [user for user in op.result.users if isinstance(user, memref.Dealloc)]:
        rewriter.set_operand(free, 0, larger)
    view = memref.subview(here, larger, [0] * len(sizes), op.mixed_sizes)
    replace_by_view(rewriter, op.result, view)
    rewriter.erase(op)
    assert view.op is not None
    return view.op


def _largest(op: Operation, size: Index, nest: list[scf.For]) -> tuple[AffineMap, list[Index]]:
    """A bound on the size, as a map and its operands, which come from outside the nest."""
    same, outermost = AffineMap.identity(1), nest[-1]
    if isinstance(size, int) or not size.is_defined_inside(outermost):
        return same, [size]
    if (most := bounds.constant_bounds(size)[1]) is not None:
        return same, [most]
    candidates = [loop.upper_bound for loop in nest if loop.is_plain]
    candidates += size.op.operands if isinstance(size.op, affine.Min) else ()
    for bound in (each for each in candidates if not each.is_defined_inside(outermost)):
        if bounds.prove_lt(size, bound):
            return AffineMap(1, 0, [dim(0) - 1]), [bound]
        if bounds.prove_le(size, bound):
            return same, [bound]
    raise op.refusal("a size that depends on the loops has no bound that doesn't")


def alloca_to_global(rewriter: Rewriter, op: memref.Alloca) -> tuple[memref.GetGlobal, memref.Global]:
    """Only one run of the alloca at a time may need its buffer."""
    type, function = op.result.type, op.enclosing(func.Func)
    if function is None or function.parent_op is None or not type.is_static or op.operands:
        raise op.refusal("a global needs a type without dynamic sizes or strides, and a module to be in")
    uses = list(_uses_through_views(op.result))
    if escape := next((user for user, view in uses if _passes_on(user, view)), None):
        raise escape.refusal("the buffer may be passed on here, and outlast the next run of its allocation")
    if any(_may_read(user, view) for user, view in uses) and (reason := _why_runs_may_overlap(op)):
        raise op.refusal(f"{reason}, and its runs would share one global")
    name = unused_symbol_name(function.parent_op, "alloca")
    definition = memref.Global(name, "private", type, ir.UNIT, alignment=op.alignment)
    Rewriter(rewriter.listeners, loc=op.loc).at_start(function.block).insert(definition)
    lookup = memref.GetGlobal(name, result=type)
    rewriter.replace(op, lookup)
    return lookup, definition


def _uses_through_views(buffer: Value) -> Iterator[tuple[Operation, Value]]:
    views = [buffer]
    for view in views:
        for user in view.users:
            if isinstance(user, VIEWS):
                views.append(user.results[0])
            else:
                yield user, view


def _passes_on(user: Operation, view: Value) -> bool:
    is_stored = isinstance(user, memref.Store | affine.Store) and user.operands[0] is view
    return is_stored or user.has(ir.Trait.TERMINATOR) or any(ir.is_memref(r.type) for r in user.results)


def _may_read(user: Operation, view: Value) -> bool:
    effects = user.effects()
    return effects is None or (Effect.READ, view) in effects


def _why_runs_may_overlap(op: Operation) -> str | None:
    """Follows the calls that lead to the op."""
    *_, top = op.ancestors()
    places, own = [op], op.enclosing(func.Func)
    for place in places:
        if any(isinstance(outer, _PARALLEL_LOOPS) for outer in place.ancestors()):
            return "the allocation runs inside a parallel loop"
        if (function := place.enclosing(func.Func)) is None:
            continue
        if function is own and place is not op:
            return "the function is recursive"
        name = ir.SymbolRef((function.sym_name,))
        for user in (each for each in top.walk() if name in symbol_references(each) and each not in places):
            if not isinstance(user, func.Call):
                return f"@{function.sym_name} may be called from anywhere"
            places.append(user)
    return None
