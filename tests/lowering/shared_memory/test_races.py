"""Parallel loops whose iterations may collide."""

import random

import numpy as np
import pytest
from helpers.sharing import Twins, storage_of, strided, view

import tilery
from tilery.dialects import scf
from tilery.ir import verify
from tilery.lowering.safety import insert_memory_checks, request_memory_checks
from tilery.lowering.shared_memory.races import note_parallel_loops, order_racing_loops

FLAT, GRID, ANY = "memref<?xi32>", "memref<?x?xi32>", strided("?")
PROLOGUE = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 8))
CALLEES = f"""memref.global "private" @count : memref<i32> = dense<0>
func.func private @count_calls() attributes {{no_inline}} {{
  %g = memref.get_global @count : memref<i32>
  %one = arith.constant 1 : i32
  memref.store %one, %g[] : memref<i32>
  return
}}
func.func private @first_of(%from: {FLAT}, %to: {ANY}) attributes {{no_inline}} {{
  %c0 = arith.constant 0 : index
  %x = memref.load %from[%c0] : {FLAT}
  memref.store %x, %to[%c0] : {ANY}
  return
}}"""


def on_memrefs(loop):
    return f"""{CALLEES}
    func.func @f(%m: {FLAT}, %other: {FLAT}, %grid: {GRID}, %n: index, %k: index, %l: index, %v: i32) {{
      {PROLOGUE}
      {loop}
      return
    }}"""


def verdict(text, checked=False):
    module = tilery.parse(text)
    note_parallel_loops(module)
    if checked:
        request_memory_checks(module)
        insert_memory_checks(module)
    order_racing_loops(module)
    verify(module)
    loops = [op for op in module.walk() if isinstance(op, scf.Forall | scf.Parallel)]
    if not loops:
        return "in order"
    choice = loops[0].enclosing(scf.If)
    has_plain_version = choice and not any(map(choice.else_region.block.ancestor_of, loops))
    return "tested" if has_plain_version else "parallel"


def forall(body, head="(%i) in (%n)"):
    return f"scf.forall {head} {{\n{body}\n}}"


def store(index, memory="%m"):
    at = f"%at = affine.apply affine_map<(i)[k] -> ({index})>(%i)[%k]"
    return f"{at}\nmemref.store %v, {memory}[%at] : {FLAT}"


def rows(length, distance):
    return f"""scf.for %j = %c0 to {length} step %c1 {{
      %row = arith.muli %i, {distance} : index
      %at = arith.addi %row, %j : index
      memref.store %v, %m[%at] : {FLAT}
    }}"""


def update(source, index):
    read = f"%from = affine.apply affine_map<(i) -> ({index})>(%i)\n%x = memref.load {source}[%from] : {FLAT}"
    return f"{read}\nmemref.store %x, %m[%i] : {FLAT}"


def part(offset, size):
    return f"""%at = affine.apply affine_map<(i)[k] -> ({offset})>(%i)[%k]
    %part = memref.subview %m[%at] [{size}] [1] : {FLAT} to {strided("?").replace("[?]", "[1]")}
    %any = memref.cast %part : {strided("?").replace("[?]", "[1]")} to {ANY}\n"""


def vectors(step):
    return forall(
        f"%w = vector.broadcast %v : i32 to vector<8xi32>\nvector.store %w, %m[%i] : {FLAT}, vector<8xi32>",
        f"(%i) = (0) to (%n) step ({step})",
    )


