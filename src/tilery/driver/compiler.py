"""Takes a module through the pipeline to LLVM IR, and that to functions which Python can call."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from dataclasses import replace

from tilery import runtime
from tilery.arrays.functions import defined_functions, signature_of, written_type
from tilery.arrays.program import Program
from tilery.arrays.signature import Signature
from tilery.autoschedule import joined_schedule
from tilery.autoschedule.choices import Choices
from tilery.autoschedule.script import SavedScript
from tilery.codegen.module import Generated, generate
from tilery.codegen.pieces import cut_into_pieces
from tilery.dialects import func
from tilery.dialects.builtin import Module
from tilery.dialects.reader import collector_paused, read_module
from tilery.driver import program_cache
from tilery.driver.linking import functions_in_libraries
from tilery.driver.machine_code import MachineCode
from tilery.driver.options import Options
from tilery.driver.pipeline import has_built_its_kernels, passes_between, passes_for, run_passes
from tilery.driver.scheduling import schedule_the_rest
from tilery.ir import Error, Source, is_memref
from tilery.passes.context import Context, Warner, Watcher
from tilery.passes.frontends import has_tosa
from tilery.support.progress import stage
from tilery.transforms.sums.policy import ACCURATE_SUMS


def lower(module: Module, options: Options, watcher: Watcher | None = None) -> Generated:
    """Consumes the module."""
    signatures, refused = _signatures(module)
    public = [name for name, function in defined_functions(module).items() if function.is_public]
    run_passes(module, _passes(module, options), _context(options, watcher))
    entries = {
        name: (function, _after_schedule(signatures[name], function))
        for name, function in defined_functions(module).items()
        if name in signatures
    }
    stage("writing LLVM IR")
    in_libraries = functions_in_libraries(module, options.libraries)
    generated = generate(
        entries,
        options.target,
        strict=options.strict,
        parallel=options.threads > 1,
        in_libraries=in_libraries,
    )
    generated.refused.update(refused)
    if public and all(name in generated.refused for name in public):
        raise generated.refused[public[0]]
    return generated


def lower_sources(sources: Sequence[Source | Module], options: Options) -> Generated:
    """The payload, and perhaps a schedule for it. The result may come from disk.

    The payload stays as it is. The schedule keeps what its Python functions answer, for saving and pickling.
    """
    texts = [each for each in sources if isinstance(each, Source)]
    is_cacheable = len(texts) == len(sources) and not options.libraries
    key = program_cache.key_for(texts, options) if is_cacheable else None
    generated = program_cache.restore(key, texts) if key else None
    if generated is None:
        with collector_paused():
            generated, is_repeatable = _lower_copies(sources, options)
            gc.collect(1)  # the IR is one young cycle, which holds every weight that was folded or packed
        if key and is_repeatable:
            program_cache.store(key, generated, texts)
    return generated


def _lower_copies(sources: Sequence[Source | Module], options: Options) -> tuple[Generated, bool]:
    """And whether a later compile may be skipped."""
    stage("parsing")
    modules = [each if isinstance(each, Module) else read_module(each) for each in sources]
    payload, *separate = modules
    payload = payload.clone() if payload is sources[0] else payload
    is_repeatable = all(map(program_cache.is_repeatable, modules))
    scheduled = replace(options, schedule=separate[0]) if separate else options
    generated = lower(payload, scheduled, warner := Warner())
    return generated, is_repeatable and not warner.has_warned


def whole_schedule(
    module: Module, options: Options, choices: Choices | None = None, watcher: Watcher | None = None
) -> Module:
    """The user's schedule, the automatic one, and the passes that build its kernels. Consumes the module."""
    own = _users_schedule(module, options)
    names, context = _passes(module, options), _context(options, watcher)
    lowerings = ["tilery-lower-tosa"] if has_tosa(module) else []
    run_passes(module, names[: names.index("tilery-apply-schedule") + 1], context)
    if has_built_its_kernels(module):
        return joined_schedule(own, [])
    script = SavedScript(module)
    # Compiling has run these already, but `--transform-interpreter` and `tilery check` have not.
    for name in (*lowerings, *passes_between("tilery-request-memory-checks", "tilery-lower-tm-tensor")):
        script.write_pass(name)
    for name in passes_between("tilery-apply-schedule", "tilery-insert-memory-checks"):
        script.run_pass(name)
    schedule_the_rest(script, context, choices)
    script.run_pass("tilery-review-plans", context)
    for name in passes_between("tilery-review-plans", "tilery-build-kernels"):
        script.write_pass(name)
    return joined_schedule(own, script.lines)


def _users_schedule(module: Module, options: Options) -> Module | None:
    """The module that holds it."""
    if isinstance(options.schedule, Module):
        return options.schedule
    return module.clone() if options.schedule else None


def _passes(module: Module, options: Options) -> list[str]:
    if options.strict:
        module.attrs.pop(ACCURATE_SUMS, None)
    return passes_for(auto=options.auto, strict=options.strict, unchecked=options.unchecked)


def _context(options: Options, watcher: Watcher | None) -> Context:
    return Context(
        schedule=options.schedule,
        target=options.target,
        threads=options.threads,
        watcher=watcher or Watcher(),
        auto=options.auto,
    )


def load(
    generated: Generated,
    options: Options,
    stand_in: Callable[[str], object] | None = None,
    *,
    optimize: bool = True,
) -> Program:
    """Makes the machine code, and links it. A function pickles as `stand_in(name)`."""
    code = assemble(generated, options, optimize=optimize)
    return Program(code.link(options.threads, options.libraries, stand_in))


def assemble(generated: Generated, options: Options, *, optimize: bool = True) -> MachineCode:
    stage("running LLVM")
    pieces = cut_into_pieces(generated.native.llvm, options.threads)
    objects = runtime.compile_objects(pieces, options.target, optimize=optimize)
    stage("loading")
    runtime.place_constants(generated.native)
    native = replace(generated.native, llvm="")
    return MachineCode(objects, native, generated.host_calls, generated.refused, options.threads)


def _signatures(module: Module) -> tuple[dict[str, Signature], dict[str, Error]]:
    signatures, refused = {}, {}
    for name, function in defined_functions(module).items():
        try:
            signatures[name] = signature_of(function)
        except Error as error:
            refused[name] = error
    return signatures, refused


def _after_schedule(signature: Signature, function: func.Func) -> Signature:
    """Callers keep the signature that was written. A result that has become a memref is copied out."""
    type = written_type(function)
    if (len(type.inputs), len(type.results)) != (len(signature.parameters), len(signature.results)):
        raise Error(f"the schedule changes the arguments or results of @{signature.name}", function.loc)
    results = (
        replace(old, kind="memref") if is_memref(new) else old
        for old, new in zip(signature.results, type.results)
    )
    return replace(signature, results=tuple(results))
