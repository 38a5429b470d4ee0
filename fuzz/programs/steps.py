"""Random steps of a schedule, each drawn to suit the IR that the steps before it have left."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fuzz.programs.text import listed
from tilery.dialects import bounds, func, linalg, scf, tensor
from tilery.ir import DYNAMIC, Operation, is_tensor
from tilery.schedule.wiring import PATTERN_SETS

ANY = "!transform.any_op"
_MOST_LANES = 2048
_PASSES = """canonicalize cse loop-invariant-code-motion lower-affine linalg-generalize-named-ops
linalg-specialize-generic-ops linalg-fuse-elementwise-ops linalg-fold-unit-extent-dims
eliminate-empty-tensors resolve-shaped-type-result-dims empty-tensor-to-alloc-tensor convert-linalg-to-loops
fold-memref-alias-ops""".split()
_PATTERN_SETS = sorted(kind.name for kind in PATTERN_SETS.everything())
_STRATEGIES = {
    "lower_contraction": ["dot", "outerproduct", "parallelarith"],
    "lower_multi_reduction": ["innerparallel", "innerreduction"],
    "lower_transpose": ["eltwise", "shuffle_1d"],
}


class Scene:
    """The IR as it stands, and the lines of the step being written."""

    def __init__(self, rng: random.Random, root: Operation, longest: int, prefix: str) -> None:
        self.rng, self.longest, self._prefix = rng, longest, prefix
        self.ops = [op for op in root.walk() if op is not root]
        self.lines: list[str] = []

    def names(self, count: int) -> list[str]:
        return [f"%{self._prefix}_{len(self.lines)}_{i}" for i in range(count)]

    def step(self, text: str, results: int | Sequence[str], *operands: str) -> list[str]:
        """Adds `transform.{text}` with a functional type, in which handles have any type unless given."""
        types = [ANY] * results if isinstance(results, int) else results
        names = self.names(len(types))
        signature = f"({listed(operands or [ANY])}) -> ({listed(types)})"
        self.lines.append(f"{listed(names)}{' = ' * bool(names)}transform.{text} : {signature}")
        return names

    def update(self, text: str) -> None:
        self.lines.append(f"transform.{text} : {ANY}")

    def handle(self, op: Operation, *, typed: bool = False) -> str:
        """Finds the op again by its name, and its place among the ops of that name."""
        peers = [other for other in self.ops if other.name == op.name]
        type = _typed(op.name) if typed else ANY
        (found,) = self.step(f'structured.match ops{{["{op.name}"]}} in %root', [type])
        if len(peers) == 1:
            return found
        peers.sort(key=_end_order(self.ops).__getitem__)
        return self.step(f"split_handle {found}", [type] * len(peers), type)[peers.index(op)]

    def flags(self, *names: str) -> str:
        return f"{{{listed(name for name in names if self.rng.random() < 0.35)}}}"

    def sizes(self, count: int, zeros: float = 0.3) -> list[int]:
        """Of tiles. One at least isn't zero."""
        choices = [1, 2, 2, 3, 4, 4, 5, 8] if self.longest < 100 else [4, 8, 16, 24, 32]
        sizes = [0 if self.rng.random() < zeros else self.rng.choice(choices) for _ in range(count)]
        return sizes if any(sizes) or not count else self.sizes(count, zeros)

    def order(self, count: int) -> list[int]:
        return self.rng.sample(range(count), count)


def _typed(name: str) -> str:
    return f'!transform.op<"{name}">'


def _end_order(ops: list[Operation]) -> dict[Operation, int]:
    """A match lists an op after those nested in it."""
    start = {op: i for i, op in enumerate(ops)}
    ordered = sorted(ops, key=lambda op: (max(start[nested] for nested in op.walk()), -start[op]))
    return {op: i for i, op in enumerate(ordered)}


Writer = Callable[[Scene, Any], None]


class Kind(NamedTuple):
    name: str
    weight: float
    suits: Callable[[Any], object]
    write: Writer


KINDS: list[Kind] = []


def _kind(weight: float, suits: Callable[[Any], object]) -> Callable[[Writer], Writer]:
    def register(write: Writer) -> Writer:
        KINDS.append(Kind(write.__name__.lstrip("_"), weight, suits, write))
        return write

    return register


