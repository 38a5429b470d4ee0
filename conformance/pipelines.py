"""Do random lists of MLIR's passes leave IR that MLIR accepts, and that computes the same?"""

from __future__ import annotations

import random
import re
from collections.abc import Iterator, Sequence
from functools import cache, partial

import tilery
from conformance import oracle
from conformance.corpus import Chunk
from conformance.execution import Verdicts, judge
from conformance.figures import PASSED, Figure, Verdict
from conformance.workers import Crash, run_each
from tilery.dialects.builtin import Module
from tilery.interpreter import Unsupported
from tilery.interpreter.comparison import Reference, observe
from tilery.ir import Error
from tilery.ir.diagnostics import handling_diagnostics
from tilery.passes.context import Context
from tilery.passes.runner import run_items
from tilery.schedule import remove_schedule

_MOST_OPS = 2000
_COMPILED_SHARE = 0.25
_BOUNDARIES = "bufferize-function-boundaries"

# For ops whose names match, passes that may change them. A | separates sets of options.
_PASSES = {
    r"tensor\.|linalg\.|bufferization\.": f"""
        one-shot-bufferize {_BOUNDARIES} | {_BOUNDARIES} copy-before-write | allow-unknown-ops
        one-shot-bufferize {_BOUNDARIES} function-boundary-type-conversion=fully-dynamic-layout-map
        one-shot-bufferize {_BOUNDARIES} function-boundary-type-conversion=infer-layout-map
        one-shot-bufferize unknown-type-conversion=fully-dynamic-layout-map | dialect-filter=tensor,linalg
        convert-elementwise-to-linalg
        eliminate-empty-tensors""",
    r"linalg\.": """
        convert-linalg-to-loops
        convert-linalg-to-affine-loops
        convert-linalg-to-parallel-loops
        linalg-generalize-named-ops
        linalg-morph-ops named-to-category | category-to-generic | generic-to-named
        linalg-fuse-elementwise-ops
        linalg-fold-unit-extent-dims
        linalg-inline-scalar-operands""",
    r"linalg\.(batch_)?matmul": """
        linalg-block-pack-matmul block-factors=2,4,3 | block-factors=4,2,2 lhs-transpose-inner-blocks""",
    r"linalg\.depthwise": "simplify-depthwise-conv",
    r"linalg\.elementwise": "linalg-fold-into-elementwise",
    r"tensor\.(pad|concat)": "convert-tensor-to-linalg \n reify-result-shapes",
    r"tensor\.\w+_slice": "fold-tensor-subset-ops",
    r"affine\.for": """
        affine-loop-normalize | promote-single-iter
        affine-loop-coalescing
        affine-loop-tile tile-size=3 | tile-sizes=2,4 separate | cache-size=1
        affine-loop-unroll | unroll-factor=-1 | unroll-factor=3 cleanup-unroll | unroll-up-to-factor
        affine-loop-unroll-jam unroll-jam-factor=2 | unroll-jam-factor=3
        affine-loop-fusion
        affine-data-copy-generate fast-mem-space=0 | skip-non-unit-stride-loops | fast-mem-capacity=1
        affine-parallelize | parallel-reductions
        affine-super-vectorize virtual-vector-size=4
        affine-loop-invariant-code-motion""",
    r"affine\.parallel": "affine-loop-normalize",
    r"affine\.(load|store)": "affine-scalrep \n affine-fold-memref-alias-ops \n affine-simplify-structures",
    r"affine\.(min|max)": """
        affine-simplify-min-max
        scf-for-loop-canonicalization
        scf-for-loop-specialization
        scf-parallel-loop-specialization""",
    r"affine\.\w*linearize": "affine-expand-index-ops \n affine-expand-index-ops-as-affine",
    r"affine\.": "lower-affine",
    r"scf\.for$": """
        scf-for-loop-peeling | peel-front | skip-partial=false
        scf-for-loop-range-folding
        scf-for-to-while
        affine-loop-coalescing
        loop-invariant-code-motion""",
    r"scf\.forall": "scf-forall-to-for \n scf-forall-to-parallel",
    r"scf\.parallel": """
        scf-parallel-for-to-nested-fors
        scf-parallel-loop-fusion
        scf-parallel-loop-tiling parallel-loop-tile-sizes=2,3
        scf-parallel-loop-tiling parallel-loop-tile-sizes=4 no-min-max-bounds""",
    r"scf\.|cf\.": "convert-scf-to-cf \n sccp \n remove-dead-values \n control-flow-sink",
    r"arith\.(\w*div|rem|min|max|cmpi|ext|trunc)": """
        arith-expand include-bf16
        int-range-optimizations
        arith-unsigned-when-equivalent
        sccp""",
    r"math\.": """
        math-expand-ops
        math-extend-to-supported-types
        arith-emulate-unsupported-floats source-types=bf16,f16""",
    r"memref\.alloc$|bufferization\.clone": """
        buffer-deallocation-pipeline
        ownership-based-buffer-deallocation
        optimize-allocation-liveness
        buffer-hoisting
        buffer-loop-hoisting
        promote-buffers-to-stack
        normalize-memrefs""",
    r"bufferization\.(dealloc|clone)$": """
        buffer-deallocation-simplification
        convert-bufferization-to-memref""",
    r"memref\.alloca$": "sroa \n mem2reg",
    r"memref\.(subview|\w+_shape|extract_)": "expand-strided-metadata \n fold-memref-alias-ops",
    r"memref\.re(shape|alloc)": "memref-expand \n expand-realloc",
    r"memref\.(load|store)": "flatten-memref \n generate-runtime-verification",
    r"func\.call": """
        inline
        remove-dead-values
        drop-equivalent-buffer-results
        buffer-results-to-out-params | hoist-static-allocs""",
    r"vector\.transfer": "convert-vector-to-scf | full-unroll | target-rank=0 lower-tensors",
    r"vector\.mask$": "lower-vector-mask",
    r"vector\.multi_reduction": "lower-vector-multi-reduction | lowering-strategy=inner-reduction",
}


