"""What is copied, and what is not."""

import pytest
from helpers.buffers import bufferized, count
from helpers.scheduling import scheduled
from helpers.single_ops import returning

from tilery.dialects import memref

T, V, H, Q = "tensor<4x8xf32>", "tensor<8xf32>", "tensor<4xf32>", "tensor<?xf32>"
TYPES = {"t": T, "v": V, "w": V, "q": Q, "p": "i1", "m": "memref<8xf32>"}
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 4, 8))
OWN = f"%own = arith.addf %v, %w : {V}\n"


def exp(name, source, dest, type=V):
    return f"{name} = linalg.exp ins({source} : {type}) outs({dest} : {type}) -> {type}\n"


def half(name, whole, at):
    return f"{name} = tensor.extract_slice {whole}[{at}] [4] [1] : {V} to {H}\n"


def put(name, part, whole, at):
    return f"{name} = tensor.insert_slice {part} into {whole}[{at}] [4] [1] : {H} into {V}\n"


def loop(init, body, yielded="%next", upper="%c8"):
    return f"%r = scf.for %k = %c0 to {upper} step %c4 iter_args(%x = {init}) -> {V} {{\n{body}scf.yield {yielded} : {V} }}\n"


def forall(init, body):
    return f"""%r = scf.forall (%k) = (0) to (8) step (4) shared_outs(%x = {init}) -> {V} {{\n{body}
    scf.forall.in_parallel {{ tensor.parallel_insert_slice %e into %x[%k] [4] [1] : {H} into {V} }} }}\n"""


def masked_write(lanes):
    write = f"vector.transfer_write %x, %v[%c0] : vector<16xf32>, {V}"
    return f"%x = vector.broadcast %f : f32 to vector<16xf32>\n%on = vector.create_mask %c{lanes} : vector<16xi1>\n%r = vector.mask %on {{ {write} }} : vector<16xi1> -> {V}"


TILE = half("%s", "%x", "%k") + exp("%e", "%s", "%s", H)
OVERWRITTEN_TILE = half("%s", "%x", "%k") + half("%in", "%w", "%k") + exp("%e", "%in", "%s", H)

