import numpy as np
from helpers.compiling import generated

import tilery
from tilery.codegen import pieces

TEXT = """
func.func private @twice(%x: f32) -> f32 attributes {no_inline} {
  %y = arith.addf %x, %x : f32
  return %y : f32
}
func.func @f(%x: memref<64xf32>) {
  scf.forall (%i) in (64) {
    %old = memref.load %x[%i] : memref<64xf32>
    %new = func.call @twice(%old) : (f32) -> f32
    memref.store %new, %x[%i] : memref<64xf32>
  }
  scf.forall (%i) in (64) {
    %old = memref.load %x[%i] : memref<64xf32>
    %large = func.call @twice(%old) : (f32) -> f32
    %new = math.exp %large : f32
    memref.store %new, %x[%i] : memref<64xf32>
  }
  return
}"""


def test_a_short_text_stays_whole():
    llvm = generated(TEXT).native.llvm
    assert pieces.cut_into_pieces(llvm, 8) == [llvm]


def test_the_pieces_link_and_can_be_saved(monkeypatch, tmp_path):
    monkeypatch.setattr(pieces, "_LEAST_LENGTH", 1)
    llvm = generated(TEXT).native.llvm
    assert sorted(text.count("define i32 @parallel") for text in pieces.cut_into_pieces(llvm, 8)) == [0, 1, 1]
    assert pieces.cut_into_pieces(llvm, 1) == [llvm]
    program = tilery.compile(TEXT, threads=2)
    program.save(tmp_path / "f.tilery")
    for each in (program, tilery.load(tmp_path / "f.tilery")):
        each.f(x := np.linspace(0, 1, 64, dtype=np.float32))
        np.testing.assert_allclose(x, np.exp(4 * np.linspace(0, 1, 64)), 1e-5)