def _random_pass(rng: random.Random, module: Module, tried: Sequence[str]) -> str | None:
    names = {op.name for op in module.walk()}
    groups = [lines for kind, lines in _PASSES.items() if any(re.match(kind, name) for name in names)]
    if not groups:
        return None
    name, _, options = rng.choice(rng.choice(groups).strip().splitlines()).strip().partition(" ")
    call = f"{name}{{{rng.choice(options.split('|')).strip()}}}"
    return None if call in tried else call


def random_stages(rng: random.Random, module: Module, length: int) -> Iterator[tuple[str, Module]]:
    """Each pass that changes the module, with the module after it. Raises if one leaves it invalid."""
    text, tried = str(module), list[str]()
    for _ in range(4 * length):
        if (call := _random_pass(rng, module, tried)) is None:
            continue
        tried.append(call)
        changed = module.clone()
        try:
            with handling_diagnostics(lambda diagnostic: None):
                run_items(changed, call, Context())
        except Error as error:
            if any("left the IR invalid" in note.message for note in error.notes):
                raise Error(f"{error.message}, after {call}") from None
            continue
        if len(changed.walk()) < _MOST_OPS and text != (text := str(changed)):
            yield call, (module := changed)
            tried, length = [call], length - 1
            if not length:
                return


def measure(chunks: Sequence[Chunk], steps: int, seed: int) -> list[Figure]:
    valid = Figure("random lists of passes whose result MLIR accepts", 1)
    unchanged = Figure("functions unchanged by those passes", 1)
    answers = run_each(partial(_passed, steps=steps, seed=seed), chunks)
    texts = [answer[1] if isinstance(answer, tuple) and len(answer) == 3 else "" for answer in answers]
    for chunk, answer, form in zip(chunks, answers, oracle.generic_forms(texts)):
        if isinstance(answer, Crash | Verdict):
            valid.add(chunk.name, answer)
            continue
        calls, text, verdicts = answer
        refusal = form == "" and f"MLIR refuses: {oracle.complaint(text)}"
        valid.add(f"{chunk.name} {calls}", Verdict("failed", refusal) if refusal else PASSED)
        for name, verdict in verdicts.items():
            unchanged.add(f"{chunk.name} {name} {calls}", verdict)
    return [valid, unchanged]


def _compiles(module: Module) -> bool:
    try:
        tilery.compile(module, auto=False)
    except Error:
        return False
    return True


def _passed(chunk: Chunk, steps: int, seed: int) -> Verdict | tuple[str, str, Verdicts]:
    try:
        module = chunk.read()
    except Error:
        return Verdict("skipped", "it doesn't parse")
    remove_schedule(module)
    stages: list[tuple[str, Module]] = []
    rng = random.Random(f"{chunk.name} {seed}")
    is_compiled = rng.random() < _COMPILED_SHARE
    try:
        stages.extend(random_stages(rng, module, 5))
    except Error as error:
        return Verdict("failed", f"{error.message} (and before it {','.join(call for call, _ in stages)})")
    if not stages:
        return Verdict("skipped", "no pass changes it")
    calls, last = ",".join(call for call, _ in stages), stages[-1][1]
    program = cache(lambda: tilery.compile(last, auto=False))

    def difference(reference: Reference) -> str | None:
        found = reference.difference_in(last)
        if found or not is_compiled:
            return found
        try:
            function = program()[reference.name]
        except Error:
            if _compiles(module):
                raise
            return None
        return reference.difference(observe(function, reference.args), last)

    # Passes may change or erase private functions.
    verdicts = judge(chunk, steps, seed, difference, (Unsupported,), only_public=True)
    return calls, str(last), verdicts
