// affine-loop-tile{tile-size=4} => 4 affine.for; 2 step 4; 2 min
// affine-loop-tile{tile-sizes=5,7} => 4 affine.for; 0 min
// affine-loop-tile{tile-size=4 separate} => 6 affine.for; 1 affine.if
// affine-loop-tile{cache-size=0} => 4 affine.for
// affine-loop-unroll{unroll-factor=3} => 4 affine.store; 1 step 3
// affine-loop-unroll{unroll-factor=-1} => 1 affine.for; 7 affine.store
// affine-loop-unroll{unroll-factor=-1 unroll-num-reps=2} => 0 affine.for; 70 affine.store
// affine-loop-unroll{unroll-factor=-1 unroll-full-threshold=6} => unchanged
// affine-loop-unroll{unroll-factor=4 cleanup-unroll} => 1 affine.for; 7 affine.store
// affine-loop-unroll-jam{unroll-jam-factor=2} => 2 affine.for; 2 affine.store
// affine-loop-coalescing => 1 affine.for; 1 to 70
// affine-parallelize => 2 affine.parallel
// affine-parallelize{max-nested=1} => 1 affine.parallel; 1 affine.for
// affine-super-vectorize{virtual-vector-size=4} => 1 vector.transfer_write; 1 vector.create_mask
// affine-super-vectorize{virtual-vector-size=5 test-fastest-varying=1} => 1 step 5; 0 vector.create_mask
// affine-data-copy-generate => 2 memref.alloc() : memref<10x7xf32, 1>
// affine-data-copy-generate{fast-mem-capacity=0} => unchanged
// affine-loop-tile{tile-size=4}, affine-data-copy-generate{fast-mem-space=0 skip-non-unit-stride-loops} => 2 memref.alloc() : memref<4x4xf32>
// lower-affine => 0 affine.; 2 scf.for
func.func @f(%a: memref<10x7xf32>, %b: memref<10x7xf32>) {
  affine.for %i = 0 to 10 {
    affine.for %j = 0 to 7 {
      %x = affine.load %a[%i, %j] : memref<10x7xf32>
      %y = arith.mulf %x, %x : f32
      affine.store %y, %b[%i, %j] : memref<10x7xf32>
    }
  }
  return
}

// -----
// Each element needs one from the row above and the column to its right.
// affine-loop-tile{tile-size=2} => unchanged
// affine-loop-unroll-jam{unroll-jam-factor=2} => unchanged
// affine-parallelize => 1 affine.parallel; 1 affine.for
// affine-loop-normalize => 2 = 0 to 7
func.func @f(%a: memref<8x8xi32>) {
  affine.for %i = 1 to 8 {
    affine.for %j = 0 to 7 {
      %x = affine.load %a[%i - 1, %j + 1] : memref<8x8xi32>
      %y = arith.addi %x, %x : i32
      affine.store %y, %a[%i, %j] : memref<8x8xi32>
    }
  }
  return
}

// -----
// affine-loop-fusion => 2 affine.for
// affine-loop-fusion{mode=producer} => 2 affine.for
// affine-loop-fusion, affine-scalrep => 2 affine.load
func.func @f(%a: memref<9xf32>, %b: memref<9xf32>, %c: memref<9xf32>) {
  affine.for %i = 0 to 9 {
    %x = affine.load %a[%i] : memref<9xf32>
    affine.store %x, %b[%i] : memref<9xf32>
  }
  affine.for %i = 0 to 9 {
    %x = affine.load %b[%i] : memref<9xf32>
    affine.store %x, %c[%i] : memref<9xf32>
  }
  affine.for %i = 0 to 9 {
    %x = affine.load %c[8 - %i] : memref<9xf32>
    affine.store %x, %a[%i] : memref<9xf32>
  }
  return
}

// -----
// affine-parallelize => unchanged
// affine-parallelize{parallel-reductions} => 1 reduce ("addi")
// affine-parallelize{parallel-reductions}, affine-loop-normalize => 1 = (0) to
// affine-loop-unroll{unroll-factor=2} => 2 affine.for; 4 affine.load
// affine-loop-invariant-code-motion => unchanged
func.func @f(%a: memref<?xi32>, %b: memref<1xi32>, %start: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : memref<?xi32>
  %sum = affine.for %i = 1 to %n step 2 iter_args(%s = %start) -> i32 {
    %x = affine.load %a[%i] : memref<?xi32>
    %t = arith.addi %s, %x : i32
    affine.yield %t : i32
  }
  %y = affine.load %b[0] : memref<1xi32>
  %r = arith.muli %sum, %y : i32
  return %r : i32
}

// -----
// affine-loop-invariant-code-motion, affine-loop-unroll{unroll-factor=-1} => 1 affine.load; 1 arith.mulf
// affine-loop-normalize{promote-single-iter} => 1 affine.for
// affine-scalrep => 1 affine.store; 0 memref.alloc
func.func @f(%a: memref<4xf32>, %b: memref<4xf32>) {
  %unread = memref.alloc() : memref<4xf32>
  affine.for %k = 2 to 3 {
    affine.for %i = 0 to 4 {
      %x = affine.load %a[%k] : memref<4xf32>
      %y = arith.mulf %x, %x : f32
      affine.store %x, %unread[%i] : memref<4xf32>
      affine.store %x, %b[%i] : memref<4xf32>
      affine.store %y, %b[%i] : memref<4xf32>
    }
  }
  memref.dealloc %unread : memref<4xf32>
  return
}

// -----
// affine-simplify-structures => 0 floordiv; 0 affine.apply
// affine-simplify-min-max => 0 affine.min
// affine-fold-memref-alias-ops => 0 memref.subview
// affine-expand-index-ops => 0 linearize_index
// affine-expand-index-ops-as-affine => 0 linearize_index
func.func @f(%a: memref<12x12xindex>) {
  %view = memref.subview %a[2, 1] [4, 4] [2, 3] : memref<12x12xindex> to memref<4x4xindex, strided<[24, 3], offset: 25>>
  affine.for %i = 0 to 4 {
    %j = affine.apply affine_map<(d) -> ((d * 2 + 1) floordiv 2)>(%i)
    %low = affine.min affine_map<(d) -> (d, 9)>(%i)
    %digits:2 = affine.delinearize_index %low into (2, 3) : index, index
    %back = affine.linearize_index [%digits#1, %digits#0] by (3, 2) : index
    affine.store %back, %view[%i, %j] : memref<4x4xindex, strided<[24, 3], offset: 25>>
  }
  return
}

// -----
// affine-parallelize{parallel-reductions} => unchanged
func.func @f(%a: memref<5xi32>, %x: i32) -> (index, i32) {
  %c0 = arith.constant 0 : index
  %sum = affine.for %i = 0 to 5 iter_args(%s = %c0) -> index {
    %t = arith.addi %s, %i : index
    affine.yield %t : index
  }
  %most = affine.for %i = 0 to 5 iter_args(%m = %x) -> i32 {
    %y = affine.load %a[%i] : memref<5xi32>
    %n = arith.maxsi %m, %y : i32
    affine.yield %n : i32
  }
  return %sum, %most : index, i32
}
