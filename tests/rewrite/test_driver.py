"""The rewriter and the driver."""

import pytest
from helpers.running import run
from helpers.text import canonicalized, op_names

from tilery import ir
from tilery.dialects import arith, tensor
from tilery.dialects.reader import read_module
from tilery.rewrite import CANONICAL, Listener, Patterns, Rewriter, apply_patterns, canonicalize, folds

TEXT = """func.func @f(%x: i8) -> i8 {
  %a = arith.addi %x, %x : i8
  %b = arith.addi %a, %x : i8
  return %b : i8
}"""


class Folding(ir.Op):
    """Folds to whatever the test says. It has no name in any dialect."""

    name = "test.folding"
    source = ir.Operand()
    result = ir.Result()


folds(Folding)(lambda op: op.outcome)


@pytest.mark.parametrize(
    ("outcome", "type", "is_accepted"),
    [
        (lambda op: op.source, ir.I8, True),
        (lambda op: op.source, ir.I16, False),
        (lambda op: ir.number(1, ir.I16), ir.I16, True),
        (lambda op: ir.number(1, ir.I8), ir.I16, False),
        (lambda op: ir.number(1, ir.I8), ir.VectorType((2,), ir.I8), False),
        (lambda op: op.result, ir.I8, False),
    ],
)
def test_a_fold_to_another_type_is_rejected(outcome, type, is_accepted):
    module = read_module(TEXT)
    first = module.walk(arith.AddI)[0]
    op = Rewriter().before(first).insert(Folding(first.lhs, result=type))
    op.outcome = outcome(op)
    canonicalize(module)
    assert (op.parent is None) == is_accepted


def test_new_ops_are_rewritten_in_turn():
    patterns = Patterns()

    @patterns.on(arith.AddI)
    def to_sub(op, rewriter):
        negated = rewriter.value(arith.SubI(arith.constant(rewriter, 0, ir.I8), op.rhs))
        rewriter.replace(op, arith.SubI(op.lhs, negated))

    @patterns.on(arith.SubI)
    def to_mul(op, rewriter):
        if ir.constant_int(op.lhs) != 0:
            raise op.refusal("not a negation")
        rewriter.replace(op, arith.MulI(op.rhs, arith.constant(rewriter, -1, ir.I8)))

    module = read_module(TEXT)
    assert apply_patterns(module, [patterns])
    assert op_names(module) == ["arith.constant", *["arith.muli", "arith.subi"] * 2]
    assert all(op.loc.line in (2, 3) for op in module.walk(arith.Binary))
    assert run(module, 5) == 15
    assert not apply_patterns(module, [patterns])


def test_patterns_that_never_settle_raise():
    patterns = Patterns()
    patterns.on(arith.AddI)(lambda op, rewriter: rewriter.modified(op))
    with pytest.raises(ir.Error, match="again and again"):
        apply_patterns(read_module(TEXT), [patterns])


def test_listeners_hear_each_change_in_order():
    events = []

    class Recorder(Listener):
        def inserted(self, op):
            events.append(f"inserted {op.name}")

        def modified(self, op):
            events.append(f"modified {op.name}")

        def replaced(self, op, values):
            events.append(f"replaced {op.name}")

        def erased(self, op):
            events.append(f"erased {op.name}")

    last = read_module(TEXT).walk(arith.AddI)[1]
    Rewriter([Recorder()]).replace(last, arith.MulI(*last.operands))
    assert events == [
        "inserted arith.muli",
        "replaced arith.addi",
        "modified func.return",
        "erased arith.addi",
    ]


def test_building_folds_as_it_goes():
    module = read_module(TEXT)
    first = module.walk(arith.AddI)[0]
    rewriter = Rewriter().before(first)
    zero, two = (arith.constant(rewriter, value, ir.I8) for value in (0, 2))
    assert rewriter.folded(arith.AddI(zero, first.lhs)) is first.lhs
    assert ir.constant_int(rewriter.folded(arith.MulI(two, two))) == 4
    assert op_names(module) == [*["arith.constant"] * 3, *["arith.addi"] * 2]


def test_equal_constants_gather_at_the_start_of_each_function():
    body = """(%c: i1) -> i8 {
      cf.assert %c, "first"
      %a = arith.constant 3 : i8
      scf.if %c { %b = arith.constant 3 : i8 func.call @use(%b) : (i8) -> () }
      return %a : i8
    }"""
    module = canonicalized(f"func.func @f{body} func.func @g{body} func.func private @use(i8)")
    assert op_names(module) == ["arith.constant", "cf.assert", "scf.if", "func.call"] * 2


def test_an_op_put_before_the_gathered_constants_gets_a_constant_that_reaches_it():
    patterns = Patterns()

    @patterns.on(arith.AddI)
    def multiply_at_the_start(op, rewriter):
        if op.lhs is op.rhs:
            start = rewriter.after_value(op.lhs)
            rewriter.replace(op, start.value(arith.MulI(op.lhs, arith.constant(start, 2, ir.I8))))

    module = read_module("""func.func @f(%x: i8) -> (i8, i8) {
      %two = arith.constant 2 : i8
      %a = arith.addi %x, %x : i8
      return %a, %two : i8, i8
    }""")
    apply_patterns(module, [patterns])
    ir.verify(module)
    assert op_names(module) == ["arith.constant", "arith.muli"]
    assert run(module, 5) == (10, 2)


def test_graph_rules_run_a_few_times_however_many_branches_change():
    visits, counting = [], Patterns()
    counting.on_graphs(lambda region, rewriter: visits.append(region))
    steps = "".join(f"cf.cond_br %c, ^b{i}, ^end\n^b{i}:\ncall @g() : () -> ()\n" for i in range(50))
    module = read_module(
        f"func.func @f(%c: i1) {{ {steps} cf.br ^end\n^end: return }} func.func private @g()"
    )
    apply_patterns(module, [counting, CANONICAL])
    assert op_names(module) == ["cf.cond_br", *["func.call"] * 50, "cf.br"]
    assert 0 < len(visits) < 10


def test_sizes_along_a_long_chain_are_each_rewritten_once():
    steps = "".join(
        f"%t{i + 1} = arith.addf %t{i}, %t{i} : T\n%d{i} = tensor.dim %t{i + 1}, %zero : T\n"
        f"%s{i + 1} = arith.addi %s{i}, %d{i} : index\n"
        for i in range(450)
    )
    text = f"func.func @f(%t0: T, %s0: index) -> index {{ %zero = arith.constant 0 : index\n{steps}"
    module = read_module(f"{text} return %s450 : index }}".replace("T", "tensor<?xf32>"))
    replaced = []

    class Recorder(Listener):
        def replaced(self, op, values):
            replaced.append(op.name)

    canonicalize(module, Rewriter([Recorder()]))
    assert replaced.count("tensor.dim") == 450
    assert all(dim.source.op is None for dim in module.walk(tensor.Dim))
    assert run(module, [1.0, 2.0, 3.0], 1) == 1 + 450 * 3
