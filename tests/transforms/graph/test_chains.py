"""Chains of overlapping tiles, and the layouts and unrolled windows that come with them."""

import random

import numpy as np
import pytest
from helpers.images import after, assert_same_answers, built, random_network

import tilery
from tilery.dialects import linalg, scf, tensor
from tilery.frontends import tensors
from tilery.transforms.graph.chains import CHAIN, CHAIN_TILE
from tilery.transforms.structured.schedule_attributes import NUMBER, SIZES


def chained(module, tile_of):
    """With all the ops in the tiles of the last."""
    module = after(module, "tilery-simplify-graph")
    *producers, root = module.walk(linalg.StructuredOp)
    root.attrs[CHAIN_TILE] = SIZES.encode(tile_of(root))
    for op in producers:
        op.attrs[CHAIN] = root.attrs[NUMBER]
    return after(module, "tilery-fuse-chains")


@pytest.mark.parametrize("seed", range(24))
def test_any_tile_of_a_random_network_keeps_its_answer(seed):
    rng = random.Random(seed)
    module, arguments = random_network(rng)

    def tile_of(root):
        return [
            rng.choice([0, 0, 3, 4, 7]) if loop in root.parallel_dims else 0 for loop in range(root.num_loops)
        ]

    fused = after(chained(module, tile_of), "tilery-unroll-windows")
    run = tilery.compile if seed % 4 == 0 else tilery.interpret
    assert_same_answers(tilery.interpret(module).main(*arguments), run(fused).main(*arguments))


@pytest.mark.parametrize("seed", range(6))
def test_the_automatic_schedule_of_a_random_network_keeps_its_answer(seed):
    module, arguments = random_network(random.Random(100 + seed), sides=(17, 30))
    compiled = tilery.compile(module, threads=[2, 32][seed % 2])
    assert_same_answers(tilery.interpret(module).main(*arguments), compiled.main(*arguments))


def test_tiles_pad_their_own_parts():
    module, _ = built(lambda net: net.activate(net.convolve(net.argument(1, 8, 20, 20), 8, 3)))
    fused = chained(module, lambda root: [0, 4, 0])
    (pad,) = fused.walk(tensor.Pad)
    assert pad.enclosing(scf.Forall) and pad.result.type.shape == (6, 22, 8)


def test_shifted_slices_share_one_tile_of_their_source():
    def blur(net):
        x = tensors.exp(net.argument(18, 16))
        return tensors.narrow(x, 0, 0, 16) + tensors.narrow(x, 0, 1, 16) + tensors.narrow(x, 0, 2, 16)

    module, arguments = built(blur)
    fused = chained(module, lambda root: [4, 0])
    assert [op.results[0].type.shape for op in fused.walk(linalg.Generic)] == [(6, 16), (4, 16)]
    x = np.exp(arguments[0])
    assert_same_answers(x[:-2] + x[1:-1] + x[2:], tilery.interpret(fused).main(*arguments))


def test_a_reduced_loop_is_not_cut():
    module, arguments = built(lambda net: net.pool(net.argument(1, 8, 9, 9), 3, 1))
    fused = chained(module, lambda root: [0, 0, 0, 2, 0])
    assert not fused.walk(scf.Forall)
    assert_same_answers(tilery.interpret(module).main(*arguments), tilery.interpret(fused).main(*arguments))


def test_malformed_tile_sizes_are_an_error():
    module = after(built(lambda net: net.pool(net.argument(1, 8, 9, 9), 3, 1))[0], "tilery-simplify-graph")
    module.walk(linalg.Generic)[-1].attrs[CHAIN_TILE] = tilery.ir.UNIT
    with pytest.raises(tilery.Error, match="must be a list of tile sizes"):
        after(module, "tilery-fuse-chains")


@pytest.mark.parametrize("dynamic", [(), (0, 2, 3)])
def test_channels_stay_last_from_the_first_convolution_to_the_result(dynamic):
    def network(net):
        x = net.activate(net.convolve(net.argument(2, 3, 10, 10, dynamic=dynamic), 16, 3))
        x = x + net.convolve(net.pool(x, 3, 1), 16, 3, groups=2)
        return net.activate(net.convolve(tensors.concatenate([x, x], 1), 32, 3, groups=32))

    *inner, last = after(built(network)[0], "tilery-simplify-graph").walk(linalg.Generic)
    assert len(inner) == 6 and all(op.results[0].type.shape[-1] in (8, 16, 32) for op in inner)
    assert last.results[0].type.shape[1] == 32
