// convert-linalg-to-loops => 0 linalg.; 4 scf.for
// convert-linalg-to-affine-loops => 0 linalg.; 4 affine.for; 3 affine.load
// convert-linalg-to-parallel-loops => 0 linalg.; 1 scf.parallel; 2 scf.for
// linalg-generalize-named-ops => 1 linalg.generic
// linalg-generalize-named-ops, linalg-specialize-generic-ops => 0 linalg.generic
// test-lower-to-llvm => 0 linalg.; 0 scf.
func.func @f(%a: memref<6x5xf32>, %k: memref<3x1xf32>, %b: memref<4x5xf32>) {
  linalg.conv_2d ins(%a, %k : memref<6x5xf32>, memref<3x1xf32>) outs(%b : memref<4x5xf32>)
  return
}

// -----
// The loops' sizes are dynamic, and one changes within the function.
// convert-linalg-to-affine-loops => 0 linalg.; 1 affine.for; 2 scf.for
// convert-linalg-to-parallel-loops => 2 scf.parallel
func.func @f(%a: memref<?xf32>, %x: f32, %y: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %a, %c0 : memref<?xf32>
  linalg.fill ins(%y : f32) outs(%a : memref<?xf32>)
  scf.for %i = %c0 to %n step %c1 {
    %v = memref.subview %a[0] [%i] [1] : memref<?xf32> to memref<?xf32, strided<[1]>>
    linalg.fill ins(%x : f32) outs(%v : memref<?xf32, strided<[1]>>)
  }
  return
}

// -----
// The output is the input moved by one, so the iterations must stay in order.
// convert-linalg-to-parallel-loops => 0 scf.parallel; 1 scf.for
func.func @f(%a: memref<9xi32>) {
  %in = memref.subview %a[0] [8] [1] : memref<9xi32> to memref<8xi32, strided<[1]>>
  %out = memref.subview %a[1] [8] [1] : memref<9xi32> to memref<8xi32, strided<[1], offset: 1>>
  linalg.add ins(%in, %in : memref<8xi32, strided<[1]>>, memref<8xi32, strided<[1]>>)
             outs(%out : memref<8xi32, strided<[1], offset: 1>>)
  return
}

// -----
// linalg-block-pack-matmul{block-factors=2,4,3} => 3 linalg.pack; 1 linalg.unpack
// linalg-block-pack-matmul{block-factors=2,4,3 lhs-transpose-outer-blocks rhs-transpose-inner-blocks=false} => 3 linalg.pack
// linalg-block-pack-matmul{block-factors=2,4,3 allow-padding=false} => unchanged
// split-reduction{split-factor=3} => 0 linalg.matmul
// one-shot-bufferize{bufferize-function-boundaries} => 0 tensor; 0 strided
// one-shot-bufferize{bufferize-function-boundaries buffer-alignment=128} => 1 alignment = 128
// one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=fully-dynamic-layout-map} => 0 tensor; 1 -> memref<5x7xf32, strided
// one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=infer-layout-map} => 1 -> memref<5x7xf32> {
// one-shot-bufferize => 3 bufferization.to_buffer; 1 bufferization.to_tensor
// one-shot-bufferize{dialect-filter=arith} => 1 linalg.matmul; 0 memref.alloc
// one-shot-bufferize{dialect-filter=linalg}, one-shot-bufferize{dialect-filter=linalg} => 1 memref.alloc
func.func @f(%a: tensor<5x6xf32>, %b: tensor<6x7xf32>, %c: tensor<5x7xf32>) -> tensor<5x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<5x6xf32>, tensor<6x7xf32>) outs(%c : tensor<5x7xf32>) -> tensor<5x7xf32>
  return %r : tensor<5x7xf32>
}

// -----
// convert-elementwise-to-linalg => 2 linalg.generic
// convert-elementwise-to-linalg, linalg-fuse-elementwise-ops => 1 linalg.generic
// convert-elementwise-to-linalg, linalg-fold-unit-extent-dims => 0 "parallel", "parallel"
// convert-elementwise-to-linalg, one-shot-bufferize{bufferize-function-boundaries copy-before-write} => 2 memref.alloc
func.func @f(%a: tensor<1x?xf32>) -> tensor<1x?xf32> {
  %b = math.exp %a : tensor<1x?xf32>
  %c = arith.addf %b, %a : tensor<1x?xf32>
  return %c : tensor<1x?xf32>
}

