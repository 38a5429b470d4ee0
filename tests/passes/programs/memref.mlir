// expand-strided-metadata => 0 memref.subview; 0 _shape; 1 memref.reinterpret_cast
// fold-memref-alias-ops => 0 memref.subview; 0 _shape
// flatten-memref => 1 memref.reinterpret_cast
func.func @f(%a: memref<6x12xf32>) -> f32 {
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %v = memref.subview %a[%c1, 0] [2, 12] [2, 1] : memref<6x12xf32> to memref<2x12xf32, strided<[24, 1], offset: ?>>
  %e = memref.expand_shape %v [[0], [1, 2, 3]] output_shape [2, 2, 2, 3]
      : memref<2x12xf32, strided<[24, 1], offset: ?>> into memref<2x2x2x3xf32, strided<[24, 6, 3, 1], offset: ?>>
  %c = memref.collapse_shape %e [[0], [1], [2, 3]]
      : memref<2x2x2x3xf32, strided<[24, 6, 3, 1], offset: ?>> into memref<2x2x6xf32, strided<[24, 6, 1], offset: ?>>
  %x = memref.load %c[%c1, %c1, %c5] : memref<2x2x6xf32, strided<[24, 6, 1], offset: ?>>
  return %x : f32
}

// -----
// memref-expand => 0 memref.reshape
// expand-realloc => 0 memref.realloc; 2 memref.copy
// generate-runtime-verification => 0 tilery.guard; 2 cf.assert
func.func @f(%a: memref<6xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %small = memref.alloc() : memref<6xf32>
  memref.copy %a, %small : memref<6xf32> to memref<6xf32>
  %large = memref.realloc %small : memref<6xf32> to memref<8xf32>
  %shape = memref.alloca() : memref<2xindex>
  memref.store %c2, %shape[%c0] : memref<2xindex>
  memref.store %c4, %shape[%c1] : memref<2xindex>
  %rows = memref.reshape %large(%shape) : (memref<8xf32>, memref<2xindex>) -> memref<?x?xf32>
  %x = memref.load %rows[%c1, %c1] : memref<?x?xf32>
  memref.dealloc %large : memref<8xf32>
  return %x : f32
}

// -----
// normalize-memrefs => 1 memref.alloc() : memref<3x4xf32>
func.func @f(%a: memref<10xf32>) {
  %t = memref.alloc() : memref<10xf32, affine_map<(i) -> (i floordiv 4, i mod 4)>>
  affine.for %i = 0 to 10 {
    %x = affine.load %a[%i] : memref<10xf32>
    affine.store %x, %t[9 - %i] : memref<10xf32, affine_map<(i) -> (i floordiv 4, i mod 4)>>
  }
  affine.for %i = 0 to 10 {
    %x = memref.load %t[%i] : memref<10xf32, affine_map<(i) -> (i floordiv 4, i mod 4)>>
    affine.store %x, %a[%i] : memref<10xf32>
  }
  return
}

// -----
// mem2reg => unchanged
// sroa => 2 memref.alloca
// sroa, mem2reg => 0 memref.
// convert-scf-to-cf, sroa, mem2reg => 0 memref.
func.func @f(%x: i32, %c: i1) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %pair = memref.alloca() : memref<2xi32>
  memref.store %x, %pair[%c0] : memref<2xi32>
  memref.store %x, %pair[%c1] : memref<2xi32>
  scf.for %i = %c0 to %c5 step %c1 {
    %a = memref.load %pair[%c0] : memref<2xi32>
    %b = memref.load %pair[%c1] : memref<2xi32>
    %s = arith.addi %a, %b : i32
    memref.store %s, %pair[%c1] : memref<2xi32>
    scf.if %c {
      memref.store %b, %pair[%c0] : memref<2xi32>
    }
  }
  %r = memref.load %pair[%c1] : memref<2xi32>
  return %r : i32
}

// -----
// ownership-based-buffer-deallocation => 2 bufferization.dealloc
// ownership-based-buffer-deallocation, buffer-deallocation-simplification => 0 retain
// ownership-based-buffer-deallocation, bufferization-lower-deallocations => 0 bufferization.dealloc
// buffer-deallocation-pipeline => 2 memref.dealloc; 0 bufferization.dealloc
// convert-bufferization-to-memref => 0 bufferization.
// buffer-deallocation-pipeline, buffer-hoisting, optimize-allocation-liveness => 2 memref.dealloc
// buffer-loop-hoisting => 1 memref.alloc
// promote-buffers-to-stack => 1 memref.alloca
// promote-buffers-to-stack{max-alloc-size-in-bytes=15} => unchanged
func.func @f(%a: memref<4xf32>, %c: i1) {
  %copy = bufferization.clone %a : memref<4xf32> to memref<4xf32>
  linalg.add ins(%a, %a : memref<4xf32>, memref<4xf32>) outs(%copy : memref<4xf32>)
  scf.if %c {
    %t = memref.alloc() : memref<4xf32>
    linalg.mul ins(%a, %copy : memref<4xf32>, memref<4xf32>) outs(%t : memref<4xf32>)
    memref.copy %t, %a : memref<4xf32> to memref<4xf32>
  }
  return
}

// -----
// drop-equivalent-buffer-results => 0 -> memref<4xf32>,; 1 (memref<4xf32>) -> ()
// buffer-results-to-out-params => 1 @square(%arg0: memref<4xf32>, %arg1: memref<4xf32>); 2 memref.alloc
// buffer-results-to-out-params{hoist-static-allocs add-result-attr} => 1 memref.alloc; 1 bufferize.result
func.func @f(%a: memref<4xf32>) -> memref<4xf32> {
  %b = call @double(%a) : (memref<4xf32>) -> memref<4xf32>
  %c = call @square(%b) : (memref<4xf32>) -> memref<4xf32>
  return %c : memref<4xf32>
}
func.func private @double(%a: memref<4xf32>) -> memref<4xf32> {
  linalg.add ins(%a, %a : memref<4xf32>, memref<4xf32>) outs(%a : memref<4xf32>)
  return %a : memref<4xf32>
}
func.func private @square(%a: memref<4xf32>) -> memref<4xf32> {
  %r = memref.alloc() : memref<4xf32>
  linalg.mul ins(%a, %a : memref<4xf32>, memref<4xf32>) outs(%r : memref<4xf32>)
  return %r : memref<4xf32>
}
