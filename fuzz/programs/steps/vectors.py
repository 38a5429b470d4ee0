"""Steps that vectorize, and sets of patterns."""

from __future__ import annotations

import math
from typing import Any

from fuzz.programs.steps.kinds import has_dialect, is_a, is_structured, kind, loop_count, plain
from fuzz.programs.steps.scene import Scene
from fuzz.programs.steps.tiling import tile_using_for
from tilery.dialects import bounds, func, linalg
from tilery.ir import DYNAMIC
from tilery.schedule.wiring import PATTERN_SETS

_MOST_LANES = 2048
_PATTERN_SETS = sorted(kind.name for kind in PATTERN_SETS.everything())
_STRATEGIES = {
    "lower_contraction": ["dot", "outerproduct", "parallelarith"],
    "lower_multi_reduction": ["innerparallel", "innerreduction"],
    "lower_transpose": ["eltwise", "shuffle_1d"],
}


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
        sources = [(op.results[0], axis) for axis in range(loop_count(op))]
    return [max(bounds.size_bounds(*source)[1] or scene.longest, 1) for source in sources]


@kind(20, lambda op: loop_count(op) and not isinstance(op, linalg.Softmax))
def _vectorize(scene: Scene, op: Any) -> None:
    rng = scene.rng
    sizes = [rng.choice([n, n, n + 1, 1 << (n - 1).bit_length()]) for n in _extents(scene, op)]
    if math.prod(sizes) > _MOST_LANES:
        tile_using_for(scene, op)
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


@kind(5, _is_small_function)
def _vectorize_children(scene: Scene, op: Any) -> None:
    flags = scene.flags("vectorize_padding", "vectorize_nd_extract", "fold_type_extensions_into_contract")
    scene.step(f"structured.vectorize_children_and_apply_patterns {scene.handle(op)} {flags}", 1)


def _patterns(scene: Scene, op: Any, *, on_vectors: bool) -> None:
    lines = []
    for name in scene.rng.sample([name for name in _PATTERN_SETS if (".vector." in name) == on_vectors], 3):
        strategies = _STRATEGIES.get(name.rpartition(".")[2])
        lines.append(f"{name} lowering_strategy = {scene.rng.choice(strategies)}" if strategies else name)
    scene.update(f"apply_patterns to {scene.handle(op)} {{ {' '.join(lines)} }}")


@kind(6, is_a(func.Func))
def _apply_patterns(scene: Scene, op: Any) -> None:
    _patterns(scene, op, on_vectors=False)


@kind(16, has_dialect("vector"), after="tile_using_for vectorize")
def _apply_vector_patterns(scene: Scene, op: Any) -> None:
    _patterns(scene, op, on_vectors=True)


@kind(3, lambda op: is_structured(op) and op.num_loops < 5)
def _build_kernel(scene: Scene, op: Any) -> None:
    rng, loops = scene.rng, range(op.num_loops)
    registers = [rng.choice([1, 1, 2, 4]) for _ in loops]
    threads = [0 if i in op.reduction_dims else registers[i] * rng.choice([0, 0, 2]) for i in loops]
    plan = f"order = {scene.order(op.num_loops)}, registers = {registers}, lanes = {rng.choice(loops)}"
    plan += f", threads = {threads}, cache = {[size * rng.choice([0, 0, 3]) for size in registers]}"
    packed, prefetched = ([i for i in range(len(op.inputs)) if rng.random() < 0.2] for _ in range(2))
    plan += f", packed = {packed}, converted = {packed[: rng.randrange(2)]}, prefetched = {prefetched}"
    scene.step(f"tilery.build_kernel {scene.handle(op)} {{plan = {{{plan}}}}}", 1)


plain(
    "structured.hoist_redundant_vector_transfers", 5, has_dialect("vector"), after="tile_using_for vectorize"
)
plain(
    "structured.hoist_redundant_vector_broadcasts", 1, has_dialect("vector"), after="tile_using_for vectorize"
)
