import gc
import pickle
import random
import weakref
from contextlib import suppress

import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import assert_preserves

import tilery
from tilery.dialects import linalg, scf, transform
from tilery.ir import registry
from tilery.ir.fields import REQUIRED
from tilery.schedule import apply_schedule
from tilery.schedule.builder.values import encoded
from tilery.schedule.knobs import knobs_of, select

A, B, C, D = (f"tensor<{shape}xi32>" for shape in ("4x12", "12x6", "4x6", "6x6"))
TWO_PRODUCTS = f"""func.func @f(%a: {A}, %b: {B}, %c: {C}, %d: {D}) -> {C} {{
  %first = linalg.matmul ins(%a, %b : {A}, {B}) outs(%c : {C}) -> {C}
  %second = linalg.matmul ins(%first, %d : {C}, {D}) outs(%c : {C}) -> {C}
  %sum = linalg.add ins(%second, %c : {C}, {C}) outs(%c : {C}) -> {C}
  return %sum : {C}
}}"""


def built(write):
    write(schedule := tilery.Schedule())
    return schedule


def applied(steps):
    return assert_preserves(TWO_PRODUCTS, lambda module: apply_schedule(module, steps), seeds=[0])


def counts(module):
    return tuple(len(module.walk(kind)) for kind in (scf.For, scf.Forall, linalg.Matmul, linalg.Generic))


def each_in_turn(s):
    tiles, loops = s.match("linalg.matmul").foreach(lambda op: (t := op.tile(2), t.loops[0]))
    tiles.foreach(lambda tile, loop: tile.apply("structured.generalize"), loops)


def second_alternative(s):
    def racing(root):
        s.match("linalg.add").tile(2)
        return s.match("linalg.matmul").parallelize(0, 0, 2)

    def by_rows(root):
        return root.run_pass("cse").match("linalg.matmul").parallelize(2)

    s.root.alternatives(racing, by_rows).apply("structured.generalize")
    s.match("linalg.add").tile(1, 2)


def alternatives_in_a_function(s):
    s.match("func.func").alternatives(lambda f: f.match("linalg.dot"), lambda f: f.match("linalg.add")).tile(
        2
    )


def matchers_and_actions(s):
    def long_product(op):
        def conditions(op):
            op.apply("match.structured.rank").apply("match.param.cmpi", predicate="eq", reference=3)
            size = op.apply("match.structured.dim", raw_position_list=[2], reduction=True)
            size.apply("match.param.cmpi", predicate="gt", reference=8)
            op.apply("match.structured.input", is_all=True, raw_position_list=[], results=0)
            return op

        return op.apply("match.structured", body=conditions)

    found = s.root.apply("foreach_match", matchers=[long_product], actions=[lambda op: op.tile(0, 0, 4)])
    found.forwarded_outputs[0].apply("structured.generalize")
    (again,) = s.root.apply("collect_matching", matcher=long_product)
    again.apply("match.operation_empty")


def included_and_suppressed(s):
    def tile_twice(op):
        return op.tile(2).tile(0, 3)

    def racing(op):
        op.parallelize(0, 0, 2)

    s.match("linalg.add").apply("include", target=tile_twice, failure_propagation_mode="propagate")
    s.match("linalg.matmul").apply("sequence", body=racing, failure_propagation_mode="suppress")


def by_pattern(s):
    pattern = """pdl.pattern @sum : benefit(1) {
      %args = operands
      %types = types
      %op = operation "linalg.add"(%args : !pdl.range<value>) -> (%types : !pdl.range<type>)
      rewrite %op with "transform.dialect"
    }"""

    def steps(root):
        root.apply("pdl_match", pattern_name="sum").tile(2)

    def start(root):
        root.apply("sequence", failure_propagation_mode="propagate", body=steps)

    s.root.apply("with_pdl_patterns", body=[pattern, start])


def computed_sizes(s):
    op = s.match("linalg.add")
    sizes = op.apply(
        "structured.multitile_sizes", dimension=1, target_size=4, result_type="!transform.param<i64>"
    )
    op.tile(0, sizes.low_size).merge(s.match("linalg.matmul")).apply("structured.generalize")
    s.match("func.func").apply_patterns(
        "canonicalization", ("tensor.fold_tensor_empty", {"fold_single_use_only": True})
    )


def with_knobs(s):
    rows, factor = s.knob("rows", [2, 1, 3]), s.knob("factor", [2, 3])
    first, second = s.match("linalg.matmul").separate(2)
    first.split_reduction(factor, position=s.knob("position", [0, 1])).partial.tile(0, rows)
    last = s.switch(s.knob("threads", [False, True]), lambda on: second.parallelize(2) if on else second)
    last.tile(rows, factor).loops[1].unroll(factor)
    s.switch(s.knob("pass", ["cse", "symbol-dce"]), s.root.run_pass)
    s.match("linalg.add").apply("structured.generalize")


