"""The named ops that are no more than a signature (see `maps_of`) and a formula."""

from __future__ import annotations

from tilery.dialects.linalg import bodies
from tilery.dialects.linalg.named import Named, Pointwise, Windowed

_PRODUCTS = {
    "dot": "k: k, k -> ",
    "matvec": "mk: mk, k -> m",
    "vecmat": "nk: k, kn -> n",
    "batch_matvec": "bmk: bmk, bk -> bm",
    "batch_vecmat": "bnk: bk, bkn -> bn",
    "mmt4d": "mnkijl: mkil, nkjl -> mnij",
    "batch_mmt4d": "bmnkijl: bmkil, bnkjl -> bmnij",
    "conv_1d": "wx: W, x -> w",
    "conv_2d": "hwyx: HW, yx -> hw",
    "conv_3d": "dhwzyx: DHW, zyx -> dhw",
}
_QUANTIZED_PRODUCTS = {
    "quantized_matmul": "mnk: mk, kn -> mn",
    "quantized_batch_matmul": "bmnk: bmk, bkn -> bmn",
}

# A name that ends in (_q) also has a quantized form, which takes the inputs' zero points.
_CONVOLUTIONS = {
    "conv_1d_nwc_wcf": "nwfxc: nWc, xcf -> nwf",
    "conv_1d_ncw_fcw": "nfwcx: ncW, fcx -> nfw",
    "conv_2d_nhwc_hwcf(_q)": "nhwfyxc: nHWc, yxcf -> nhwf",
    "conv_2d_nhwc_fhwc(_q)": "nhwfyxc: nHWc, fyxc -> nhwf",
    "conv_2d_nchw_fchw(_q)": "nfhwcyx: ncHW, fcyx -> nfhw",
    "conv_2d_ngchw_fgchw": "ngfhwcyx: ngcHW, fgcyx -> ngfhw",
    "conv_2d_ngchw_gfchw(_q)": "ngfhwcyx: ngcHW, gfcyx -> ngfhw",
    "conv_2d_nhwgc_gfhwc(_q)": "nhwgfyxc: nHWgc, gfyxc -> nhwgf",
    "conv_3d_ndhwc_dhwcf(_q)": "ndhwfzyxc: nDHWc, zyxcf -> ndhwf",
    "conv_3d_ncdhw_fcdhw": "nfdhwczyx: ncDHW, fczyx -> nfdhw",
    "depthwise_conv_1d_nwc_wc": "nwcx: nWc, xc -> nwc",
    "depthwise_conv_1d_ncw_cw": "nwcx: ncW, cx -> ncw",
    "depthwise_conv_1d_nwc_wcm": "nwcmx: nWc, xcm -> nwcm",
    "depthwise_conv_2d_nhwc_hwc(_q)": "nhwcyx: nHWc, yxc -> nhwc",
    "depthwise_conv_2d_nchw_chw": "nhwcyx: ncHW, cyx -> nchw",
    "depthwise_conv_2d_nhwc_hwcm(_q)": "nhwcmyx: nHWc, yxcm -> nhwcm",
    "depthwise_conv_3d_ndhwc_dhwc": "ndhwzyxc: nDHWc, zyxc -> ndhwc",
    "depthwise_conv_3d_ncdhw_cdhw": "ndhwzyxc: ncDHW, czyx -> ncdhw",
    "depthwise_conv_3d_ndhwc_dhwcm": "ndhwmzyxc: nDHWc, zyxcm -> ndhwcm",
}

# By layout: the signature, and the ways to combine a window.
_POOLINGS = {
    "nwc": ("nwcx: nWc, x -> nwc", "sum max min max_unsigned min_unsigned"),
    "ncw": ("ncwx: ncW, x -> ncw", "sum max"),
    "nhwc": ("nhwcyx: nHWc, yx -> nhwc", "sum max min max_unsigned min_unsigned"),
    "nchw": ("nchwyx: ncHW, yx -> nchw", "sum max"),
    "ndhwc": ("ndhwczyx: nDHWc, zyx -> ndhwc", "sum max min"),
}

_POINTWISE = (
    *bodies.UNARY_FUNCTIONS,
    "add",
    "sub",
    "mul",
    "div",
    "div_unsigned",
    "max",
    "min",
    "powf",
    "select",
)
_FUNCTION_NAMES = {"sum": "add", "max": "max_signed", "min": "min_signed"}

NAMED_OPS: dict[str, type[Named]] = {}
"""The classes of this table's ops, by name without the dialect."""


def _declare(name: str, base: type[Named], summary: str, **members: object) -> None:
    members |= {"__doc__": summary, "__module__": __name__}
    NAMED_OPS[name] = type(name.title().replace("_", ""), (base,), members, name=f"linalg.{name}")


def _declare_product(name: str, base: type[Named], signature: str, *, quantized: bool) -> None:
    summary = f"A sum of products{', less zero points' if quantized else ''}: `{signature.strip()}`."
    formula = bodies.quantized_multiply_accumulate if quantized else bodies.multiply_accumulate
    signature = signature.replace("->", ", , ->") if quantized else signature
    _declare(name, base, summary, signature=signature, formula=formula)


def _declare_all() -> None:
    for name, signature in (_PRODUCTS | _QUANTIZED_PRODUCTS).items():
        _declare_product(name, Named, signature, quantized=name in _QUANTIZED_PRODUCTS)
    for names, signature in _CONVOLUTIONS.items():
        name = names.removesuffix("(_q)")
        _declare_product(name, Windowed, signature, quantized=False)
        if name != names:
            _declare_product(f"{name}_q", Windowed, signature, quantized=True)
    for layout, (signature, ways) in _POOLINGS.items():
        for way in ways.split():
            formula = bodies.pooling(_FUNCTION_NAMES.get(way, way))
            summary = f"The {way} of each window, whose shape the second input gives: `{signature}`."
            _declare(f"pooling_{layout}_{way}", Windowed, summary, signature=signature, formula=formula)
    for name in _POINTWISE:
        function = _FUNCTION_NAMES.get(name, name)
        summary = f"Applies {function} to each element."
        _declare(name, Pointwise, summary, function=function, formula=bodies.pointwise(function))
    summary = "Fills a matrix with pseudo-random numbers between two bounds, from a seed."
    _declare("fill_rng_2d", Named, summary, signature="mn: , , -> mn", formula=bodies.random_number)


_declare_all()
