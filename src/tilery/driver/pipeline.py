"""The stages between a parsed module and callable machine code, from top to bottom."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from tilery import runtime
from tilery.arrays.functions import defined_functions, signature_of
from tilery.arrays.program import Program
from tilery.arrays.signature import Signature
from tilery.autoschedule import joined_schedule, schedule_automatically
from tilery.autoschedule.choices import Choices
from tilery.bufferize import Copy, bufferize
from tilery.bufferize.ownership_ops import lower_dealloc
from tilery.codegen.module import Generated, generate
from tilery.dialects import bufferization, func
from tilery.dialects.builtin import Module
from tilery.ir import FALSE, Attribute, Diagnostic, Error, Operation, is_memref, is_tensor
from tilery.ir.diagnostics import emit
from tilery.lowering.guards import insert_guards
from tilery.lowering.ml_program import lower_ml_program
from tilery.lowering.safety import insert_memory_checks, request_memory_checks
from tilery.lowering.shape import lower_all_shapes
from tilery.lowering.shared_memory.assumptions import checking_assumptions
from tilery.lowering.shared_memory.stages import (
    add_in_order_versions,
    note_shared_memory,
    protect_shared_memory,
)
from tilery.lowering.tm_tensor import lower_tm_tensor
from tilery.rewrite import Rewriter, canonicalize
from tilery.schedule import apply_schedule, find_schedule, remove_schedule
from tilery.support.progress import stage
from tilery.target.processor import Target
from tilery.transforms.builders.plain_loops import linalg_to_loops
from tilery.transforms.cleanup.cse import eliminate_common_subexpressions
from tilery.transforms.graph.long_blocks import cut_long_blocks
from tilery.transforms.graph.sharing import share_equal_kernels, share_planned_kernels
from tilery.transforms.loops.from_affine import lower_affine_control
from tilery.transforms.structured.kernel import build_planned_kernels, review_plans
from tilery.transforms.structured.long_sums import add_in_blocks
from tilery.transforms.sums.other_reductions import widen_other_reductions
from tilery.transforms.sums.policy import require_accurate_sums
from tilery.transforms.sums.widening import widen_all_accumulators
from tilery.transforms.vector.full_tiles import add_unmasked_versions


@dataclass(frozen=True)
class Options:
    target: Target
    threads: int
    schedule: Module | bool = True  # a module that holds one; or whether to apply the one in the source
    auto: bool = True
    strict: bool = False
    unchecked: bool = False  # whether to leave out the checks on memrefs

    @staticmethod
    def for_host(threads: int | None = None, **others: Any) -> Options:
        """For code that runs here, on at most as many threads as the process has CPUs."""
        cpus = runtime.available_cpus()
        return Options(runtime.host_target(), min(threads or cpus, cpus), **others)


class Watcher:
    """Is told how far `lower` has got with its module."""

    def before_schedule(self) -> None:
        """The module is as the user's schedule will find it."""

    def after_step(self, step: Operation) -> None:
        """A step of the user's schedule has run."""

    def warn(self, warning: Diagnostic) -> None:
        """The user's schedule keeps the answer, but doesn't do what it seems to."""

    def after_bufferizing(self, copies: list[Copy]) -> None:
        """The module is on buffers, and its kernels are yet to be built."""

    def after_lowering(self) -> None:
        """Only loops, buffers and vectors are left."""


class Warner(Watcher):
    """Passes the warnings on, for the one compilation that the user asked for."""

    has_warned = False

    def warn(self, warning: Diagnostic) -> None:
        self.has_warned = True
        emit(warning)


def lower(module: Module, options: Options, watcher: Watcher | None = None) -> Generated:
    """Consumes the module."""
    watcher = watcher or Watcher()
    signatures, refused = _signatures(module)
    public = [name for name, function in defined_functions(module).items() if function.is_public]
    stage("scheduling")
    if not options.unchecked:
        request_memory_checks(module)
    _prepare(module, options, watcher)
    _make_memory_safe(module)
    functions = {name: f for name, f in defined_functions(module).items() if name in signatures}
    signatures = {name: _after_schedule(signatures[name], function) for name, function in functions.items()}
    if options.auto:
        schedule_automatically(module, options.target, options.threads, strict=options.strict)
    widen_all_accumulators(module)
    canonicalize(module)
    eliminate_common_subexpressions(module)
    stage("bufferizing")
    protect_shared_memory(module)
    copies = bufferize(module, mark_checks=True)
    watcher.after_bufferizing(copies)
    add_in_order_versions(module)
    add_unmasked_versions(module)
    stage("building kernels")
    share_planned_kernels(module)
    build_planned_kernels(module)
    add_in_blocks(module)
    linalg_to_loops(module)
    lower_affine_control(module)
    share_equal_kernels(module)
    watcher.after_lowering()
    cut_long_blocks(module)
    functions = defined_functions(module)
    entries = {name: (functions[name], signature) for name, signature in signatures.items()}
    stage("writing LLVM IR")
    generated = generate(entries, options.target, strict=options.strict, parallel=options.threads > 1)
    generated.refused.update(refused)
    if public and all(name in generated.refused for name in public):
        raise generated.refused[public[0]]
    return generated


