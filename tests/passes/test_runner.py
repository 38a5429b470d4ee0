import subprocess
import sys

import pytest
from helpers.scheduling import schedule_of

from tilery.dialects.reader import read_module
from tilery.ir import Error
from tilery.passes.runner import parse_pass, parse_pipeline, run_pipeline

FUNCTION = "func.func @NAME(%a: i32) {\n%x = arith.addi %a, %a : i32\nreturn\n}\n"


def test_options():
    call = parse_pass(
        "canonicalize", "top-down=false max-iterations=3 test-convergence region-simplify='a b'"
    )
    assert call.options == {
        "top_down": False,
        "max_iterations": 3,
        "test_convergence": True,
        "region_simplify": "a b",
    }
    paths = parse_pass("transform-preload-library", 'transform-library-paths={a,"b,c"}')
    assert paths.options == {"transform_library_paths": ("a", "b,c")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("builtin.module(canonicalise)", "did you mean 'canonicalize'"),
        ("builtin.module(canonicalize{topdown=1})", "did you mean 'top-down'"),
        ("builtin.module(canonicalize{max-iterations=x})", "must be of type int"),
        ("builtin.module(cse", "lacks a closing"),
        ("builtin.module(cse,)", "expected a pass"),
        ("cse", "must be wrapped"),
        ("any(" * 200 + ")" * 200, "nested more than"),
    ],
)
def test_bad_pipelines(text, message):
    with pytest.raises(Error, match=message):
        parse_pipeline(text)


def test_a_nested_pipeline_runs_on_direct_children_only():
    module = read_module(FUNCTION + f"module {{ {FUNCTION} }}")
    ran = []
    pipeline = parse_pipeline("builtin.module( func.func(cse, canonicalize{top-down=true}) )")
    run_pipeline(module, pipeline, after_pass=lambda name, op, seconds: ran.append((name, op.name)))
    assert ran == [("cse", "func.func"), ("canonicalize", "func.func")]
    assert str(module).count("arith.addi") == 1


def test_a_library_defines_what_a_schedule_declares(tmp_path):
    head = "transform.named_sequence @tidy(%h: !transform.any_op {transform.readonly})"
    body = " {\ntransform.apply_dce to %h : !transform.any_op\ntransform.yield\n}"
    (tmp_path / "library.mlir").write_text(
        f"module attributes {{transform.with_named_sequence}} {{ {head}{body} }}"
    )
    call = "transform.include @tidy failures(propagate) (%root) : (!transform.any_op) -> ()"
    module = read_module(FUNCTION + str(schedule_of(call, head)))
    with pytest.raises(Error, match="no library defines it"):
        run_pipeline(module, parse_pipeline("any(transform-interpreter)"))
    preload = f'transform-preload-library{{transform-library-paths="{tmp_path}"}}'
    run_pipeline(module, parse_pipeline(f"any({preload}, transform-interpreter)"))
    assert "arith.addi" not in str(module)


def test_looking_up_passes_loads_no_step():
    code = "import sys, tilery.passes as p; p.PASSES.everything(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "passes.cleanup" in loaded
    assert "dialects.transform" not in loaded
    assert "schedule.steps" not in loaded


@pytest.mark.parametrize("name", ["transform-interpreter", "test-transform-dialect-interpreter"])
def test_a_schedule_runs_on_the_op_with_the_tag(name):
    tagged = 'module attributes {transform.target_tag = "inner"} {}'
    schedule = schedule_of('transform.annotate %root "test.seen" : !transform.any_op')
    module = read_module(f"{tagged}\n{schedule}")
    run_pipeline(module, parse_pipeline(f"builtin.module({name}{{debug-payload-root-tag=inner}})"))
    assert [op for op in module.walk() if "test.seen" in op.attrs] == [module.body.block.first]
