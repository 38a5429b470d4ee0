"""A read-only array may stand for a memref unless the function may write to it."""

import numpy as np
import pytest

import tilery

CALLEES = """
func.func private @printMemrefF32(memref<*xf32>)
func.func private @second(%first: M, %second: M) -> M { return %second : M }
func.func private @clear(%m: M) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%m : M)
  return
}"""
# Each defines %t from %x and %y. Whether %t may be %x follows.
ROUTES = {
    "%t = memref.cast %x : M to M": True,
    "%t = arith.select %no, %y, %x : M": True,
    "%t = func.call @second(%y, %x) : (M, M) -> M": True,
    "%t = func.call @second(%x, %y) : (M, M) -> M": False,
    "%u = func.call @second(%x, %x) : (M, M) -> M  %t = func.call @second(%y, %u) : (M, M) -> M": True,
    "%t = scf.if %no -> M { scf.yield %y : M } else { scf.yield %x : M }": True,
    "%u, %t = scf.for %i = %c0 to %c1 step %c1 iter_args(%p = %x, %q = %y) -> (M, M) { scf.yield %p, %q : M, M }": False,
    "%u, %t = scf.for %i = %c0 to %c1 step %c1 iter_args(%p = %x, %q = %y) -> (M, M) { scf.yield %q, %p : M, M }": True,
    "%t = scf.while (%p = %x, %n = %c0) : (M, index) -> M { scf.condition(%no) %p : M } do { ^bb0(%q: M): scf.yield %y, %c0 : M, index }": True,
    "%t = scf.execute_region -> M { scf.yield %x : M }": True,
    "cf.br ^next(%y, %x : M, M)  ^next(%u: M, %t: M):": True,
    "cf.br ^next(%x, %y : M, M)  ^next(%u: M, %t: M):": False,
    "%t = bufferization.clone %x : M to M": False,
    "memref.prefetch %x[%c0], read, locality<1>, data : M  %t = memref.cast %y : M to M": False,
    "%u = memref.cast %x : M to memref<*xf32>  func.call @printMemrefF32(%u) : (memref<*xf32>) -> ()  %t = memref.cast %y : M to M": False,
}


def frozen(array):
    array.setflags(write=False)
    return array


@pytest.mark.parametrize("build", [tilery.compile, tilery.interpret])
@pytest.mark.parametrize(("route", "is_written"), ROUTES.items())
def test_writes_are_followed(build, route, is_written):
    f = build(
        f"""{CALLEES}
    func.func @f(%x: M, %y: M, %no: i1) -> f32 {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {route}
      func.call @clear(%t) : (M) -> ()
      %first = memref.load %x[%c0] : M
      return %first : f32
    }}""".replace("printMemref", "printmemref")
        .replace("M", "memref<4xf32>")
        .replace("printmemref", "printMemref")
    ).f
    x, y = np.ones(4, np.float32), np.ones(4, np.float32)
    assert f(x, y, False) == (0 if is_written else 1)
    if is_written:
        with pytest.raises(tilery.Error, match=r"argument 1 of @f: .* a read-only array"):
            f(frozen(x), y, False)
    else:
        assert f(frozen(x), y, False) == 1


@pytest.mark.parametrize("build", [tilery.compile, tilery.interpret])
def test_read_only_arrays_of_any_layout(build, tmp_path):
    add = build(
        "func.func @f(%a: M, %b: M, %c: M) { linalg.add ins(%a, %b : M, M) outs(%c : M) return }".replace(
            "M", "memref<4xf32>"
        )
    ).f
    np.save(tmp_path / "a.npy", np.arange(8, dtype=np.float32))
    mapped, out = np.load(tmp_path / "a.npy", mmap_mode="r"), np.zeros(8, np.float32)[::2]
    for a, b in (
        (mapped[:4], mapped[4:]),
        (mapped[::2], mapped[:4]),
        (np.broadcast_to(mapped[3:4], 4), mapped[::-2]),
    ):
        add(a, b, out)
        assert np.array_equal(out, a + b)
    expected = out * 2
    add(frozen(out[:]), frozen(out[:]), out)
    assert np.array_equal(out, expected)