def _is(*classes: type) -> Callable[[Any], bool]:
    return lambda op: isinstance(op, classes)


def _loops(op: Any) -> int:
    """How many loops tiling sees in the op."""
    if isinstance(op, linalg.StructuredOp):
        return op.num_loops
    if isinstance(op, linalg.Pack):
        return op.source.type.rank
    return (
        op.results[0].type.rank
        if isinstance(op, linalg.UnPack | linalg.Softmax | tensor.Pad) and op.results
        else 0
    )


def _structured(op: Any) -> bool:
    return isinstance(op, linalg.StructuredOp) and op.num_loops > 0


def _reduces(op: Any) -> bool:
    return _structured(op) and bool(op.reduction_dims)


def _named(*parts: str) -> Callable[[Any], bool]:
    return lambda op: _structured(op) and any(part in op.name for part in parts)


def _parallel_sizes(scene: Scene, op: Any) -> list[int]:
    """Now and then they cut a reduction too, which must be refused."""
    sizes, serial = scene.sizes(_loops(op)), op.reduction_dims if _structured(op) else ()
    kept = [0 if i in serial else size for i, size in enumerate(sizes)]
    return kept if any(kept) and scene.rng.random() < 0.9 else sizes


@_kind(10, _loops)
def _tile_using_for(scene: Scene, op: Any) -> None:
    sizes = scene.sizes(_loops(op))
    order = f" interchange = {scene.order(len(sizes))}" if scene.rng.random() < 0.3 else ""
    text = f"structured.tile_using_for {scene.handle(op)} tile_sizes {sizes}{order}"
    scene.step(text, 1 + sum(map(bool, sizes)))


@_kind(1, lambda op: _structured(op) and len(op.reduction_dims) < op.num_loops)
def _tile_parallel_loops(scene: Scene, op: Any) -> None:
    sizes = [0 if i in op.reduction_dims else size for i, size in enumerate(scene.sizes(op.num_loops, 0))]
    scene.step(f"structured.tile_using_for {scene.handle(op)} tile_sizes {sizes}", 1 + sum(map(bool, sizes)))


@_kind(5, _loops)
def _tile_using_forall(scene: Scene, op: Any) -> None:
    how = scene.rng.choice(["tile_sizes", "num_threads"])
    scene.step(f"structured.tile_using_forall {scene.handle(op)} {how} {_parallel_sizes(scene, op)}", 2)


@_kind(6, _loops)
def _fuse(scene: Scene, op: Any) -> None:
    flags = scene.flags("use_forall", "apply_cleanup")
    sizes = _parallel_sizes(scene, op) if "forall" in flags else scene.sizes(_loops(op))
    order = f" interchange {scene.order(len(sizes))}" if scene.rng.random() < 0.2 else ""
    loops = 1 if "forall" in flags else sum(map(bool, sizes))
    scene.step(f"structured.fuse {scene.handle(op)} tile_sizes {sizes}{order} {flags}", 1 + loops)


def _loops_that_use(op: Any) -> list[Operation]:
    if not any(is_tensor(result.type) for result in op.results) or op.dialect not in ("linalg", "tensor"):
        return []
    around = (outer for result in op.results for user in result.users for outer in (user, *user.ancestors()))
    return [loop for loop in around if isinstance(loop, scf.For | scf.Forall) and loop not in op.ancestors()]


@_kind(8, _loops_that_use)
def _fuse_into_containing_op(scene: Scene, op: Any) -> None:
    handles = scene.handle(op), scene.handle(scene.rng.choice(_loops_that_use(op)))
    scene.step(f"structured.fuse_into_containing_op {handles[0]} into {handles[1]}", 2, ANY, ANY)


@_kind(6, _reduces)
def _tile_reduction(scene: Scene, op: Any) -> None:
    sizes = [size * (i in op.reduction_dims) for i, size in enumerate(scene.sizes(op.num_loops, 0))]
    loop, how = scene.rng.choice([("for", "tile_sizes"), ("forall", "num_threads")])
    scene.step(
        f"structured.tile_reduction_using_{loop} {scene.handle(op)} by {how} = {sizes}", len(op.inits) + 3
    )


