"""RNN, GRU and LSTM: one product for the inputs of all steps, and then a loop over time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import with_shape
from tilery.frontends.onnx.operands import require
from tilery.frontends.onnx.operators import elementwise
from tilery.frontends.onnx.operators.indexing import reverse_sequence
from tilery.frontends.onnx.precision import widened
from tilery.frontends.onnx.table import chosen, lowers
from tilery.frontends.tensors import Tensor

_SHARED = ("activation_alpha", "activation_beta", "activations", "clip", "direction", "hidden_size", "layout")

_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], dict[str, float]]] = {
    "relu": (lambda x: t.maximum(x, 0), {}),
    "tanh": (t.tanh, {}),
    "sigmoid": (t.sigmoid, {}),
    "affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1, "beta": 0}),
    "leakyrelu": (elementwise.leaky_relu, {"alpha": 0.01}),
    "thresholdedrelu": (lambda x, alpha: t.where(x > alpha, x, 0), {"alpha": 1}),
    "scaledtanh": (lambda x, alpha, beta: t.tanh(x * beta) * alpha, {"alpha": 1, "beta": 1}),
    "hardsigmoid": (elementwise.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "elu": (elementwise.exponential_linear, {"alpha": 1}),
    "softsign": (lambda x: x / (1 + t.absolute(x)), {}),
    "softplus": (elementwise.softplus, {}),
}


class _Direction(NamedTuple):
    """What a cell has for one direction."""

    number: int
    weights: Tensor  # (gates, hidden, hidden)
    biases: Tensor  # (gates, hidden)
    activations: Sequence[Callable[[Tensor], Tensor]]
    clip: float | None

    def recurrence(self, hidden: Tensor) -> Tensor:
        """(batch, gates, hidden)."""
        return t.contract([(hidden, "bk"), (self.weights, "ghk")], "bgh") + self.biases

    def only(self, first: int, count: int) -> _Direction:
        weights, biases = (t.narrow(each, 0, first, count) for each in (self.weights, self.biases))
        return self._replace(weights=weights, biases=biases)

    def gate(self, activation: int, x: Tensor) -> Tensor:
        return self.activations[activation](x if self.clip is None else t.clamp(x, -self.clip, self.clip))


Cell = Callable[..., list[Tensor]]
"""From the direction, the input's share of the gates, and the states, to the new states."""


def _activations(names: Sequence[str], attributes: dict[str, Any]) -> Iterator[Callable[[Tensor], Tensor]]:
    given = {name: iter(attributes.get(f"activation_{name}", ())) for name in ("alpha", "beta")}
    for name in names:
        function, defaults = chosen("an activation", name.lower(), _ACTIVATIONS)
        yield partial(function, **{key: next(given[key], default) for key, default in defaults.items()})


def _gate_of(gates: Tensor, number: int) -> Tensor:
    return t.reindex(gates, gates.shape[::2], lambda batch, unit: [batch, number, unit])


def _recur(
    cell: Cell, gates: int, usual: list[str], inputs: Sequence[Any], states: int, attributes: dict[str, Any]
) -> list[Tensor]:
    dtype = inputs[0].dtype
    x, weights, recurrent, biases, lengths, *starts = [
        None if each is None else widened(each) for each in [*inputs, *[None] * 6][: 5 + states]
    ]
    assert x is not None and weights is not None and recurrent is not None
    if is_batch_first := attributes.get("layout"):
        x, starts = t.swap_axes(x, 0, 1), [None if s is None else t.swap_axes(s, 0, 1) for s in starts]
    ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    backwards = chosen("direction", attributes["direction"], ways)
    (steps, batch, depth), count, hidden = x.shape, len(backwards), recurrent.shape[-1]
    weights, recurrent = (
        t.reshape(w, [count, gates, hidden, n]) for w, n in ((weights, depth), (recurrent, hidden))
    )
    shape = [count, 2, gates, hidden]
    biases = t.full(shape, 0, x.dtype) if biases is None else t.reshape(biases, shape)
    activations = list(_activations(attributes.get("activations") or usual * count, attributes))
    if lengths is not None:
        lengths = with_shape(lengths.cast(t.I64), [batch], "the lengths don't suit the batch")
        require((lengths >= 0) & (lengths <= steps), "a length is negative or longer than the input")
    zeros = t.full([count, batch, hidden], 0, x.dtype)
    firsts = [
        zeros if s is None else with_shape(s, zeros.shape, "a state has the wrong shape") for s in starts
    ]

    def reversed_if(is_backward: bool, sequence: Tensor) -> Tensor:
        if not is_backward:
            return sequence
        return t.flip(sequence, [0]) if lengths is None else reverse_sequence(sequence, lengths, 1, 0)

    results = []
    for number, is_backward in enumerate(backwards):
        own_biases = [t.select(t.select(biases, 0, number), 0, half) for half in (0, 1)]
        own_activations = activations[number * len(usual) :]
        direction = _Direction(
            number, t.select(recurrent, 0, number), own_biases[1], own_activations, attributes.get("clip")
        )
        factors = [(reversed_if(is_backward, x), "tbk"), (t.select(weights, 0, number), "ghk")]
        shares = t.contract(factors, "tbgh") + own_biases[0]
        outputs, *lasts = _over_time(
            partial(cell, direction), shares, [t.select(s, 0, number) for s in firsts], lengths
        )
        results.append([reversed_if(is_backward, outputs), *lasts])
    sequences, *finals = zip(*results)
    stacked = [t.stack(sequences, 1), *(t.stack(each, 0) for each in finals)]
    return [(t.move_axis(each, -2, 0) if is_batch_first else each).cast(dtype) for each in stacked]