# The program, the reasons for the copies that it needs, and how many buffers.
CASES = {
    "own input as init": (OWN + exp("%r", "%own", "%own"), [], 1),
    "unread init": (exp("%r", "%v", "%w"), [], 1),
    "argument updated": (f"%r = tensor.insert %f into %v[%c1] : {V}", ["it is an argument"], 1),
    "argument returned": (f"%r = tensor.cast %v : {V} to {V}", ["it is an argument"], 1),
    "old value read later": (
        OWN
        + f"%0 = tensor.insert %f into %own[%c1] : {V}\n%r = linalg.add ins(%0, %own : {V}, {V}) outs(%0 : {V}) -> {V}",
        ["the old elements are still needed"],
        2,
    ),
    "other element read later": (
        OWN
        + f"%0 = tensor.insert %f into %own[%c1] : {V}\n%1 = tensor.extract %own[%c2] : {V}\n%r = tensor.insert %1 into %0[%c4] : {V}",
        [],
        1,
    ),
    "slice of an argument updated": (
        half("%s", "%v", 2) + exp("%e", "%s", "%s", H) + put("%r", "%e", "%v", 2),
        ["it is an argument"],
        1,
    ),
    "two halves at once": (
        OWN
        + half("%a", "%own", 0)
        + half("%b", "%own", 4)
        + exp("%x", "%a", "%a", H)
        + exp("%y", "%b", "%b", H)
        + put("%0", "%x", "%own", 0)
        + put("%r", "%y", "%0", 4),
        [],
        1,
    ),
    "shift": (
        OWN + half("%a", "%own", 0) + put("%r", "%a", "%own", 1),
        ["it may overlap its destination", "it isn't computed in its destination"],
        2,
    ),
    "tiled": (OWN + loop("%own", TILE + put("%next", "%e", "%x", "%k")), [], 1),
    "offsets computed twice": (
        OWN
        + loop(
            "%own",
            "%a = affine.apply affine_map<(d0) -> (4 - d0)>(%k)\n%b = arith.subi %c4, %k : index\n"
            + half("%s", "%x", "%a")
            + exp("%e", "%s", "%s", H)
            + put("%next", "%e", "%x", "%b"),
        ),
        [],
        1,
    ),
    "tiles from an empty": (
        OWN
        + loop(
            "%own",
            f"%s = tensor.empty() : {H}\n"
            + half("%in", "%w", "%k")
            + exp("%e", "%in", "%s", H)
            + put("%next", "%e", "%x", "%k"),
        ),
        [],
        1,
    ),
    "tiles overwrite an argument": (loop("%v", OVERWRITTEN_TILE + put("%next", "%e", "%x", "%k")), [], 1),
    "tiles overwrite half of one": (
        loop("%v", OVERWRITTEN_TILE + put("%next", "%e", "%x", "%k"), upper="%c4"),
        ["it is an argument"],
        1,
    ),
    "init read in each iteration": (
        OWN
        + loop(
            "%own",
            half("%in", "%own", 2)
            + half("%s", "%x", "%k")
            + f"%e = linalg.add ins(%in, %s : {H}, {H}) outs(%s : {H}) -> {H}\n"
            + put("%next", "%e", "%x", "%k"),
        ),
        ["the old elements are still needed"],
        2,
    ),
    "parallel tiles": (OWN + forall("%own", TILE), [], 1),
    "parallel tiles read from the init": (
        OWN + forall("%own", half("%in", "%own", "%k") + half("%s", "%x", "%k") + exp("%e", "%in", "%s", H)),
        [],
        1,
    ),
    "parallel tiles read a neighbour": (
        OWN
        + forall(
            "%own",
            half("%in", "%x", 2)
            + half("%s", "%x", "%k")
            + f"%e = linalg.add ins(%in, %s : {H}, {H}) outs(%s : {H}) -> {H}",
        ),
        ["the old elements are still needed"],
        2,
    ),
    "undefined tile used twice": (
        f"%0 = tensor.empty() : {V}\n"
        + forall(
            "%0",
            half("%s", "%x", "%k")
            + f"%a = tensor.insert %f into %s[%c0] : {H}\n%g = arith.negf %f : f32\n%b = tensor.insert %g into %s[%c0] : {H}\n%y = tensor.extract %b[%c0] : {H}\n%z = tensor.extract %a[%c0] : {H}\n%e = linalg.fill ins(%z : f32) outs(%a : {H}) -> {H}",
        ),
        [],
        2,
    ),
    "temporary that starts from the result's tile": (
        OWN
        + forall(
            "%own",
            half("%s", "%x", "%k")
            + half("%in", "%w", "%k")
            + exp("%a", "%in", "%s", H)
            + f"%b = tensor.extract_slice %a[3] [4] [-1] : {H} to {H}\n"
            + exp("%e", "%b", "%s", H),
        ),
        [],
        2,
    ),
    "masked write of everything": (masked_write(8), [], 1),
    "masked write of half": (masked_write(4), ["it is an argument"], 1),
    "update in one branch": (
        OWN
        + f"%r = scf.if %p -> {V} {{ {exp('%e', '%own', '%own')} scf.yield %e : {V} }} else {{ scf.yield %own : {V} }}",
        [],
        1,
    ),
    "branch that starts a loop": (
        OWN
        + loop(
            "%own",
            f"%next = scf.if %p -> {V} {{ {exp('%e', '%x', '%x')} scf.yield %e : {V} }} else {{ scf.yield %x : {V} }}\n",
        ),
        [],
        1,
    ),
    "borrowed or made": (
        f"%0 = scf.if %p -> {V} {{ {OWN} scf.yield %own : {V} }} else {{ scf.yield %v : {V} }}\n%r = arith.negf %0 : {V}",
        [],
        2,
    ),
    "swap": (
        OWN
        + f"%b = arith.negf %v : {V}\n%r, %0 = scf.for %k = %c0 to %c8 step %c1 iter_args(%x = %own, %y = %b) -> ({V}, {V}) {{ %e = linalg.negf ins(%x : {V}) outs(%y : {V}) -> {V}\nscf.yield %e, %x : {V}, {V} }}",
        [],
        2,
    ),
    "concatenated results": (
        half("%a", "%v", 0)
        + f"%x = arith.negf %a : {H}\n%y = math.exp %a : {H}\n%r = tensor.concat dim(0) %x, %y : ({H}, {H}) -> {V}",
        [],
        1,
    ),
    "padded result": (
        half("%a", "%v", 0)
        + f"%x = arith.negf %a : {H}\n%r = tensor.pad %x low[1] high[3] {{ ^bb0(%k: index): tensor.yield %f : f32 }} : {H} to {V}",
        [],
        1,
    ),
    "shared fill": (
        f"%0 = tensor.empty() : {V}\n%1 = linalg.fill ins(%f : f32) outs(%0 : {V}) -> {V}\n%2 = tensor.insert %f into %1[%c1] : {V}\n%r = linalg.add ins(%2, %1 : {V}, {V}) outs(%2 : {V}) -> {V}",
        [],
        2,
    ),
    "contiguous collapse": (
        f"%0 = tensor.extract_slice %t[1, 0] [1, 8] [1, 1] : {T} to tensor<1x8xf32>\n%1 = tensor.collapse_shape %0 [[0, 1]] : tensor<1x8xf32> into {V}\n%r = arith.negf %1 : {V}",
        [],
        1,
    ),
    "collapse over gaps": (
        f"%0 = tensor.extract_slice %t[1, 0] [2, 4] [1, 1] : {T} to tensor<2x4xf32>\n%1 = tensor.collapse_shape %0 [[0, 1]] : tensor<2x4xf32> into {V}\n"
        + exp("%r", "%1", "%1"),
        ["the dimensions that it merges aren't contiguous"],
        1,
    ),
    "memref that stays": (
        f"%0 = bufferization.to_tensor %m : memref<8xf32> to {V}\n%r = arith.negf %0 : {V}\nmemref.store %f, %m[%c1] : memref<8xf32>",
        [],
        1,
    ),
    "memref that changes": (
        f"%0 = bufferization.to_tensor %m : memref<8xf32> to {V}\nmemref.store %f, %m[%c1] : memref<8xf32>\n%r = arith.negf %0 : {V}",
        ["the memref may change while the tensor is needed"],
        2,
    ),
}


