"""A library under threads with small stacks, forks, and changes of the rounding direction."""

import shutil
import subprocess
import sys

import pytest

from tilery.cli.main import main

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc"
)

T = "tensor<88x88xf32>"
SOURCE = f"""
ml_program.global private mutable @count(dense<0.0> : {T}) : {T}
func.func @bump(%identity: {T}) -> {T} {{
  %zero = arith.constant dense<0.0> : {T}
  %one = arith.constant dense<1.0> : {T}
  %x0 = ml_program.global_load @count : {T}
  %x1 = linalg.matmul ins(%x0, %identity : {T}, {T}) outs(%zero : {T}) -> {T}
  %x2 = linalg.matmul ins(%x1, %identity : {T}, {T}) outs(%zero : {T}) -> {T}
  %x3 = linalg.matmul ins(%x2, %identity : {T}, {T}) outs(%one : {T}) -> {T}
  ml_program.global_store @count = %x3 : {T}
  return %x3 : {T}
}}
func.func @nudge(%x: tensor<1000000xf32>) -> tensor<1000000xf32> {{
  %tiny = arith.constant dense<1.0e-30> : tensor<1000000xf32>
  %y = arith.addf %x, %tiny : tensor<1000000xf32>
  return %y : tensor<1000000xf32>
}}"""
PROGRAM = r"""
#include <assert.h>
#include <fenv.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#include "k.h"

static float identity[88 * 88];

static float bump(void) {
  float *count;
  assert(k_bump(identity, &count) == 0);
  float first = count[0];
  for (int i = 0; i < 88 * 88; i++) assert(count[i] == first);
  k_free(count);
  return first;
}

static void *bump_often(void *unused) {
  for (int i = 0; i < 100; i++) bump();
  return unused;
}

static void check_rounding(int direction) {
  static float ones[1000000];
  float *sums;
  for (int i = 0; i < 1000000; i++) ones[i] = 1;
  fesetround(direction);
  assert(k_nudge(ones, &sums) == 0);
  for (int i = 0; i < 1000000; i++) assert((sums[i] > 1) == (direction == FE_UPWARD));
  k_free(sums);
}

int main(void) {
  for (int i = 0; i < 10; i++) check_rounding(i % 2 ? FE_TONEAREST : FE_UPWARD);
  for (int i = 0; i < 88; i++) identity[89 * i] = 1;
  bump();
  pthread_t threads[4];
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
  for (int i = 0; i < 4; i++) assert(pthread_create(&threads[i], &small, bump_often, 0) == 0);
  for (int i = 0; i < 10; i++) {
    int status;
    if (fork() == 0) _exit(bump() < 2);
    assert(wait(&status) > 0 && status == 0);
  }
  for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
  printf("%g", bump());
}"""


@pytest.mark.parametrize(
    ("flags", "compiler", "emulator"),
    [([], "cc", []), (["--cpu", "neoverse-n1"], "aarch64-linux-gnu-gcc", ["qemu-aarch64"])],
    ids=["host", "aarch64"],
)
def test_a_library_is_right_under_any_thread(flags, compiler, emulator, tmp_path, monkeypatch):
    if not all(map(shutil.which, [compiler, *emulator])):
        pytest.skip("needs a cross compiler and QEMU")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.mlir").write_text(SOURCE)
    (tmp_path / "main.c").write_text(PROGRAM)
    assert main(["build", "k.mlir", "-o", "k.o", "--threads", "2", *flags]) == 0
    subprocess.run([compiler, "-static", "main.c", "k.o", "-pthread", "-lm", "-o", "main"], check=True)
    assert subprocess.check_output([*emulator, "./main"], timeout=100) == b"402"
