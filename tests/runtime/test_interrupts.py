"""A signal's handler runs during a long call, and ends it by raising."""

import os
import signal
import threading

import numpy as np
import pytest
from helpers.processes import in_child

import tilery
from tilery import runtime

ENDLESS = 2**60
CELLS = "memref<2xf64>"
ROWS = "memref<?x?xf64, strided<[?, ?]>>"
PRELUDE = f"""
func.func private @step(%m: {CELLS}, %at: index) {{
  %x = memref.load %m[%at] : {CELLS}
  %two = arith.constant 2.0 : f64
  %sum = arith.addf %x, %two : f64
  %root = math.sqrt %sum : f64
  memref.store %root, %m[%at] : {CELLS}
  return
}}
func.func private @tree(%m: {CELLS}, %n: index) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %is_leaf = arith.cmpi sle, %n, %c1 : index
  scf.if %is_leaf {{
    func.call @step(%m, %c0) : ({CELLS}, index) -> ()
  }} else {{
    %half = arith.divui %n, %c2 : index
    %rest = arith.subi %n, %half : index
    %self = func.constant @tree : ({CELLS}, index) -> ()
    func.call @tree(%m, %half) : ({CELLS}, index) -> ()
    func.call_indirect %self(%m, %rest) : ({CELLS}, index) -> ()
  }}
  return
}}"""
STEP = f"func.call @step(%m, %c0) : ({CELLS}, index) -> ()"
LOOP = "scf.for %i = %c0 to %n step %c1"
BODIES = {
    "for": f"{LOOP} {{ {STEP} }}",
    "dynamic step": f"%one = arith.minui %n, %c1 : index  scf.for %i = %c0 to %n step %one {{ {STEP} }}",
    "unsigned": f"scf.for unsigned %i = %c0 to %n step %c1 {{ {STEP} }}",
    "affine": f"affine.for %i = 0 to %n {{ {STEP} }}",
    "short inner loops": f"""%few = arith.minui %n, %c1 : index
        {LOOP} {{ scf.for %j = %c0 to %few step %c1 {{ {STEP} }} }}""",
    "long inner loops": f"""%few = arith.minui %n, %c1 : index
        scf.for %j = %c0 to %few step %c1 {{ {LOOP} {{ {STEP} }} }}""",
    "while": f"""scf.while (%i = %c0) : (index) -> index {{
          %more = arith.cmpi slt, %i, %n : index
          scf.condition(%more) %i : index
        }} do {{ ^bb0(%i: index):
          {STEP}
          %next = arith.addi %i, %c1 : index
          scf.yield %next : index
        }}""",
    "branches": f"""cf.br ^head(%c0 : index)
        ^head(%i: index):
          {STEP}
          %next = arith.addi %i, %c1 : index
          %more = arith.cmpi slt, %next, %n : index
          cf.cond_br %more, ^head(%next : index), ^done
        ^done:""",
    "recursion": f"func.call @tree(%m, %n) : ({CELLS}, index) -> ()",
    "allocating": f"""{LOOP} {{
          %size = arith.minui %n, %large : index
          %a = memref.alloc(%size) : memref<?xf64>
          %x = memref.load %m[%c0] : {CELLS}
          memref.store %x, %a[%c0] : memref<?xf64>
          {STEP}
          memref.dealloc %a : memref<?xf64>
        }}""",
    "copying": f"""%size = arith.minui %n, %large : index
        %a = memref.alloc(%size) : memref<?xf64>
        %b = memref.alloc(%size) : memref<?xf64>
        {LOOP} {{ memref.copy %a, %b : memref<?xf64> to memref<?xf64>  {STEP} }}""",
    "only a worker is busy": f"""scf.forall (%t) in (2) {{
          %all = arith.muli %t, %n : index
          %count = arith.maxui %all, %large : index
          scf.for %i = %c0 to %count step %c1 {{ func.call @step(%m, %t) : ({CELLS}, index) -> () }}
        }}""",
    "forall": f"""scf.forall (%i) in (%n) {{
          %is_first = arith.cmpi eq, %i, %c0 : index
          scf.if %is_first {{ {STEP} }}
        }}""",
}


def program(body):
    return f"""{PRELUDE}
    func.func @f(%m: {CELLS}, %n: index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %large = arith.constant 1000000 : index
      {body}
      return
    }}"""


def assert_interruptible(function, *arguments):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    blocks = runtime.live_blocks()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        function(*arguments)
    assert runtime.live_blocks() <= blocks


@pytest.mark.parametrize("name", BODIES)
def test_ctrl_c_ends_a_call_and_the_program_still_works(name):
    f = tilery.compile(program(BODIES[name])).f

    def check():
        before, after = np.zeros(2), np.zeros(2)
        f(before, 3)
        assert_interruptible(f, np.zeros(2), ENDLESS)
        f(after, 3)
        assert before[0] > 1 and (before == after).all()

    in_child(check)