SCHEDULES = {
    each_in_turn: (2, 0, 0, 2),
    second_alternative: (2, 2, 0, 2),
    alternatives_in_a_function: (1, 0, 2, 0),
    matchers_and_actions: (1, 0, 1, 1),
    included_and_suppressed: (2, 0, 2, 0),
    by_pattern: (1, 0, 2, 0),
    computed_sizes: (1, 0, 0, 3),
    with_knobs: (2, 0, 3, 3),
}


@pytest.mark.parametrize("write", SCHEDULES)
def test_steps_that_hold_steps(write):
    schedule = built(write)
    module = applied(schedule.to_module())
    assert counts(module) == SCHEDULES[write]
    assert str(applied(tilery.parse(str(schedule)))) == str(module)


@needs_mlir
def test_mlir_reads_them():
    texts = [str(built(write)) for write in SCHEDULES]
    assert mlir_opt("\n// -----\n".join(texts), "--split-input-file").count("@__transform_main") == len(texts)


def test_alternatives_as_they_were_once_printed():
    text = str(built(second_alternative))
    former = text.replace("transform.yield %", "yield %").replace("transform.apply_reg", "apply_reg")
    assert former != text and str(tilery.parse(former)) == text


def test_a_knob_changes_every_step_that_takes_it():
    texts, rng = {}, random.Random(0)
    for _ in range(6):
        steps = built(with_knobs).to_module()
        knobs = {knob.name: rng.randrange(len(knob.options)) for knob in knobs_of(steps)}
        assert sorted(knobs) == ["factor", "pass", "position", "rows", "threads"]
        select(steps, list(knobs.values()))
        module = applied(tilery.parse(str(steps)))
        partial = module.walk(linalg.Fill)[0].result.type
        assert partial.shape[knobs["position"]] == [2, 3][knobs["factor"]]
        assert len(module.walk(scf.Forall)) == knobs["threads"]
        texts[str(module)] = knobs
    assert len(texts) > 3


def by_depth(op):
    return (np.int64(4), 2) if op.static_loop_sizes[2] > 8 else 1


def test_a_function_chooses_how_each_reduction_is_split(tmp_path):
    s = tilery.Schedule()
    s.match("linalg.matmul", "linalg.add").split_reduction(by_depth).partial.tile(2)
    steps = s.to_module()
    module = applied(steps)
    assert counts(module) == (1, 0, 1, 2) and "tensor<4x6x4xi32>" in str(module)
    assert str(applied(tilery.parse(str(steps)))) == str(module)
    with pytest.raises(tilery.Error, match='"by_depth" is not part of the schedule\'s text'):
        applied(tilery.parse(str(s)))

    a, b, c, d = (
        np.arange(m * n, dtype=np.int32).reshape(m, n) for m, n in ((4, 12), (12, 6), (4, 6), (6, 6))
    )
    copy = pickle.loads(pickle.dumps(tilery.compile(TWO_PRODUCTS, s, auto=False)))
    np.testing.assert_array_equal(copy.f(a, b, c, d), (a @ b + c) @ d + 2 * c)


def test_the_function_is_asked_in_each_turn_of_a_loop_and_is_not_kept():
    def depth_over_three(op):
        return op.static_loop_sizes[2] // 3

    s, alive = tilery.Schedule(), weakref.ref(depth_over_three)
    s.match("linalg.matmul").foreach(
        lambda op, control=depth_over_three: op.split_reduction(control, position=1)
    )
    steps = s.to_module()
    shapes = [fill.result.type.shape for fill in applied(steps).walk(linalg.Fill)]
    assert shapes == [(4, 4, 6), (4, 2, 6)]
    assert [fill.result.type.shape for fill in applied(tilery.parse(str(steps))).walk(linalg.Fill)] == shapes
    del s, steps, depth_over_three
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("control", "message"),
    [
        (lambda op: op.sizes, "raised AttributeError"),
        (lambda op: None, "must return a factor, or one and a position, not None"),
        (lambda op: (2.0, 0), "must return"),
        (lambda op: 2**70, "must return"),
        (lambda op: (2, 7), "at a position from 0 to 2, not 7"),
    ],
)
def test_a_faulty_function_is_blamed(control, message):
    with pytest.raises(tilery.Error, match=message) as caught:
        applied(built(lambda s: s.match("linalg.matmul").split_reduction(control)).to_module())
    assert caught.value.location.source.name == __file__


def leaking(s):
    inner = []
    s.match("linalg.matmul").foreach(inner.append)
    inner[0].tile(2)


