"""Small programs in LLVM IR, written against the ABI."""

import ctypes

from tilery import runtime
from tilery.arrays.signature import Parameter, Signature
from tilery.codegen import abi
from tilery.codegen.abi import DECLARATIONS, Entry, NativeModule
from tilery.runtime.support import MAX_THREADS


def scalar(dtype, bits=0):
    return Parameter("scalar", dtype, (), None, bits, dtype)


def tensor(shape, dtype="float32"):
    return Parameter("tensor", dtype, shape, None, 0, "a tensor")


def memref(shape, strides=None, dtype="float32"):
    return Parameter("memref", dtype, shape, strides, 0, "a memref")


def _slots(parameters, results=()):
    return abi.frame_of(Signature("f", parameters, results)).size


def build(body, parameters=(), results=(), extra="", constants=(), faults=(), **options):
    """In `body`, %sN is the address of slot N, and %iN and %pN are its value as an integer and a pointer."""
    inputs, size = _slots(parameters), _slots(parameters, results)
    lines = [f"%s{n} = getelementptr i64, ptr %frame, i64 {n}" for n in range(size)]
    lines += [f"%i{n} = load i64, ptr %s{n}\n%p{n} = load ptr, ptr %s{n}" for n in range(inputs)]
    prologue = "\n".join(lines)
    llvm = f"{DECLARATIONS}{extra}\ndefine i32 @f(ptr %ctx, ptr %frame) {{\nentry:\n{prologue}\n{body}\n}}"
    entry = Entry("f", Signature("f", tuple(parameters), tuple(results)))
    module = NativeModule(llvm, {"f": entry}, list(constants), list(faults))
    options = {"threads": MAX_THREADS, "host": None} | options
    return runtime.load(module, runtime.compile_object(llvm, runtime.host_target()), **options)["f"]


def frame_of(parameters, *args, inspect=lambda slots: slots):
    """What generated code sees of the arguments."""
    seen = []
    count = _slots(parameters)

    def host(site, address):
        seen.append(inspect(words(address, count)))

    build("%r = call i32 @tilery_host(ptr %ctx, i32 0, ptr %frame)\nret i32 %r", parameters, host=host)(*args)
    return seen[0]


def words(address, count):
    return list((ctypes.c_int64 * count).from_address(address))


def copier(dtype="float32", size=4):
    """Returns a copy of the first of two vectors."""
    body = f"""
      %bytes = mul i64 %i1, {size}
      %out = call ptr @tilery_alloc(ptr %ctx, i64 %bytes)
      call void @llvm.memcpy.p0.p0.i64(ptr %out, ptr %p0, i64 %bytes, i1 false)
      store ptr %out, ptr %s4
      store i64 %i1, ptr %s5
      ret i32 0"""
    return build(body, [tensor((None,), dtype)] * 2, [tensor((None,), dtype)])


def parallel_loop(step, extra="", **options):
    """Runs `step` in parallel for each element of a vector of int64; %i is its index and %cell its address."""
    extra += f"""
    define internal i32 @body(ptr %ctx, ptr %env, i64 %begin, i64 %end) {{
    entry:
      br label %loop
    loop:
      %i = phi i64 [%begin, %entry], [%next, %latch]
      %cell = getelementptr i64, ptr %env, i64 %i
      {step}
      br label %latch
    latch:
      %next = add i64 %i, 1
      %more = icmp ult i64 %next, %end
      br i1 %more, label %loop, label %done
    done:
      ret i32 0
    }}"""
    body = "%r = call i32 @tilery_parallel(ptr %ctx, ptr @body, ptr %p0, i64 %i1)\nret i32 %r"
    return build(body, [memref((None,), dtype="int64")], extra=extra, **options)