@pytest.mark.parametrize(("lines", "reasons", "buffers"), CASES.values(), ids=CASES)
def test_copies(lines, reasons, buffers):
    module, copies = bufferized(returning(CONSTANTS + lines, V, **TYPES), seeds=range(4))
    assert [copy.reason for copy in copies] == reasons
    assert count(module, "memref.copy") == len(reasons)
    assert count(module, "memref.alloc") == buffers


def test_a_copy_names_the_read_that_forced_it():
    _, (copy,) = bufferized(returning(CONSTANTS + CASES["old value read later"][0], V, **TYPES))
    assert (copy.op_name, copy.operand, copy.cause.line) == ("tensor.insert", 1, copy.location.line + 1)
    assert str(copy).startswith(
        "'tensor.insert' copies operand #1 (tensor<8xf32>): the old elements are still needed at "
    )


def test_a_result_goes_straight_into_a_restricted_memref():
    lines = f"%0 = arith.addf %v, %w : {V}\nbufferization.materialize_in_destination %0 in restrict writable %m : ({V}, memref<8xf32>) -> ()\n%r = arith.negf %f : f32"
    module, _ = bufferized(returning(lines, "f32", **TYPES))
    assert count(module, "memref.alloc") == count(module, "memref.copy") == 0


def test_strides_stay_static_through_a_cast():
    lines = (
        f"%0 = tensor.cast %t : {T} to tensor<?x?xf32>\n%r = tensor.extract %0[%c1, %c2] : tensor<?x?xf32>"
    )
    (load,) = bufferized(returning(CONSTANTS + lines, "f32", **TYPES))[0].walk(memref.Load)
    assert memref.layout_of(load.memref.type).strides == (8, 1)


MATMUL = """func.func @f(%a: tensor<{m}x6xf32>, %b: tensor<6x{n}xf32>, %c: tensor<{m}x{n}xf32>) -> tensor<{m}x{n}xf32> {{
  %zero = arith.constant 0.0 : f32
  %0 = linalg.fill ins(%zero : f32) outs(%c : tensor<{m}x{n}xf32>) -> tensor<{m}x{n}xf32>
  %1 = linalg.matmul ins(%a, %b : tensor<{m}x6xf32>, tensor<6x{n}xf32>) outs(%0 : tensor<{m}x{n}xf32>) -> tensor<{m}x{n}xf32>
  %2 = linalg.abs ins(%1 : tensor<{m}x{n}xf32>) outs(%c : tensor<{m}x{n}xf32>) -> tensor<{m}x{n}xf32>
  return %2 : tensor<{m}x{n}xf32>
}}"""
OP = "!transform.any_op"
STEPS = f"""
%abs = transform.structured.match ops{{["linalg.abs"]}} in %root : ({OP}) -> {OP}
%abs_tile, %abs_loop = transform.structured.tile_using_forall %abs tile_sizes [3, 4] : ({OP}) -> ({OP}, {OP})
%0 = transform.structured.match ops{{["linalg.matmul"]}} in %root : ({OP}) -> {OP}
%1, %outer = transform.structured.tile_using_forall %0 tile_sizes [4] : ({OP}) -> ({OP}, {OP})
%2, %inner:3 = transform.structured.tile_using_for %1 tile_sizes [2, 4, 2] : ({OP}) -> ({OP}, {OP}, {OP}, {OP})
"""
VECTORIZE = f"transform.structured.vectorize %2 vector_sizes [2, 4, 2] : {OP}"


@pytest.mark.parametrize("sizes", [(8, 8), (7, 9), ("?", "?")])
@pytest.mark.parametrize("more", ["", VECTORIZE])
def test_a_scheduled_matmul_copies_nothing(sizes, more):
    module, copies = bufferized(str(scheduled(MATMUL.format(m=sizes[0], n=sizes[1]), STEPS + more)))
    assert copies == []
    assert count(module, "memref.copy") == 0
    assert count(module, "memref.alloc") == 2


def test_a_pad_that_must_stay_becomes_a_copy_that_no_fold_removes():
    lines = (
        f"%r = tensor.pad %v nofold low[0] high[0] {{ ^bb0(%k: index): tensor.yield %f : f32 }} : {V} to {V}"
    )
    assert count(bufferized(returning(lines, V, **TYPES))[0], "linalg.copy") == 1
