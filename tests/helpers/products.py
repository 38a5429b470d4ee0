"""Matrix products in every layout and of many types, whose answers NumPy gives exactly."""

from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from tilery.frontends import tensors as t
from tilery.target.catalog import PROCESSORS

_F32, _BF16 = np.float32, ml_dtypes.bfloat16
TYPES = {  # of the two factors and the result
    "f32": (_F32, _F32, _F32),
    "f64": (np.float64, np.float64, np.float64),
    "bf16": (_BF16, _BF16, _F32),
    "f16": (np.float16, np.float16, _F32),
    "bf16 weights": (_F32, _BF16, _F32),
    "i8 weights": (_F32, np.int8, _F32),
    "i8": (np.int8, np.int8, np.int32),
    "u8": (np.uint8, np.uint8, np.int32),
    "u8 by i8": (np.uint8, np.int8, np.int32),
    "i8 by u8": (np.int8, np.uint8, np.int32),
    "i16": (np.int16, np.int16, np.int32),
}
DOT_PRODUCT_PROCESSORS = ("znver3", "alderlake", "icelake-server", "sapphirerapids", "neoverse-v1")


def with_small_caches(name):
    """Then small products are planned as large ones are."""
    target = PROCESSORS[name]
    return replace(
        target,
        l1_bytes=1024,
        l2_bytes=8192,
        l1_way_bytes=128,
        least_parallel_cycles=200,
        memory=replace(target.memory, streamed_block_rows=16),
        prefetcher=replace(target.prefetcher, longest_stride_bytes=128),
    )


@dataclass(frozen=True)
class Product:
    m: int
    n: int
    k: int
    types: str = "f32"
    left: str = "mk"
    right: str = "kn"
    is_constant: bool = False  # the right factor
    is_scaled: bool = False  # its columns, before the product
    has_epilogue: bool = False
    dynamic: str = ""

    @staticmethod
    def drawn(random, sizes=(1, 3, 8, 17, 32, 50, 64, 131)):
        is_constant = random.random() < 0.4
        types = random.choice(list(TYPES))
        return Product(
            *(random.choice(sizes) for _ in "mnk"),
            types=types,
            left=random.choice(["mk", "mk", "km"]),
            right=random.choice(["kn", "nk"]),
            is_constant=is_constant,
            is_scaled="weights" in types and random.random() < 0.5,
            has_epilogue=random.random() < 0.5,
            dynamic=random.choice(["", "", "", "m"] if is_constant else ["", "", "", "m", "n", "k"]),
        )

    def _array(self, labels, dtype):
        """Integers take their whole range. Floats are whole numbers, whose sums are exact in any order."""
        shape = [getattr(self, label) for label in labels]
        is_whole = np.issubdtype(dtype, np.integer) and "weights" not in self.types
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_whole else (-9, 9)
        random = np.random.default_rng(list(labels.encode()))
        return random.integers(low, high, shape, endpoint=True).astype(dtype)

    def _operands(self):
        left, right, wide = TYPES[self.types]
        return self._array(self.left, left), self._array(self.right, right), self._array("n", wide)

    def arguments(self):
        a, b, row = self._operands()
        return [a, row] if self.is_constant else [a, row, b]

    def text(self):
        a, b, row = self._operands()
        with t.Function() as function:
            sizes = {}

            def argument(array, labels):
                shape = [sizes.get(x, None if x in self.dynamic else getattr(self, x)) for x in labels]
                given = function.argument(shape, array.dtype)
                sizes.update(zip(labels, given.shape))
                return given

            a, row = argument(a, self.left), argument(row, "n")
            b = t.constant(b) if self.is_constant else argument(b, self.right)
            if self.is_scaled:
                b = b.cast(row.dtype) * (row if self.right == "kn" else t.reshape(row, [row.shape[0], 1]))
            result = t.contract([(a, self.left), (b, self.right)], "mn", row.dtype)
            if self.has_epilogue:
                result = t.maximum(result + row, 0)
        return str(function.module([result]))

    def expected(self):
        a, b, row = self._operands()
        result = np.einsum(f"{self.left},{self.right}->mn", a.astype(np.int64), b.astype(np.int64))
        result = (result * row.astype(np.int64) if self.is_scaled else result).astype(row.dtype)
        return np.maximum(result + row, 0) if self.has_epilogue else result