FILL = f"linalg.fill ins(%v : i32) outs(%any : {ANY})"
LOOKUP = f"%x = memref.load %other[%i] : {FLAT}\n%at = arith.index_cast %x : i32 to index\n"
LOOPS = {
    "own element": (forall(store("i")), "parallel"),
    "backwards": (forall(store("k - i * 2")), "parallel"),
    "one element": (forall(store("k")), "in order"),
    "pairs": (forall(store("i floordiv 2")), "in order"),
    "wrapping around": (forall(store("i mod 4")), "in order"),
    "an unused counter": (forall(store("i"), "(%i, %j) in (%n, %k)"), "in order"),
    "in place": (forall(update("%m", "i")), "parallel"),
    "from the neighbour": (forall(update("%m", "i + 1")), "in order"),
    "from another argument": (forall(update("%other", "i + 1")), "tested"),
    "flat rows": (forall(rows("%k", "%k")), "parallel"),
    "flat rows with a gap": (forall(rows("%k", "%l")), "tested"),
    "rows too long": (forall(rows("%c8", "%c4")), "in order"),
    "a stride that may be zero": (forall(store("i * k")), "tested"),
    "flat boxes": (
        forall(
            f"""%a = arith.muli %i, %k : index
            %b = arith.addi %a, %j : index
            %c = arith.muli %b, %l : index
            %at = arith.addi %c, %h : index
            memref.store %v, %m[%at] : {FLAT}""",
            "(%j, %i, %h) in (%k, %n, %l)",
        ),
        "parallel",
    ),
    "delinearized": (
        forall(f"""%p:2 = affine.delinearize_index %i into (8) : index, index
          memref.store %v, %grid[%p#1, %p#0] : {GRID}"""),
        "parallel",
    ),
    "tiles": (forall(part("i * k", "%k") + FILL), "parallel"),
    "tiles that overlap": (forall(part("i", "%c2") + FILL), "in order"),
    "vectors": (vectors(8), "parallel"),
    "vectors that overlap": (vectors(4), "in order"),
    "a histogram": (forall(f"{LOOKUP}memref.store %v, %m[%at] : {FLAT}"), "in order"),
    "an atomic histogram": (
        forall(f"{LOOKUP}%old = memref.atomic_rmw addi %v, %m[%at] : (i32, {FLAT}) -> i32"),
        "tested",
    ),
    "a histogram for each row": (
        forall(f"{LOOKUP}memref.store %v, %grid[%i, %at] : {GRID}"),
        "tested",
    ),
    "a buffer of its own": (
        forall(f"%b = memref.alloca(%k) : {FLAT}\n{store('0', '%b')}\nmemref.store %v, %m[%i] : {FLAT}"),
        "parallel",
    ),
    "a shared buffer": (f"%b = memref.alloc(%k) : {FLAT}\n{forall(store('0', '%b'))}", "in order"),
    "a call on a tile": (
        forall(f"{part('i * 2', '%c2')}func.call @first_of(%other, %any) : ({FLAT}, {ANY}) -> ()"),
        "tested",
    ),
    "a call that writes a global": (forall("func.call @count_calls() : () -> ()"), "in order"),
    "reinterpreted rows": (
        forall(f"""%at = arith.muli %i, %c8 : index
          %r = memref.reinterpret_cast %m to offset: [%at], sizes: [8], strides: [1]
              : {FLAT} to memref<8xi32, strided<[1], offset: ?>>
          linalg.fill ins(%v : i32) outs(%r : memref<8xi32, strided<[1], offset: ?>>)"""),
        "parallel",
    ),
    "scf.parallel": (
        f"scf.parallel (%i, %j) = (%c0, %c0) to (%n, %k) step (%l, %c2) {{ memref.store %v, %grid[%j, %i] : {GRID} }}",
        "parallel",
    ),
    "affine.parallel": (
        f"affine.parallel (%i, %j) = (0, 0) to (symbol(%n), 4) {{ affine.store %v, %m[%i * 4 + %j] : {FLAT} }}",
        "parallel",
    ),
    "affine.parallel on diagonals": (
        f"affine.parallel (%i, %j) = (0, 0) to (symbol(%n), 4) {{ affine.store %v, %m[%i + %j] : {FLAT} }}",
        "in order",
    ),
}  # fmt: skip


@pytest.mark.parametrize("loop", LOOPS)
def test_only_loops_that_may_collide_lose_their_threads(loop):
    text, expected = LOOPS[loop]
    assert verdict(on_memrefs(text)) == verdict(on_memrefs(text), checked=True) == expected


def test_random_subscripts_are_never_wrongly_proved():
    rng, proved = random.Random(0), 0

    def subscript():
        terms = ["i", "j", "i floordiv 2", "i mod 2", "i floordiv 4", "i mod 4", "j mod 3", "t"]
        chosen = rng.sample(terms, rng.randint(1, 3))
        return " + ".join([*(f"({term}) * {rng.choice([1, 1, 2, 3, 8, 24, -1])}" for term in chosen), "40"])

    for _ in range(120):
        written = [subscript(), subscript()]
        read = [each if rng.random() < 0.8 else f"{each} + {rng.randint(1, 3)}" for each in written]
        lower, step = rng.choice([(0, 1), (0, 1), (1, 1), (0, 2)])
        indices = "\n".join(
            f"%x{n} = affine.apply affine_map<(i, j, t) -> ({each})>(%i, %j, %t)"
            for n, each in enumerate((*written, *read))
        )
        body = f"""scf.for %t = %c0 to %c2 step %c1 {{
          {indices}
          %y = memref.load %grid[%x2, %x3] : {GRID}
          memref.store %y, %grid[%x0, %x1] : {GRID}
        }}"""
        if (
            verdict(on_memrefs(forall(body, f"(%i, %j) = ({lower}, 0) to (8, 3) step ({step}, 1)")))
            == "parallel"
        ):
            proved += 1
            writers, touches = {}, []
            for point in (
                {"i": i, "j": j, "t": t} for i in range(lower, 8, step) for j in range(3) for t in (0, 1)
            ):
                at = [
                    eval(each.replace("floordiv", "//").replace("mod", "%"), {}, point)
                    for each in (*written, *read)
                ]
                iteration = writers[at[0], at[1]] = point["i"], point["j"]
                touches += [(iteration, tuple(at[:2])), (iteration, tuple(at[2:]))]
            assert all(writers.get(place, iteration) == iteration for iteration, place in touches), (
                written,
                read,
            )
    assert proved > 3