def whole_schedule(
    module: Module, options: Options, choices: Choices | None = None, watcher: Watcher | None = None
) -> Module:
    """The user's schedule and then the automatic one, as one schedule. Consumes the module."""
    own = module.clone() if options.schedule is True else options.schedule or None
    _prepare(module, options, watcher or Watcher())
    steps = schedule_automatically(
        module, options.target, options.threads, strict=options.strict, choices=choices
    )
    return joined_schedule(own, steps)


def load(
    generated: Generated,
    options: Options,
    stand_in: Callable[[str], object] | None = None,
    *,
    optimize: bool = True,
) -> Program:
    """Makes the machine code, and links it. A function pickles as `stand_in(name)`."""
    stage("running LLVM")
    object_code = runtime.compile_object(generated.native.llvm, options.target, optimize=optimize)
    stage("loading")

    def host(site: int, cell: int) -> None:
        sys.stdout.write(generated.printouts[site].render(cell))

    functions: dict[str, Callable[..., Any]] = runtime.load(
        generated.native, object_code, threads=options.threads, host=host, stand_in=stand_in
    )
    return Program(functions | {name: partial(_refuse, error) for name, error in generated.refused.items()})


def _refuse(error: Error, *args: Any) -> NoReturn:
    raise Error(error.message, error.location, error.notes)


def _signatures(module: Module) -> tuple[dict[str, Signature], dict[str, Error]]:
    signatures, refused = {}, {}
    for name, function in defined_functions(module).items():
        try:
            signatures[name] = signature_of(function)
        except Error as error:
            refused[name] = error
    return signatures, refused


def _prepare(module: Module, options: Options, watcher: Watcher) -> None:
    """Everything before the automatic schedule."""
    if not options.strict:
        require_accurate_sums(module)
        widen_other_reductions(module)
    lower_ml_program(module)
    lower_tm_tensor(module)
    insert_guards(module)
    note_shared_memory(module)
    _apply_users_schedule(module, options.schedule, watcher)
    lower_all_shapes(module)


def _make_memory_safe(module: Module) -> None:
    for op in module.walk(bufferization.Dealloc):  # the checks know only memref.dealloc
        lower_dealloc(op, Rewriter().before(op))
    insert_memory_checks(module)


def _apply_users_schedule(module: Module, schedule: Module | bool, watcher: Watcher) -> None:
    if isinstance(schedule, Module) or (schedule and find_schedule(module) is not None):
        for function in defined_functions(module).values():
            _protect_tensor_arguments(function)
        separate = schedule if isinstance(schedule, Module) else None
        with checking_assumptions(module):
            watcher.before_schedule()
            match = apply_schedule(module, separate, after_step=watcher.after_step)
        if match:
            message = "the schedule matches nothing: no op of the program fits this step, or any other match"
            watcher.warn(Diagnostic("warning", message, match.loc))
        for warning in review_plans(module):
            watcher.warn(warning)
    remove_schedule(module)


def _protect_tensor_arguments(function: func.Func) -> None:
    """A schedule may bufferize the function's boundary itself, and must not write to them even then."""
    types = function.function_type.inputs
    attrs: Sequence[dict[str, Attribute]] = function.arg_attrs or [{}] * len(types)
    function.arg_attrs = [
        each | {"bufferization.writable": FALSE} if is_tensor(type) else each
        for each, type in zip(attrs, types)
    ] or None


def _after_schedule(signature: Signature, function: func.Func) -> Signature:
    """Callers keep the signature that was written. A result that has become a memref is copied out."""
    type = function.function_type
    if (len(type.inputs), len(type.results)) != (len(signature.parameters), len(signature.results)):
        raise Error(f"the schedule changes the arguments or results of @{signature.name}", function.loc)
    results = (
        replace(old, kind="memref") if is_memref(new) else old
        for old, new in zip(signature.results, type.results)
    )
    return replace(signature, results=tuple(results))