def consumed_inside(s):
    ops = s.match("linalg.matmul")
    ops.foreach(lambda op: op.tile(2))
    ops.tile(2)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (leaking, "in a function that has ended"),
        (consumed_inside, "have been rewritten"),
        (lambda s: s.match("func.func").alternatives(lambda f: s.match("linalg.add")), "only the handles"),
        (lambda s: s.root.alternatives(), "at least one function"),
        (lambda s: s.root.alternatives(lambda root: root, lambda root: None), "1 handle, and another 0"),
        (
            lambda s: s.root.alternatives(lambda r: r, lambda r: r.apply("num_associations")),
            "different sorts",
        ),
        (lambda s: s.root.foreach(lambda: None), "a function of 1 argument"),
        (lambda s: s.root.foreach(3), "expected a function for body"),
        (lambda s: s.root.foreach(lambda op: 3), "to return None, a handle"),
        (lambda s: s.root.foreach(lambda op: op.tile(2).unroll(0)), "a positive i64"),
        (lambda s: s.root.apply("collect_matching", matcher=lambda op: op.tile(2)), "consumes an argument"),
        (lambda s: s.root.apply("foreach_match", matchers=[]), "lists of functions"),
        (lambda s: s.root.apply("verify", target=s.match("func.func")), "whose method is called"),
        (lambda s: s.root.apply("num_associations", result_type="i32"), "to be a parameter"),
        (lambda s: s.root.apply_patterns(("canonicalization", {"fast": True})), "no option 'fast'"),
        (lambda s: s.knob("size", []), "a list of options"),
        (lambda s: s.knob("size", [4, 4]), "an option twice"),
        (lambda s: s.knob("size", [object()]), "can't be the value"),
        (lambda s: (s.knob("size", [4]), s.knob("size", [8])), r"already, with the options \[4\]"),
        (lambda s: s.root.tile(2, fuse=s.knob("fuse", [False, True])), "has no value yet"),
        (lambda s: s.root.tile(s.knob("size", [2, "big"])), "integers"),
        (lambda s: s.root.unroll(s.knob("factor", [2, 0])), "a positive i64, but got 0"),
        (lambda s: s.root.unroll(s.knob("factor", range(1, 999))), "more than 256 combinations"),
        (lambda s: s.switch(3, print), "expected a knob"),
    ],
)
def test_mistakes_are_errors_at_the_line_and_leave_the_schedule_valid(write, message):
    s = tilery.Schedule()
    with pytest.raises(tilery.Error, match=message) as caught:
        write(s)
    assert caught.value.location.source.name == __file__
    s.match("func.func")
    assert len(tilery.parse(str(s)).walk(transform.NamedSequence)) == 1


def _value_for(step_class, field):
    """The first of a few plain values that the attribute can have."""
    for value in ("name", 1, ["name"], [0], "eq", "F_2_3", "propagate"):
        with suppress(tilery.Error):
            encoded(step_class, field, value)
            return value
    return None


def _same(handle):
    return handle


NEEDS = {
    "affine.simplify_bounded_affine_ops": {"lower_bounds": [], "upper_bounds": []},
    "alternatives": {"alternatives": [_same]},
    "collect_matching": {"matcher": _same},
    "foreach_match": {"matchers": [_same], "actions": [_same]},
    "func.cast_and_call": {"function_name": "g"},
    "include": {"target": _same},
    "match.structured.result": {"any": True},
    "structured.fuse": {"static_tile_sizes": [2]},
    "structured.pack_greedily": {
        "static_matmul_packed_sizes": [2, 2, 2],
        "matmul_inner_dims_order": [0, 1, 2],
    },
    "structured.pack_transpose": {"inner_perm": [1, 0]},
    "structured.replace": {"body": "%c = arith.constant 1 : i32"},
    "structured.tile_using_for": {"static_sizes": [2]},
    "structured.tile_using_forall": {"static_num_threads": [2]},
    "tune.alternatives": {"alternatives": [lambda: None]},
    "with_pdl_patterns": {"body": lambda root: root.alternatives(lambda scope: None)},
}


def _add(s, name, step_class):
    def handle_for(field):
        op = s.match("func.func")
        handles = (op, op.apply("get_result", raw_position_list=[0]), op.apply("num_associations"))
        sorts = (transform.ANY_OP, transform.ANY_VALUE, transform.ANY_PARAM)
        return next((each for each, sort in zip(handles, sorts) if field.constraint.accepts(sort)), op)

    schema = step_class.schema
    fields = {each.name: _value_for(step_class, each) for each in schema.attrs if each.default is REQUIRED}
    fields |= {
        each.name: handle_for(each) for each in schema.operands[1:] if not (each.variadic or each.optional)
    }
    fields |= {each.name: _same for each in schema.regions if each.terminator and not each.variadic}
    fields |= NEEDS.get(name, {})
    target = handle_for(schema.operands[0]) if schema.operands else s.root
    if issubclass(step_class, transform.StructuredPredicate):
        target.apply("match.structured", body=lambda op: (op.apply(name, **fields), None)[1])
    else:
        target.apply(name, **fields)


def test_every_step_can_be_written():
    s = tilery.Schedule()
    steps = {
        name: kind for name, kind in registry.OPS.items() if kind.__module__.startswith(transform.__name__)
    }
    steps = {name: kind for name, kind in steps.items() if issubclass(kind, transform.Step)}
    for name, step_class in steps.items():
        _add(s, name.removeprefix("transform."), step_class)
    assert {op.name for op in tilery.parse(str(s)).walk(transform.Step)} == set(steps)
