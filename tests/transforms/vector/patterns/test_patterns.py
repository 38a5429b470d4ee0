"""The pattern sets that tidy vectorized code."""

import pytest
from helpers.running import run
from helpers.text import op_names
from helpers.vectorizing import (
    MAC,
    applying,
    checked,
    generic,
    numbers,
    on_function,
    shaped,
    vectorizing,
)

from tilery.dialects import vector
from tilery.ir import Error

TO_CONTRACT = applying("vector.transfer_permutation_patterns", "vector.reduction_to_contract")


@pytest.mark.parametrize("sizes", [None, [4, 4, 8]])
def test_a_contraction_absorbs_the_broadcasts_and_transposes(sizes):
    text = generic([shaped([4, 2, 3]), shaped([3, 4]), shaped([3, 2])], ["k, i, j", "j, k", "j, i"], MAC)
    module = checked(text, vectorizing(sizes=sizes) + TO_CONTRACT)
    (contraction,) = module.walk(vector.Contraction)
    assert [map.positions for map in contraction.indexing_maps[:2]] == [(2, 0, 1), (1, 2)]
    assert ("vector.transpose" in op_names(module)) == (sizes is not None)
    assert all(op.permutation_map.is_minor_identity for op in module.walk(vector.Transfer))


def test_a_broadcast_along_a_reduction_stays():
    text = generic([shaped([2, 4]), shaped([]), shaped([2])], ["i, k", "", "i"], MAC)
    assert {"vector.broadcast", "vector.contract"} <= set(
        op_names(checked(text, vectorizing() + TO_CONTRACT))
    )


@pytest.mark.parametrize(("cast", "element"), [("extsi", "i8"), ("extui", "i32")])
def test_only_signed_extensions_go_into_a_contraction(cast, element):
    body = (
        f"%x = arith.{cast} %a : i8 to i32 %y = arith.{cast} %b : i8 to i32 {MAC.replace('%a, %b', '%x, %y')}"
    )
    text = generic(
        [shaped([2, 4], "i8"), shaped([4, 3], "i8"), shaped([2, 3])], ["i, k", "k, j", "i, j"], body
    )
    module = checked(
        text, on_function("vectorize_children_and_apply_patterns", "fold_type_extensions_into_contract")
    )
    assert str(module.walk(vector.Contraction)[0].lhs.type) == f"vector<2x4x{element}>"


def test_a_write_that_skips_a_dimension():
    text = generic([shaped([2, 3]), shaped([3, 4, 2])], ["i, j", "j, 1, i"], "linalg.yield %a")
    module = checked(text, vectorizing(sizes=[4, 4]) + applying("vector.transfer_permutation_patterns"))
    assert str(module.walk(vector.TransferWrite)[0].vector_type) == "vector<4x1x4xi32>"


def test_masks_become_operands_and_a_passthru_a_select():
    text = """func.func @f(%t: tensor<3x2xi32>, %p: i32, %v: vector<2x3xi32>) -> vector<2x3xi32> {
      %0 = arith.constant 0 : index %k = vector.constant_mask [2, 1] : vector<3x2xi1>
      %r = vector.mask %k, %v {
        vector.transfer_read %t[%0, %0], %p {permutation_map = affine_map<(i, j) -> (j, i)>} : tensor<3x2xi32>, vector<2x3xi32>
      } : vector<3x2xi1> -> vector<2x3xi32>
      return %r : vector<2x3xi32>
    }"""
    assert "vector.mask" not in op_names(checked(text, applying("vector.lower_masked_transfers")))


SUBSETS = applying("tensor.fold_tensor_subset_ops_into_vector_transfers")


def through_a_slice(size, flags):
    part = f"tensor<{size}xi32>"
    return f"""func.func @f(%t: tensor<8x3xi32>, %at: index, %p: i32) -> tensor<8x3xi32> {{
      %0 = arith.constant 0 : index
      %s = tensor.extract_slice %t[%at, 1] [{size}, 1] [1, 1] : tensor<8x3xi32> to {part}
      %v = vector.transfer_read %s[%0], %p {flags} : {part}, vector<4xi32>
      %u = vector.shuffle %v, %v [3, 2, 1, 0] : vector<4xi32>, vector<4xi32>
      %w = vector.transfer_write %u, %s[%0] {flags} : vector<4xi32>, {part}
      %r = tensor.insert_slice %w into %t[%at, 2] [{size}, 1] [1, 1] : {part} into tensor<8x3xi32>
      return %r : tensor<8x3xi32>
    }}"""


def test_transfers_do_without_slices_but_keep_their_checks():
    module = checked(through_a_slice(4, "{in_bounds = [true]}"), SUBSETS, numbers((8, 3)), 4, 9)
    assert not any(name.startswith("tensor.") for name in op_names(module))
    with pytest.raises(Error, match="out of bounds"):
        run(module, numbers((8, 3)), 5, 9)


@pytest.mark.parametrize("size", [3, 5])
def test_a_slice_of_another_size_than_the_vector_stays(size):
    module = checked(through_a_slice(size, ""), SUBSETS, numbers((8, 3)), 1, 9)
    assert "tensor.insert_slice" in op_names(module)
