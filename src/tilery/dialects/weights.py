"""Takes the data of `dense_resource` constants out of a module and puts it back, with no copy and no text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tilery.ir import DenseResource, Operation
from tilery.ir.attributes import Resource

Weights = dict[str, bytes | memoryview]


def _uses(root: Operation) -> Iterator[tuple[Operation, str, DenseResource]]:
    for op in root.walk():
        yield from ((op, key, value) for key, value in op.attrs.items() if isinstance(value, DenseResource))


def data_of_weights(root: Operation) -> list[bytes | memoryview]:
    resources = dict.fromkeys(value.resource for _, _, value in _uses(root))
    return [resource.data for resource in resources if resource.data is not None]


def detach_weights(root: Operation) -> Weights:
    """Leaves resources without data, under the names that the result has. Clones keep theirs."""
    stand_ins: dict[Resource, Resource] = {}
    weights: Weights = {}
    for op, key, value in list(_uses(root)):
        if value.resource.data is None:
            continue
        if value.resource not in stand_ins:
            stand_in = stand_ins[value.resource] = Resource(f"tilery_weight_{len(stand_ins)}")
            weights[stand_in.name] = value.resource.data
        op.attrs[key] = DenseResource(stand_ins[value.resource], value.type)
    return weights


def attach_weights(root: Operation, weights: Mapping[str, bytes | memoryview]) -> None:
    for _, _, value in _uses(root):
        if value.resource.data is None:
            value.resource.data = weights.get(value.resource.name)