@_kind(6, _reduces)
def _split_reduction(scene: Scene, op: Any) -> None:
    mode = scene.rng.choice(["", "", ", inner_parallel", ", use_scaling_algorithm", ", use_alloc"])
    position = scene.rng.randint(0, min(init.type.rank for init in op.inits))
    options = f"split_factor = {scene.rng.choice([2, 3, 4, 8])}, insert_split_dimension = {position}{mode}"
    scene.step(f"structured.split_reduction {scene.handle(op)} {{{options}}}", 4)


@_kind(2, _structured)
def _split(scene: Scene, op: Any) -> None:
    where = f"after {scene.rng.randint(1, 5)} {{dimension = {scene.rng.randrange(op.num_loops)}}}"
    handle = scene.handle(op)
    scene.lines.append(f"{scene.names(1)[0]} = transform.structured.split {handle} {where} : {ANY}")


@_kind(2, lambda op: _structured(op) and isinstance(op, linalg.Generic))
def _interchange(scene: Scene, op: Any) -> None:
    scene.step(
        f"structured.interchange {scene.handle(op)} iterator_interchange = {scene.order(op.num_loops)}", 1
    )


@_kind(5, _structured)
def _pad(scene: Scene, op: Any) -> None:
    rng = scene.rng
    loops = sorted(rng.sample(range(op.num_loops), rng.randint(1, op.num_loops)))
    multiples = f"pad_to_multiple_of {scene.sizes(len(loops), 0)} " if rng.random() < 0.7 else ""
    copy = rng.choice(["bufferization.materialize_in_destination", "linalg.copy", "none"])
    options = f'padding_dimensions = {loops}, copy_back_op = "{copy}"'
    options += f", nofold_flags = {[rng.randint(0, 1) for _ in op.operands]}"
    scene.step(f"structured.pad {scene.handle(op)} {multiples}{{{options}}}", 3)


@_kind(2, _structured)
def _pad_tiling_interface(scene: Scene, op: Any) -> None:
    sizes = f"padding_sizes {scene.sizes(op.num_loops)} pad_to_multiple_of"
    scene.step(f"structured.pad_tiling_interface {scene.handle(op)} to {sizes}", 2)


@_kind(12, lambda op: isinstance(op, tensor.Pad) and isinstance(op.parent_op, scf.For))
def _hoist_pad(scene: Scene, op: Any) -> None:
    order = f", transpose by {scene.order(op.result.type.rank)}" if scene.rng.random() < 0.4 else ""
    scene.step(f"structured.hoist_pad {scene.handle(op)} by {scene.rng.randint(1, 2)} loops{order}", 1)


@_kind(4, lambda op: _structured(op) and op.num_loops < 5)
def _pack(scene: Scene, op: Any) -> None:
    sizes = [min(size, 4) for size in scene.sizes(op.num_loops, 0.5)]
    scene.step(f"structured.pack {scene.handle(op)} packed_sizes = {sizes}", 1)


@_kind(2, _named("matmul", "contract"))
def _pack_greedily(scene: Scene, op: Any) -> None:
    options = f"matmul_packed_sizes = {scene.sizes(3, 0)} matmul_inner_dims_order = {scene.order(3)}"
    scene.step(f"structured.pack_greedily {scene.handle(op)} {options}", 1)


@_kind(6, lambda op: isinstance(op, linalg.Pack) and any(map(_structured, op.results[0].users)))
def _pack_transpose(scene: Scene, op: Any) -> None:
    handles = scene.handle(op), scene.handle(next(filter(_structured, op.results[0].users)))
    orders = f"outer_perm = {scene.order(_loops(op))} inner_perm = {scene.order(len(op.inner_dims_pos))}"
    scene.step(f"structured.pack_transpose {handles[0]} with_compute_op({handles[1]}) {orders}", 3, ANY, ANY)


@_kind(4, _is(linalg.Pack, linalg.UnPack))
def _lower_pack(scene: Scene, op: Any) -> None:
    made = ["tensor.empty", "linalg.transpose", "tensor.collapse_shape", "tensor.extract_slice"]
    if isinstance(op, linalg.Pack):
        made = ["tensor.pad", "tensor.expand_shape", "linalg.transpose"]
    name, handle = op.name.removeprefix("linalg."), scene.handle(op, typed=True)
    scene.step(f"structured.lower_{name} {handle}", list(map(_typed, made)), _typed(op.name))


