"""Finds out whether a nest of loops updates a tensor that it carries in separate slices, and all of it."""

from __future__ import annotations

from typing import NamedTuple

from tilery.affine import Expr, const, simplify, symbols
from tilery.analysis.linear_forms.indices import IndexForms
from tilery.dialects import affine, scf, tensor
from tilery.ir import Operation, Value

CarryingLoop = scf.For | scf.Forall


class Partition(NamedTuple):
    """Each iteration takes `slice`, which no other one touches."""

    slice: tensor.ExtractSlice
    is_complete: bool  # whether the slices are known to make up the whole tensor


def _users(value: Value) -> list[Operation]:
    return [user for user, _ in value.uses if not isinstance(user, tensor.Dim)]


def _updated_slice(
    loop: CarryingLoop, position: int
) -> tuple[list[CarryingLoop], tensor.ExtractSlice] | None:
    """The loops that hand the tensor inward, and the one slice that the innermost reads and then replaces."""
    loops = [loop]
    users = _users(loop.iter_args[position])
    while isinstance(loop, scf.For) and len(users) == 1 and isinstance(users[0], CarryingLoop):
        inner = users[0]
        inner_position = inner.inits.index(loop.iter_args[position])
        result = inner.results[inner_position]
        if loop.yielded[position] is not result or len(_users(result)) != 1:
            return None
        loop, position = inner, inner_position
        loops.append(loop)
        users = _users(loop.iter_args[position])
    taken = [user for user in users if isinstance(user, tensor.ExtractSlice)]
    put = [user for user in users if isinstance(user, tensor.InsertsSlice)]
    if (len(taken), len(put), len(users)) != (1, 1, 2) or put[0].whole is not loop.iter_args[position]:
        return None
    if isinstance(loop, scf.For) and (
        put[0].results != (loop.yielded[position],) or len(_users(put[0].result)) != 1
    ):
        return None
    forms = IndexForms()
    lists = [
        [forms.of(index) for indices in op.mixed_lists for index in indices] for op in (taken[0], put[0])
    ]
    is_direct = taken[0].parent is loop.body.block and taken[0].has_unit_strides
    return (loops, taken[0]) if is_direct and lists[0] == lists[1] else None


def find_partition(loop: CarryingLoop, position: int) -> Partition | None:
    """For the loop's init at `position`, if each iteration puts back an update of the slice that it takes."""
    found = _updated_slice(loop, position)
    return None if found is None else partition_of(loop.inits[position], *found)


def partition_of(whole: Value, loops: list[CarryingLoop], taken: tensor.ExtractSlice) -> Partition | None:
    """For a slice, directly in the innermost of these loops, of a tensor that has the sizes of `whole`."""
    forms, loop = IndexForms(), loops[0]
    offsets, sizes = ([forms.of(index) for index in indices] for indices in taken.mixed_lists[:2])
    extents = [forms.size(whole, d, loop) for d in range(len(sizes))]
    covered = [offset is const(0) and size is extent for offset, size, extent in zip(offsets, sizes, extents)]
    is_complete = True
    for each in loops:
        for variable, bounds, trips in zip(each.induction_vars, each.ranges, each.static_trip_counts):
            counter = _Counter(forms, forms.of(variable), *map(forms.of, bounds))
            is_fixed = all(forms.is_fixed_in(forms.of(bound), loop) for bound in bounds)
            followed = [
                d for d in range(len(sizes)) if is_fixed and counter.separates(offsets[d], sizes[d], loop)
            ]
            if followed:
                d = followed[0]
                covered[d] = counter.covers(offsets[d], sizes[d], extents[d])
            elif trips != 1:
                if isinstance(each, scf.For):
                    return None
                is_complete = False  # the iterations of a forall are apart by its own rules
    return Partition(taken, is_complete and all(covered))


class _Counter(NamedTuple):
    """One dimension of a loop."""

    forms: IndexForms
    variable: Expr
    lower: Expr
    upper: Expr
    step: Expr

    def _at(self, expr: Expr, position: Expr) -> Expr:
        return simplify(expr.replace((), [*symbols(self.variable.value), position]))

    def _start(self, offset: Expr) -> Expr | None:
        """The offset, but for any clamping, if that is a multiple of the variable."""
        moving = [option for option in self.forms.options(offset) if self.variable in option.walk()]
        if len(moving) != 1 or moving[0] is not simplify(self.variable * self._at(moving[0], const(1))):
            return None
        return moving[0]

    def _limits(self, size: Expr) -> frozenset[Expr]:
        """What the size is the least of, if it is positive."""
        positive = self.forms.options(size, affine.Max) - {const(0)}
        return self.forms.options(next(iter(positive)) if len(positive) == 1 else size)

    def separates(self, offset: Expr, size: Expr, nest: Operation) -> bool:
        """Whether slices at different values of the variable never overlap in this dimension."""
        start = self._start(offset)
        if start is None:
            return False
        stride = self._at(start, self.step)
        is_unclamped = start is offset or all(
            option is start or simplify(option - offset) in self._limits(size)
            for option in self.forms.options(offset)
        )
        return is_unclamped and self.forms.is_fixed_in(stride, nest) and stride in self._limits(size)

    def covers(self, offset: Expr, size: Expr, extent: Expr) -> bool:
        """Given that they don't overlap: whether they leave no gap."""
        start = self._start(offset)
        assert start is not None
        scale, stride, end = (self._at(start, position) for position in (const(1), self.step, self.upper))
        reaches_end = (
            end is extent
            or (end.is_constant and extent.is_constant and end.value >= extent.value)
            or self.upper is simplify(extent.ceildiv(scale))
            or scale is simplify(extent.ceildiv(self.upper))
        )
        is_tight = self._limits(size) <= {stride, simplify(extent - offset)}
        return (
            self.lower is const(0)
            and reaches_end
            and is_tight
            and self.forms.options(offset) <= {start, extent}
        )
