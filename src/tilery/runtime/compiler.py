"""LLVM IR text to object code or assembly."""

from __future__ import annotations

import functools
import pickle
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import llvmlite
from llvmlite import binding

from tilery.ir.diagnostics import Error
from tilery.runtime import cache, host
from tilery.support import forking
from tilery.target.processor import Target

Output = TypeVar("Output")

_LONG_TEXT = 1 << 19  # LLVM needs a second or more for this much; a child starts in a quarter of that
_SMALL_STACK = 1 << 19  # LLVM recurses, and would overflow a thread's stack of less than this
_ODD_LANES = re.compile(r" x i(?!(?:1|8|16|32|64)>)\d+>")  # so rare that LLVM has bugs there, which abort
_CHILD = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); from tilery.runtime import compiler; "
    "sys.stdout.buffer.write(pickle.dumps(compiler._object_code(*pickle.load(sys.stdin.buffer))))"
)

forking.hold_while_forking(binding.ffi.lib._lock)  # llvmlite holds it during each call into LLVM


def object_key(llvm: str, target: Target, optimize: bool) -> str:
    """A name for all that the object code depends on."""
    versions = f"{llvmlite.__version__} {binding.llvm_version_info}"
    return cache.key("object", llvm, target.triple, target.cpu, target.features, versions, str(optimize))


def compile_object(llvm: str, target: Target, *, optimize: bool = True) -> bytes:
    """Position-independent object code. Without `optimize` it is slower code, made several times sooner."""
    return compile_objects([llvm], target, optimize=optimize)[0]


def compile_objects(texts: Sequence[str], target: Target, *, optimize: bool = True) -> list[bytes]:
    """Those that aren't in the cache are compiled at the same time, each by a process."""
    keys = {text: object_key(text, target, optimize) for text in texts}
    objects = {text: code for text, key in keys.items() if (code := cache.get(key)) is not None}
    missing = [text for text in keys if text not in objects]
    if len(missing) > 1 or any(map(_needs_child, missing)):
        objects |= _objects_from_children(missing, target, optimize)
    for text in missing:
        if text not in objects:  # as where Python is embedded in another program, and children can't start
            objects[text] = _object_code(text, target, optimize)
        cache.put(keys[text], objects[text])
    return [objects[text] for text in texts]


def _needs_child(llvm: str) -> bool:
    """Ctrl-C can't stop LLVM inside this process, but it can kill a child. LLVM's memory goes with it too."""
    return (
        len(llvm) >= _LONG_TEXT or bool(_ODD_LANES.search(llvm)) or 0 < host.thread_stack()[1] < _SMALL_STACK
    )


def _object_code(llvm: str, target: Target, optimize: bool) -> bytes:
    return _compile(llvm, target, optimize, lambda machine, module: bytes(machine.emit_object(module)))


def _objects_from_children(texts: Sequence[str], target: Target, optimize: bool) -> dict[str, bytes]:
    """It leaves out those whose child fails."""
    objects: dict[str, bytes] = {}
    if not sys.executable or getattr(sys, "frozen", False):
        return objects
    with suppress(OSError, pickle.UnpicklingError, EOFError), ExitStack() as stack:
        children = {text: stack.enter_context(_child()) for text in texts}
        for text, child in children.items():
            assert child.stdin is not None
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(pickle.dumps(sys.path) + pickle.dumps((text, target, optimize)))
        for text, child in children.items():
            assert child.stdout is not None
            answer = child.stdout.read()
            if -child.wait() in (signal.SIGABRT, signal.SIGSEGV):  # here, it would end this process
                raise Error("internal error: LLVM crashes on the generated code")
            objects[text] = bytes(pickle.loads(answer))
    return objects


@contextmanager
def _child() -> Iterator[subprocess.Popen[bytes]]:
    command, pipe = [sys.executable, "-P", "-c", _CHILD], subprocess.PIPE
    with forking.fork_postponed:  # or the fork would keep the child's ends of the pipes open
        child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    with child:
        try:
            yield child
        finally:
            child.kill()


def assembly(llvm: str, target: Target) -> str:
    return _compile(llvm, target, True, lambda machine, module: str(machine.emit_assembly(module)))


@functools.cache
def initialize_llvm(*, for_other_machines: bool = False) -> None:
    """The other architectures take 10 MB."""
    if for_other_machines:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    else:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()


def _compile(llvm: str, target: Target, optimize: bool, emit: Callable[[Any, Any], Output]) -> Output:
    machine = _machine(target, optimize)
    # A context for each module: LLVM frees types and constants only with their context.
    with binding.create_context() as context, _parse(llvm, context) as module:
        module.triple = target.triple
        module.data_layout = str(machine.target_data)
        _run_passes(module, machine, optimize)
        return emit(machine, module)


@functools.cache
def _machine(target: Target, optimize: bool) -> Any:
    initialize_llvm(for_other_machines=target.triple != binding.get_process_triple())
    try:
        architecture = binding.Target.from_triple(target.triple)
    except RuntimeError as error:
        raise Error(f"cannot generate code for {target.triple}: {error}") from None
    return architecture.create_target_machine(
        cpu=target.cpu, features=target.features, opt=2 if optimize else 0, reloc="pic", codemodel="small"
    )


def _parse(llvm: str, context: Any) -> Any:
    module = None
    try:
        module = binding.parse_assembly(llvm, context)
        module.verify()
    except RuntimeError as error:
        if module is not None:
            module.close()  # before its context goes
        raise Error(f"internal error: LLVM rejects the generated code: {error}") from None
    return module


def _run_passes(module: Any, machine: Any, optimize: bool) -> None:
    options = binding.create_pipeline_tuning_options(speed_level=2 if optimize else 0)
    # Vectorizing and unrolling are the schedule's decisions.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    with options, binding.create_pass_builder(machine, options) as builder:
        passes = builder.getModulePassManager()
        try:
            passes.run(module, builder)
        finally:
            # llvmlite's `close` finds another base class's `_dispose` first, which frees nothing.
            binding.NewPassManager._dispose(passes)
            passes.detach()
