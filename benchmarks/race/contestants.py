"""Each contestant turns a kernel and its arguments into a call that allocates and returns the result."""

import os
from types import SimpleNamespace

import numpy as np


def numpy_library():
    def softmax(a):
        powers = a - a.max(1, keepdims=True)
        np.exp(powers, out=powers)
        powers /= powers.sum(1, keepdims=True)
        return powers

    def rms_norm(a, weights):
        scaled = a / np.sqrt(np.einsum("ij,ij->i", a, a)[:, None] / a.shape[1] + 1e-6)
        scaled *= weights
        return scaled

    return SimpleNamespace(
        softmax=softmax,
        rms_norm=rms_norm,
        square=np.square,
        tanh=np.tanh,
        affine=lambda a, b, c: a @ b + c,
        permute=np.transpose,
        contiguous=np.ascontiguousarray,
    )


def with_numpy(kernel, arrays):
    library = numpy_library()
    return lambda: kernel.formula(library, *arrays)


def with_torch(kernel, arrays):
    import torch

    torch.set_grad_enabled(False)
    library = SimpleNamespace(
        softmax=lambda a: torch.softmax(a, 1),
        rms_norm=lambda a, weights: torch.nn.functional.rms_norm(a, weights.shape, weights, 1e-6),
        square=torch.square,
        tanh=torch.tanh_,
        affine=lambda a, b, c: torch.addmm(c, a, b),
        permute=torch.permute,
        contiguous=torch.Tensor.contiguous,
    )
    tensors = [torch.from_numpy(array).clone() for array in arrays]
    return lambda: kernel.formula(library, *tensors)


def with_jax(kernel, arrays):
    import jax
    import jax.numpy as jnp

    library = SimpleNamespace(
        softmax=jax.nn.softmax,
        rms_norm=lambda a, weights: a * jax.lax.rsqrt((a * a).mean(1, keepdims=True) + 1e-6) * weights,
        square=jnp.square,
        tanh=jnp.tanh,
        affine=lambda a, b, c: a @ b + c,
        permute=jnp.transpose,
        contiguous=lambda a: a,
    )
    on_device = [jax.device_put(array) for array in arrays]
    compiled = jax.jit(lambda *args: kernel.formula(library, *args)).lower(*on_device).compile()
    return lambda: compiled(*on_device).block_until_ready()


def with_iree(kernel, arrays):
    return iree_function(kernel.mlir(), arrays)


def iree_function(text, arrays):
    from iree import compiler, runtime

    flags = [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
        "--iree-opt-level=O3",
        "--iree-opt-data-tiling",
        "--iree-llvmcpu-stack-allocation-limit=262144",  # its own code for some networks exceeds the default
    ]
    binary = compiler.compile_str(text, extra_args=flags)
    config = runtime.Config("local-task")
    context = runtime.SystemContext(config=config)
    context.add_vm_module(runtime.VmModule.copy_buffer(context.instance, binary))
    main, on_device = (
        context.modules.module["main"],
        [runtime.asdevicearray(config.device, a) for a in arrays],
    )
    return lambda: main(*on_device)


def with_tilery(kernel, arrays, dynamic=False):
    os.environ["TILERY_CACHE"] = "off"
    import tilery

    main = tilery.compile(kernel.mlir(dynamic)).main
    return lambda: main(*arrays)


PEERS = {"NumPy": with_numpy, "PyTorch": with_torch, "JAX": with_jax, "IREE": with_iree}
CONTESTANTS = {
    "Tilery": with_tilery,
    "dynamic": lambda kernel, arrays: with_tilery(kernel, arrays, dynamic=True),
    **PEERS,
}