COUNT = 40_000
RECURRENCE = f"""%x = memref.load %a[%i] : {ANY}
  %y = memref.load %b[%i] : {ANY}
  %s = arith.addi %x, %y : i32
  memref.store %s, %b[%i] : {ANY}"""


@pytest.mark.parametrize(
    "head",
    ["scf.forall (%i) in (%n)", "scf.parallel (%i) = (%c0) to (%n) step (%c1)", "affine.parallel (%i) = (0) to (symbol(%n))"],
)  # fmt: skip
def test_arguments_that_make_iterations_collide(head):
    text = (
        f"func.func @f(%a: {ANY}, %b: {ANY}, %n: index) {{ {PROLOGUE}\n{head} {{ {RECURRENCE} }}\nreturn }}"
    )
    f, terms = tilery.compile(text, threads=2).f, storage_of(COUNT + 1)
    for _ in range(20):
        sums, total, doubled = terms.copy(), np.zeros(1, np.int32), terms.copy()
        f(sums[:-1], sums[1:], COUNT)
        f(terms, view(total, 0, [COUNT + 1], [0]), COUNT + 1)
        f(doubled, doubled, COUNT + 1)
        assert np.array_equal(sums, terms.cumsum()) and total == terms.sum()
        assert np.array_equal(doubled, 2 * terms)


def on_tensors(offset, size):
    return f"""func.func @f(%init: tensor<?xi32>, %n: index, %k: index, %l: index) -> tensor<?xi32> {{
      %r = scf.forall (%i) in (%n) shared_outs(%out = %init) -> tensor<?xi32> {{
        %at = affine.apply affine_map<(i)[k, l] -> ({offset})>(%i)[%k, %l]
        %size = affine.min affine_map<(i)[k, l] -> ({size})>(%i)[%k, %l]
        %old = tensor.extract_slice %out[%at] [%size] [1] : tensor<?xi32> to tensor<?xi32>
        %number = arith.index_cast %i : index to i32
        %new = linalg.generic {{indexing_maps = [affine_map<(j) -> (j)>], iterator_types = ["parallel"]}}
            outs(%old : tensor<?xi32>) {{
        ^bb0(%x: i32):
          %s = arith.addi %x, %number : i32
          linalg.yield %s : i32
        }} -> tensor<?xi32>
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %new into %out[%at] [%size] [1] : tensor<?xi32> into tensor<?xi32>
        }}
      }}
      return %r : tensor<?xi32>
    }}"""


@pytest.mark.parametrize(
    ("offset", "size", "expected"),
    [
        ("i * 8", "8, 500 - i * 8", "parallel"),
        ("i * k", "k, 500 - i * k", "parallel"),
        ("i * l", "k", "tested"),
        ("i", "8", "in order"),
        ("i mod 4", "1", "in order"),
    ],
)
def test_slices_are_inserted_in_order_and_read_as_they_were(offset, size, expected):
    text = on_tensors(offset, size)
    assert verdict(text) == expected
    twins = Twins(text)
    for distance in (0, 3, 7, 8):
        twins.assert_agree(lambda x, distance=distance: (x, 60, 7, distance), storage_of(500))


def test_a_forall_that_a_step_makes_sequential_still_reads_its_init():
    text = """
    func.func @f(%init: tensor<5xi32>) -> tensor<5xi32> {
      %r = scf.forall (%i) = (0) to (4) step (2) shared_outs(%out = %init) -> tensor<5xi32> {
        %part = tensor.extract_slice %out[%i] [3] [1] : tensor<5xi32> to tensor<3xi32>
        %twice = arith.addi %part, %part : tensor<3xi32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %twice into %out[%i] [3] [1] : tensor<3xi32> into tensor<5xi32>
        }
      }
      return %r : tensor<5xi32>
    }"""
    schedule = tilery.Schedule()
    schedule.match("scf.forall").apply("loop.forall_to_for")
    assert tilery.compile(text, schedule=schedule).f(np.ones(5, np.int32)).tolist() == [2] * 5
