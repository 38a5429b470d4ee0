"""The layers. A function takes `n`, which may change a size, and returns a model and its arguments."""

import random

import torch
from torch import nn, randn
from torch.nn import functional

LAYERS = {}


def layer(function):
    LAYERS[function.__name__] = function
    return function


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def load(name, seed=None):
    """With a seed, each size is drawn between half and one and a half times its own."""
    draws = random.Random(f"{name} {seed}")

    def n(size, multiple=1):
        return size if seed is None else max(round(size * draws.uniform(0.5, 1.5) / multiple), 1) * multiple

    torch.manual_seed(0)
    model, *arguments = LAYERS[name](n)
    return (model if isinstance(model, nn.Module) else Function(model)).eval(), arguments


def _image(channels, side):
    return randn(1, channels, side, side)


@layer
def linear_one_row(n):
    width = n(2048)
    return nn.Linear(width, n(2048)), randn(1, width)


@layer
def a_bt(n):
    depth = n(768)
    return lambda a, b: a @ b.T, randn(n(512), depth), randn(n(1024), depth)


@layer
def at_a(n):
    return lambda a: a.T @ a, randn(n(100_000), n(64))


@layer
def matmul_f64(n):
    depth = n(768)
    return torch.matmul, randn(n(768), depth).double(), randn(depth, n(768)).double()


@layer
def matmul_bf16(n):
    depth = n(1024)
    return torch.matmul, randn(n(512), depth).bfloat16(), randn(depth, n(1024)).bfloat16()


@layer
def matmul_int8(n):
    def product(a, b):
        if torch.compiler.is_exporting():
            shape = a.shape[0], b.shape[1]
            return torch.onnx.ops.symbolic("::MatMulInteger", (a, b), dtype=torch.int32, shape=shape)
        return torch._int_mm(a, b)

    depth = n(1024, 8)
    shapes = (n(512), depth), (depth, n(1024, 8))
    return product, *(torch.randint(-128, 128, shape, dtype=torch.int8) for shape in shapes)


@layer
def conv_3x3(n):
    channels = n(64, 8)
    return nn.Conv2d(channels, channels, 3, padding=1), _image(channels, n(56))


@layer
def conv_7x7(n):
    return nn.Conv2d(3, n(64, 8), 7, 2, 3), _image(3, n(224))


@layer
def conv_depthwise(n):
    channels = n(144, 8)
    return nn.Conv2d(channels, channels, 3, padding=1, groups=channels), _image(channels, n(56))


@layer
def conv_grouped(n):
    channels = n(256, 32)
    return nn.Conv2d(channels, channels, 3, padding=1, groups=32), _image(channels, n(28))


@layer
def conv_transposed(n):
    channels = n(64, 8)
    return nn.ConvTranspose2d(channels, n(32, 8), 4, 2, 1), _image(channels, n(32))


@layer
def max_pool(n):
    return nn.MaxPool2d(3, 2, 1), _image(n(64, 8), n(112))


@layer
def blur(n):
    def two_passes(x):
        rows = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]) / 3
        return (rows[:-2] + rows[1:-1] + rows[2:]) / 3

    return two_passes, randn(n(2048), n(2048))


def _attention(heads, queries, keys, depth, **options):
    def attend(q, k, v):
        return functional.scaled_dot_product_attention(q, k, v, **options)

    return attend, *(randn(1, heads, length, depth) for length in (queries, keys, keys))


@layer
def attention(n):
    length = n(1024)
    return _attention(n(8), length, length, n(64, 16))


@layer
def attention_causal(n):
    length = n(2048)
    return _attention(n(4), length, length, n(64, 16), is_causal=True)


@layer
def attention_one_query(n):
    return _attention(n(12), 1, n(2048), n(64, 16))


@layer
def layer_norm(n):
    model = nn.LayerNorm(n(768))
    nn.init.normal_(model.weight), nn.init.normal_(model.bias)
    return model, randn(n(2048), *model.normalized_shape)


@layer
def variance(n):
    return lambda x: x.var(0), randn(n(4096), n(512))


@layer
def argmax(n):
    return lambda x: x.argmax(-1), randn(n(4), n(150_000))


@layer
def cumsum(n):
    return lambda x: x.cumsum(-1), randn(n(512), n(2048))


@layer
def top_k(n):
    count = n(50)
    return lambda x: tuple(x.topk(count)), randn(n(8), n(50_000))


@layer
def gelu(n):
    return nn.GELU(), randn(n(512), n(3072))


@layer
def embedding(n):
    words = n(30_000)
    return nn.Embedding(words, n(768)), torch.randint(words, (n(2048),))


@layer
def bilinear(n):
    return nn.Upsample(scale_factor=2, mode="bilinear"), _image(n(32), n(64))