def _extents(scene: Scene, op: Any) -> list[int]:
    """Sizes for vectors that will probably hold the op."""
    if isinstance(op, linalg.StructuredOp):
        found = {
            expr.value: (value, axis)
            for value, map in zip(op.operands, op.indexing_maps)
            for axis, expr in enumerate(map.results)
            if expr.is_dim
        }
        sources = [found[loop] for loop in range(op.num_loops)]
    else:
        sources = [(op.results[0], axis) for axis in range(_loops(op))]
    return [max(bounds.size_bounds(*source)[1] or scene.longest, 1) for source in sources]


@_kind(20, lambda op: _loops(op) and not isinstance(op, linalg.Softmax))
def _vectorize(scene: Scene, op: Any) -> None:
    rng = scene.rng
    sizes = [rng.choice([n, n, n + 1, 1 << (n - 1).bit_length()]) for n in _extents(scene, op)]
    if math.prod(sizes) > _MOST_LANES:
        _tile_using_for(scene, op)
        return
    is_static = not any(DYNAMIC in value.type.shape for value in op.operands)
    given = "" if is_static and rng.random() < 0.6 else f"vector_sizes {sizes} "
    flags = scene.flags("vectorize_nd_extract", *["create_named_contraction"] * ("matmul" in op.name))
    scene.update(f"structured.vectorize {scene.handle(op)} {given}{flags}")


def _is_small_function(op: Any) -> bool:
    nests = (
        [each.static_loop_sizes for each in op.walk(linalg.StructuredOp)] if isinstance(op, func.Func) else []
    )
    return bool(nests) and all(DYNAMIC in sizes or math.prod(sizes) <= _MOST_LANES for sizes in nests)


@_kind(5, _is_small_function)
def _vectorize_children(scene: Scene, op: Any) -> None:
    flags = scene.flags("vectorize_padding", "vectorize_nd_extract", "fold_type_extensions_into_contract")
    scene.step(f"structured.vectorize_children_and_apply_patterns {scene.handle(op)} {flags}", 1)


def _patterns(scene: Scene, op: Any, *, on_vectors: bool) -> None:
    lines = []
    for name in scene.rng.sample([name for name in _PATTERN_SETS if (".vector." in name) == on_vectors], 3):
        strategies = _STRATEGIES.get(name.rpartition(".")[2])
        lines.append(f"{name} lowering_strategy = {scene.rng.choice(strategies)}" if strategies else name)
    scene.update(f"apply_patterns to {scene.handle(op)} {{ {' '.join(lines)} }}")


def _has(dialect: str) -> Callable[[Any], bool]:
    return lambda op: isinstance(op, func.Func) and any(inner.dialect == dialect for inner in op.walk())


@_kind(6, _is(func.Func))
def _apply_patterns(scene: Scene, op: Any) -> None:
    _patterns(scene, op, on_vectors=False)


@_kind(16, _has("vector"))
def _apply_vector_patterns(scene: Scene, op: Any) -> None:
    _patterns(scene, op, on_vectors=True)


@_kind(5, _is(func.Func))
def _apply_registered_pass(scene: Scene, op: Any) -> None:
    name = scene.rng.choice(["canonicalize", scene.rng.choice(_PASSES), scene.rng.choice(_PASSES)])
    scene.step(f'apply_registered_pass "{name}" to {scene.handle(op)}', 1)


@_kind(3, _is(scf.For))
def _peel(scene: Scene, op: Any) -> None:
    scene.step(
        f"loop.peel {scene.handle(op, typed=True)} {scene.flags('peel_front = true')}", 2, _typed(op.name)
    )


@_kind(2, _is(scf.For))
def _unroll(scene: Scene, op: Any) -> None:
    name = scene.rng.choice(["unroll", "unroll", "unroll_and_jam"])
    scene.update(f"loop.{name} {scene.handle(op)} {{factor = {scene.rng.randint(2, 3)}}}")


def _siblings(op: Any) -> list[Operation]:
    is_loop = isinstance(op, scf.For | scf.Forall)
    return [other for other in op.block if other.name == op.name and other is not op] if is_loop else []