// -----
// linalg-morph-ops{named-to-category} => 1 elementwise_kind<sub>
// linalg-morph-ops{named-to-category category-to-generic} => 1 linalg.generic
// linalg-morph-ops{named-to-generic} => 2 linalg.generic
// linalg-morph-ops{named-to-category}, linalg-fold-into-elementwise => 0 linalg.transpose
// empty-tensor-to-alloc-tensor => 0 tensor.empty
// eliminate-empty-tensors => 1 tensor.extract_slice
// resolve-shaped-type-result-dims => 0 tensor.dim
// resolve-ranked-shaped-type-result-dims => 0 tensor.dim
func.func @f(%a: tensor<2x3xf32>, %b: tensor<3x2xf32>, %c: tensor<4x4xf32>) -> (tensor<4x4xf32>, index) {
  %c0 = arith.constant 0 : index
  %t = linalg.transpose ins(%a : tensor<2x3xf32>) outs(%b : tensor<3x2xf32>) permutation = [1, 0]
  %e = tensor.empty() : tensor<3x2xf32>
  %d = linalg.sub ins(%t, %b : tensor<3x2xf32>, tensor<3x2xf32>) outs(%e : tensor<3x2xf32>) -> tensor<3x2xf32>
  %r = tensor.insert_slice %d into %c[1, 1] [3, 2] [1, 1] : tensor<3x2xf32> into tensor<4x4xf32>
  %n = tensor.dim %d, %c0 : tensor<3x2xf32>
  return %r, %n : tensor<4x4xf32>, index
}

// -----
// linalg-inline-scalar-operands => 1 tensor.extract; 0 ins(
func.func @f(%a: tensor<3xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (2)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%a : tensor<3xf32>) outs(%b : tensor<4xf32>) {
  ^bb0(%x: f32, %y: f32):
    %z = arith.subf %y, %x : f32
    linalg.yield %z : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----
// simplify-depthwise-conv => 0 hwcm; 1 nhwc_hwc
func.func @f(%a: tensor<1x5x5x2xf32>, %k: tensor<2x2x2x1xf32>, %b: tensor<1x2x2x2x1xf32>) -> tensor<1x2x2x2x1xf32> {
  %r = linalg.depthwise_conv_2d_nhwc_hwcm {strides = dense<2> : tensor<2xi64>, dilations = dense<2> : tensor<2xi64>}
      ins(%a, %k : tensor<1x5x5x2xf32>, tensor<2x2x2x1xf32>) outs(%b : tensor<1x2x2x2x1xf32>) -> tensor<1x2x2x2x1xf32>
  return %r : tensor<1x2x2x2x1xf32>
}

// -----
// convert-tensor-to-linalg => 0 tensor.pad; 1 linalg.fill
// reify-result-shapes => 1 tensor<3xf32> to tensor<6xf32>
// fold-tensor-subset-ops => 0 tensor.extract_slice
func.func @f(%a: tensor<3xf32>, %x: f32) -> (tensor<?xf32>, vector<2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %p = tensor.pad %a low[%c1] high[2] {
  ^bb0(%i: index):
    tensor.yield %x : f32
  } : tensor<3xf32> to tensor<?xf32>
  %s = tensor.extract_slice %a[1] [2] [1] : tensor<3xf32> to tensor<2xf32>
  %v = vector.transfer_read %s[%c0], %x {in_bounds = [true]} : tensor<2xf32>, vector<2xf32>
  return %p, %v : tensor<?xf32>, vector<2xf32>
}

// -----
// The module defines the library's function, so that the call can be run.
// convert-linalg-to-std => 0 linalg.generic; 1 call @twice
func.func @f(%a: memref<1xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"], library_call = "twice"}
      outs(%a : memref<1xf32>) {
  ^bb0(%x: f32):
    %y = arith.addf %x, %x : f32
    linalg.yield %y : f32
  }
  return
}
func.func private @twice(%a: memref<1xf32, strided<[?], offset: ?>>) {
  %x = affine.load %a[0] : memref<1xf32, strided<[?], offset: ?>>
  %y = arith.addf %x, %x : f32
  affine.store %y, %a[0] : memref<1xf32, strided<[?], offset: ?>>
  return
}

// -----
// linalg-fuse-elementwise-ops => 0 linalg.transpose; 1 dense<[[[1, 7], [4, 10]], [[2, 8], [5, 11]], [[3, 9], [6, 12]]]>
func.func @f(%b: tensor<3x2x2xi16>) -> tensor<3x2x2xi16> {
  %a = arith.constant dense<[[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [10, 11, 12]]]> : tensor<2x2x3xi16>
  %t = linalg.transpose ins(%a : tensor<2x2x3xi16>) outs(%b : tensor<3x2x2xi16>) permutation = [2, 1, 0]
  return %t : tensor<3x2x2xi16>
}

// -----
// convert-linalg-to-affine-loops => 2 affine.for; 0 linalg.
func.func @f(%a: memref<3x4xindex>) {
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      outs(%a : memref<3x4xindex>) {
  ^bb0(%old: index):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %sum = affine.apply affine_map<()[i, j] -> (i * 4 + j)>()[%i, %j]
    %product = affine.apply affine_map<()[i, j] -> (i * j)>()[%i, %sum]
    linalg.yield %product : index
  }
  return
}
