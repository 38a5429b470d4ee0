"""Parallel loops on the threads of another library's OpenMP runtime. That lasts, so each test is a process."""

from ctypes.util import find_library

import pytest
from helpers.processes import output_of

pytestmark = pytest.mark.skipif(not find_library("gomp"), reason="needs libgomp")

SCRIPT = """
import ctypes, ctypes.util, os, signal, threading
import numpy as np, pytest, tilery
from helpers.processes import in_child
from runtime.native_programs import parallel_loop
from runtime.test_threads import COUNT, meeting
from tilery import runtime

runtime.loader.available_cpus = lambda: 4
gomp = ctypes.CDLL(ctypes.util.find_library("gomp"))
count, (meet, seen), team = parallel_loop(COUNT), meeting(3), set()
runtime.use_openmp(count, gomp), runtime.use_openmp(meet, gomp)

gomp.GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: team.add(threading.get_ident())), 0, 0, 0)
meet(np.zeros(3, np.int64))
assert set(seen.values()) == team and len(team) == 3

def check():
    for size in (0, 1, 2, 3, 4, 5, 1000):
        count(cells := np.zeros(size, np.int64))
        assert (cells == 1).all()

check()
in_child(check)

endless = tilery.compile('''
func.func @f(%x: memref<?xi64>, %n: index) {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %one = arith.constant 1 : i64
  scf.forall (%i) in (2) {
    %trips = arith.muli %i, %n : index
    scf.for %j = %0 to %trips step %1 {
      %old = memref.load %x[%i] : memref<?xi64>
      %square = arith.muli %old, %old : i64
      %new = arith.addi %square, %one : i64
      memref.store %new, %x[%i] : memref<?xi64>
    }
  }
  return
}''', threads=2).f
runtime.use_openmp(endless, gomp)
with pytest.raises(tilery.Error, match="out of bounds"):
    endless(np.zeros(1, np.int64), 1)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.1)
with pytest.raises(KeyboardInterrupt):
    endless(np.zeros(2, np.int64), 2**62)
check()
print("fine")
"""


def test_its_threads_do_the_work_and_faults_signals_and_forks_work_as_ever():
    assert output_of(SCRIPT, OMP_NUM_THREADS="3") == "fine\n"
