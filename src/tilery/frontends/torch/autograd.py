"""Has AOTAutograd turn Dynamo's graph into pure graphs of ATen ops: one, or a forward and a backward one."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config as autograd_config
from torch._functorch._aot_autograd.autograd_cache import BypassAOTAutogradCache
from torch._functorch._aot_autograd.schemas import PlainTensorMeta
from torch._functorch.aot_autograd import SerializableAOTDispatchCompiler
from torch._inductor import config as inductor_config
from torch._inductor.output_code import OutputCode

from tilery.driver.program_cache import installation
from tilery.frontends.torch.decompositions import decompositions
from tilery.frontends.torch.execution import Executor
from tilery.frontends.torch.layouts import keep_channels_last
from tilery.frontends.torch.reading import read_graph
from tilery.runtime import cache

_FEWEST_CALLS_TO_CACHE = 250  # fewer are traced in the second that it takes to import what makes a key
_complete: ContextVar[list[Executor]] = ContextVar("the executors that do all that their graph does")


class CompiledGraph(OutputCode):  # type: ignore[misc]
    """What AOTAutograd calls, and keeps in its cache. Machine code is made at the first call."""

    def __init__(self, executor: Executor, *, needs_wrapper: bool) -> None:
        self._executor, self._time_taken_ns = executor, 0
        self._boxed_call = True  # the arguments come as one list
        self._needs_wrapper = needs_wrapper or bool(executor.plan.fallbacks)
        self.post_compile()

    def __call__(self, inputs: list[Any]) -> list[Any]:
        return self._executor.run(inputs)

    def prepare_for_serialization(self) -> None:
        """An executor pickles without its machine code."""
        if any(
            isinstance(step.target, torch._ops.HigherOrderOperator) for step in self._executor.graph.steps
        ):
            raise BypassAOTAutogradCache("higher-order ops don't pickle")

    def post_compile(self, *_: Any) -> None:
        """A copy from the cache is ready as it is."""
        if not self._needs_wrapper:
            _complete.get([]).append(self._executor)


def compile_with_autograd(module: Any, example_inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    is_freezing = options.pop("freezing", inductor_config.freezing)

    def compiler(*, is_inference: bool) -> Any:
        def compile_graph(pure: Any, _: Sequence[Any]) -> CompiledGraph:
            weights = _weight_positions() if is_inference and is_freezing else []
            executor = Executor(read_graph(pure), weights, options)
            return CompiledGraph(executor, needs_wrapper=not is_inference or _has_epilogue())

        return SerializableAOTDispatchCompiler(CompiledGraph, compile_graph)

    keep_channels_last(module)
    with _tracing_cached(module, example_inputs, (sorted(options.items()), is_freezing)) as patches:
        complete: list[Executor] = []
        patches.callback(_complete.reset, _complete.set(complete))
        wrapped = aot_autograd(
            inference_compiler=compiler(is_inference=True),
            fw_compiler=compiler(is_inference=False),
            bw_compiler=compiler(is_inference=False),
            decompositions=decompositions(),
            keep_inference_input_mutations=True,
        )(module, example_inputs)
    are_plain = all(type(each) in (torch.Tensor, torch.nn.Parameter) for each in example_inputs)
    if complete and are_plain and len(complete[0].graph.inputs) == len(example_inputs):
        # AOTAutograd's wrapper would do nothing, and take as long as a small kernel.
        run = complete[0].run
        return lambda *inputs: run(list(inputs))
    return wrapped


def _has_epilogue() -> bool:
    """Whether AOTAutograd has more to do after the graph than to pass its results on."""
    context = torch._guards.TracingContext.try_get()
    facts = context and context.fw_metadata
    if not facts or any(each.mutates_data or each.mutates_metadata for each in facts.input_info):
        return True
    has_subclasses = not all(isinstance(each, PlainTensorMeta) for each in facts.subclass_fw_graph_out_meta)
    others = facts.num_outputs_aliased, facts.num_intermediate_bases, facts.dynamic_outputs, facts.tokens
    return has_subclasses or any(others) or facts.grad_enabled_mutation is not None


def _weight_positions() -> list[int]:
    context = torch._guards.TracingContext.try_get()
    return list(context.fw_metadata.static_input_indices) if context and context.fw_metadata else []


def _tracing_cached(module: Any, inputs: Sequence[Any], settings: object) -> ExitStack:
    """Lets AOTAutograd keep an inference graph in PyTorch's disk cache, apart from Inductor's entries."""
    tensors = [*filter(torch.is_tensor, inputs), *module.parameters()]
    needs_gradients = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    has_subgraphs = any(isinstance(each, torch.fx.GraphModule) for each in module.children())
    # Tracing may fix a float's value, and the cache would keep the graph but not the guard on that value.
    has_floats = any(
        isinstance(node.meta.get("example_value"), torch.SymFloat) for node in module.graph.nodes
    )
    is_small = sum(node.op.startswith("call") for node in module.graph.nodes) < _FEWEST_CALLS_TO_CACHE
    patches = ExitStack()
    if cache.folder() is None or is_small or needs_gradients or has_subgraphs or has_floats:
        off = {"enable_autograd_cache": False, "enable_remote_autograd_cache": False}
        patches.enter_context(autograd_config.patch(off))
    else:
        tag = cache.key("torch", installation(), repr(settings), torch.compiler.config.cache_key_tag)
        patches.enter_context(torch.compiler.config.patch(cache_key_tag=tag))
        patches.enter_context(autograd_config.patch(bundled_autograd_cache=True))
    return patches
