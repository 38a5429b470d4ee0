import pytest

import tilery
from tilery.runtime import compiler, host_target


def test_a_crash_of_llvm_on_odd_lanes_is_an_error(monkeypatch):
    llvm = "define <2 x i7> @same(<2 x i7> %x) { ret <2 x i7> %x }"
    monkeypatch.setattr(
        compiler,
        "_CHILD",
        "import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.abort()",
    )
    with pytest.raises(tilery.Error, match="LLVM crashes"):
        compiler.compile_object(llvm, host_target())