def test_a_loop_over_a_broadcast_array_can_be_interrupted():
    f = tilery.compile(f"""
    func.func @f(%x: {ROWS}, %out: memref<?xf64>) {{
      linalg.reduce {{ arith.addf }} ins(%x : {ROWS}) outs(%out : memref<?xf64>) dimensions = [1]
      return
    }}""").f
    rows = np.lib.stride_tricks.as_strided(np.ones(1), (2, 2**50), (0, 0))
    in_child(lambda: assert_interruptible(f, rows, np.zeros(2)))


def test_a_large_kernel_can_be_interrupted():
    t = "tensor<?xf32>"
    f = tilery.compile(f"""
    func.func @f(%x: {t}) -> {t} {{
      %r = linalg.generic {{
        indexing_maps = [affine_map<(i, j, k, l) -> (j)>, affine_map<(i, j, k, l) -> (k)>,
                         affine_map<(i, j, k, l) -> (l)>, affine_map<(i, j, k, l) -> (i)>],
        iterator_types = ["parallel", "reduction", "reduction", "reduction"]
      }} ins(%x, %x, %x : {t}, {t}, {t}) outs(%x : {t}) {{ ^bb0(%a: f32, %b: f32, %c: f32, %sum: f32):
        %ab = arith.mulf %a, %b : f32
        %abc = arith.subf %ab, %c : f32
        %next = arith.addf %sum, %abc : f32
        linalg.yield %next : f32
      }} -> {t}
      return %r : {t}
    }}""").f
    in_child(lambda: assert_interruptible(f, np.ones(100_000, np.float32)))


def test_a_handler_that_returns_lets_the_call_go_on_and_may_call_too():
    """The loop counts until the handler has run twice."""
    program = tilery.compile("""
    func.func @count(%stop: memref<i64>) -> (i64, i64) {
      %zero = arith.constant 0 : i64
      %one = arith.constant 1 : i64
      %two = arith.constant 2 : i64
      %r:2 = scf.while (%n = %zero, %sum = %zero) : (i64, i64) -> (i64, i64) {
        %seen = memref.atomic_rmw addi %one, %stop[] : (i64, memref<i64>) -> i64
        %more = arith.cmpi eq, %seen, %n : i64
        scf.condition(%more) %n, %sum : i64, i64
      } do { ^bb0(%n: i64, %sum: i64):
        %next = arith.addi %n, %one : i64
        %total = arith.addi %sum, %next : i64
        scf.yield %next, %total : i64, i64
      }
      return %r#0, %r#1 : i64, i64
    }""")

    def check():
        stop, answers = np.zeros((), np.int64), []

        def handle(number, frame):
            answers.append(program.count(np.array(7)))
            if len(answers) >= 2:
                stop[()] = -1

        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        n, total = map(int, program.count(stop))
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert n > 0 and total == n * (n + 1) // 2 and set(answers) == {(0, 0)}

    in_child(check)


def test_a_call_on_another_thread_outlives_ctrl_c():
    f = tilery.compile(program(BODIES["for"])).f

    def check():
        cells, done = np.zeros(2), threading.Event()
        threading.Thread(target=lambda: (f(cells, 5 * 10**7), done.set())).start()
        assert_interruptible(f, np.zeros(2), ENDLESS)
        assert done.wait(100) and cells[0] == pytest.approx(2)

    in_child(check)


@pytest.mark.parametrize("step", [1, 3, 64, 40_000])
def test_a_loop_that_is_cut_into_strips_runs_each_iteration_once(step):
    f = tilery.compile(f"""
    func.func @f(%lower: index, %upper: index) -> (index, index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %step = arith.constant {step} : index
      %r:2 = scf.for %i = {"%lower" if step == 1 else "%c1"} to %upper step %step
          iter_args(%n = %c0, %mix = %c0) -> (index, index) {{
        %next = arith.addi %n, %c1 : index
        %mixed = arith.xori %mix, %i : index
        scf.yield %next, %mixed : index, index
      }}
      return %r#0, %r#1 : index, index
    }}""").f
    rng = np.random.default_rng(step)
    for trips in [-5, 0, 1, *range(8190, 8195), *rng.integers(0, 100_000, 30).tolist()]:
        lower = [-(2**63) + 9, -50, 2**63 - 1 - max(trips, 0)][rng.integers(3)] if step == 1 else 1
        upper = lower + trips * step - int(rng.integers(step))
        counters = np.array(range(lower, upper, step), np.int64)
        assert f(lower, upper) == (len(counters), np.bitwise_xor.reduce(counters))


def test_a_loop_may_gather_at_its_counter():
    f = tilery.compile("""
    func.func @f(%m: memref<?xi32>, %n: index) -> vector<2xi32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %at = arith.constant dense<[1, 0]> : vector<2xindex>
      %all = arith.constant dense<true> : vector<2xi1>
      %zero = arith.constant dense<0> : vector<2xi32>
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> vector<2xi32> {
        %x = vector.gather %m[%i][%at], %all, %zero
            : memref<?xi32>, vector<2xindex>, vector<2xi1>, vector<2xi32> into vector<2xi32>
        %next = arith.addi %sum, %x : vector<2xi32>
        scf.yield %next : vector<2xi32>
      }
      return %r : vector<2xi32>
    }""").f
    assert f(np.arange(5, dtype=np.int32), 4).tolist() == [10, 6]