@_kind(4, _siblings)
def _fuse_sibling(scene: Scene, op: Any) -> None:
    handles = scene.handle(op), scene.handle(scene.rng.choice(_siblings(op)))
    scene.step(f"loop.fuse_sibling {handles[0]} into {handles[1]}", 1, ANY, ANY)


@_kind(1.5, _is(scf.Forall))
def _forall_to_for(scene: Scene, op: Any) -> None:
    scene.step(f"loop.forall_to_for {scene.handle(op)}", len(op.induction_vars))


@_kind(0.5, _is(scf.For))
def _outline(scene: Scene, op: Any) -> None:
    scene.step(f'loop.outline {scene.handle(op)} {{func_name = "outlined"}}', 2)


@_kind(2, _is(func.Func))
def _one_shot_bufferize(scene: Scene, op: Any) -> None:
    flags = scene.flags("bufferize_function_boundaries = true", 'memcpy_op = "linalg.copy"')
    scene.step(f"bufferization.one_shot_bufferize {scene.handle(op)} {flags}", 1)


def _plain(name: str, weight: float, suits: Callable[[Any], object], results: int | None = 1) -> None:
    """A step that takes only its target. Without `results`, its type is only the target's."""

    def write(scene: Scene, op: Any) -> None:
        text = f"{name} {scene.handle(op)}"
        if results is None:
            scene.update(text)
        else:
            scene.step(text, results)

    KINDS.append(Kind(name.removesuffix(" to").rpartition(".")[2], weight, suits, write))


_plain("structured.generalize", 2, lambda op: _structured(op) and not isinstance(op, linalg.Generic))
_plain("structured.specialize", 0.7, _is(linalg.Generic))
_plain("structured.scalarize", 1, lambda op: _structured(op) and DYNAMIC in op.static_loop_sizes)
_plain("structured.flatten_elementwise", 1, lambda op: _structured(op) and not op.reduction_dims)
_plain("structured.decompose", 4, _named("_2d", "nhwc", "nchw"))
_plain("structured.convert_conv2d_to_img2col", 10, _named("conv_2d"), 2)
_plain("structured.transpose_conv2d", 5, _named("fhwc"))
_plain("structured.transpose_matmul", 2, _named(".matmul", ".batch_matmul"))
_plain("structured.decompose_interface", 10, _is(linalg.Softmax))
_plain("structured.rewrite_in_destination_passing_style", 3, _is(tensor.Pad))
_plain("structured.insert_slice_to_copy", 1, _is(tensor.InsertSlice))
_plain("structured.convert_to_loops", 3, lambda op: _structured(op) and op.on_buffers)
_plain("structured.hoist_redundant_vector_transfers", 5, _has("vector"))
_plain("structured.hoist_redundant_vector_broadcasts", 1, _has("vector"))
_plain("structured.eliminate_empty_tensors", 1, _is(func.Func), None)
_plain("bufferization.eliminate_empty_tensors", 1, _is(func.Func), None)
_plain("bufferization.buffer_loop_hoisting", 3, _has("memref"), None)
_plain("memref.erase_dead_alloc_and_stores", 3, _has("memref"), 0)
_plain("loop.hoist_loop_invariant_subsets", 3, _is(scf.For), None)
_plain("loop.coalesce", 1, _is(scf.For))
_plain("loop.forall_to_parallel", 3, lambda op: isinstance(op, scf.Forall) and not op.results)
_plain("apply_licm to", 1.5, _is(scf.For), None)
_plain("apply_cse to", 1.5, _is(func.Func), None)
_plain("apply_dce to", 0.5, _is(func.Func), None)


def kinds_named(names: str) -> list[Kind]:
    by_name = {kind.name: kind for kind in KINDS}
    return [by_name[name] for name in names.split()]


def random_step(
    rng: random.Random, root: Operation, longest: int, prefix: str, kinds: Sequence[Kind]
) -> tuple[str, str]:
    """The kind of step, and its text. It may use %root, and the names that it defines start with `prefix`."""
    scene = Scene(rng, root, longest, prefix)
    candidates = [op for op in scene.ops if op.dialect in ("func", "linalg", "tensor", "scf")]
    while True:
        (kind,) = rng.choices(kinds, [kind.weight for kind in kinds])
        if targets := [op for op in candidates if kind.suits(op)]:
            kind.write(scene, rng.choice(targets))
            return kind.name, "\n".join(scene.lines)