def _over_time(cell: Cell, shares: Tensor, states: list[Tensor], lengths: Tensor | None) -> list[Tensor]:
    """The first state after every step, and then the last states. A sequence that has ended gives zeros."""

    def step(i: Tensor, outputs: Tensor, *old: Tensor) -> list[Tensor]:
        at = t.as_size(i, may_be_negative=False)
        new = cell(t.select(shares, 0, at), *old)
        output = new[0]
        if lengths is not None:
            is_running = t.expand_dims(i < lengths, 1)
            output, new = (
                t.where(is_running, output, 0),
                [t.where(is_running, *pair) for pair in zip(new, old)],
            )
        return [t.insert_slice(outputs, t.expand_dims(output, 0), [at, 0, 0]), *new]

    steps = shares.shape[0]
    outputs, *lasts = t.loop(steps, [t.full([steps, *states[0].shape], 0, shares.dtype), *states], step)
    return [
        outputs,
        *(lasts if lengths is None else (t.where(t.expand_dims(lengths, 1) > 0, s, 0) for s in lasts)),
    ]


@lowers("RNN", attributes=_SHARED)
def rnn(*inputs: Tensor | None, **attributes: Any) -> list[Tensor]:
    def cell(direction: _Direction, share: Tensor, hidden: Tensor) -> list[Tensor]:
        return [direction.gate(0, _gate_of(share + direction.recurrence(hidden), 0))]

    return _recur(cell, 1, ["Tanh"], inputs, 1, attributes)


@lowers("GRU", attributes=_SHARED)
def gru(*inputs: Tensor | None, linear_before_reset: int = 0, **attributes: Any) -> list[Tensor]:
    def cell(direction: _Direction, share: Tensor, hidden: Tensor) -> list[Tensor]:
        own = (direction if linear_before_reset else direction.only(0, 2)).recurrence(hidden)
        update, reset = (direction.gate(0, _gate_of(share, i) + _gate_of(own, i)) for i in (0, 1))
        if linear_before_reset:
            recalled = reset * _gate_of(own, 2)
        else:
            recalled = _gate_of(direction.only(2, 1).recurrence(reset * hidden), 0)
        return [(1 - update) * direction.gate(1, _gate_of(share, 2) + recalled) + update * hidden]

    return _recur(cell, 3, ["Sigmoid", "Tanh"], inputs, 1, attributes)


@lowers("LSTM", attributes=_SHARED)
def lstm(*inputs: Tensor | None, input_forget: int = 0, **attributes: Any) -> list[Tensor]:
    peepholes = inputs[7] if len(inputs) > 7 else None

    def cell(direction: _Direction, share: Tensor, hidden: Tensor, memory: Tensor) -> list[Tensor]:
        sums = share + direction.recurrence(hidden)

        def gate(number: int, seen: Tensor) -> Tensor:
            if peepholes is None:
                return direction.gate(0, _gate_of(sums, number))
            own = t.reshape(t.select(peepholes, 0, direction.number), [3, seen.shape[1]])
            return direction.gate(
                0, _gate_of(sums, number) + t.select(own, 0, number).cast(seen.dtype) * seen
            )

        admitted = gate(0, memory)
        kept = 1 - admitted if input_forget else gate(2, memory)
        new = kept * memory + admitted * direction.gate(1, _gate_of(sums, 3))
        return [gate(1, new) * direction.activations[2](new), new]

    return _recur(cell, 4, ["Sigmoid", "Tanh", "Tanh"], inputs, 2, attributes)
