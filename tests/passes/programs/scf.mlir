// scf-for-loop-peeling => 2 scf.for; 0 affine.min
// scf-for-loop-peeling{peel-front} => 2 scf.for
// scf-for-to-while => 0 scf.for; 1 scf.while
// convert-scf-to-cf => 0 scf.; 1 cf.cond_br
// convert-scf-to-cf, sccp => 0 arith.muli
// loop-invariant-code-motion, scf-for-loop-peeling => 2 arith.addi
func.func @f(%a: tensor<?xf32>) -> (index, i32) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %one = arith.constant 1 : i32
  %n = tensor.dim %a, %c0 : tensor<?xf32>
  %r:2 = scf.for %i = %c0 to %n step %c4 iter_args(%s = %c0, %k = %one) -> (index, i32) {
    %size = affine.min affine_map<(i)[n] -> (4, n - i)>(%i)[%n]
    %t = arith.addi %s, %size : index
    %same = arith.muli %k, %k : i32
    scf.yield %t, %same : index, i32
  }
  return %r#0, %r#1 : index, i32
}

// -----
// A last step would carry the counter past 127.
// scf-for-to-while => 1 scf.while
// convert-scf-to-cf => 0 scf.
func.func @f(%x: i8) -> i8 {
  %low = arith.constant 100 : i8
  %high = arith.constant 127 : i8
  %step = arith.constant 20 : i8
  %r = scf.for %i = %low to %high step %step iter_args(%s = %x) -> i8 : i8 {
    %t = arith.addi %s, %i : i8
    scf.yield %t : i8
  }
  return %r : i8
}

// -----
// scf-for-loop-canonicalization => 0 affine.min
// scf-for-loop-specialization => 1 scf.if; 3 scf.for
// scf-for-loop-range-folding => 1 step %c8; 0 arith.muli %arg
func.func @f(%a: memref<16xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c2 {
    %size = affine.min affine_map<(i) -> (2, 8 - i)>(%i)
    scf.for %j = %c0 to %size step %c1 {
      %k = arith.muli %j, %c8 : index
      memref.store %i, %a[%k] : memref<16xindex>
    }
  }
  return
}

// -----
// scf-forall-to-for => 2 scf.for %; 0 scf.forall
// scf-forall-to-parallel => 1 scf.parallel
// convert-scf-to-cf => 0 scf.
func.func @f(%a: memref<3x5xindex>) {
  scf.forall (%i, %j) in (3, 5) {
    %k = arith.subi %i, %j : index
    memref.store %k, %a[%i, %j] : memref<3x5xindex>
  }
  return
}

// -----
// The last loop reads what other iterations of the second wrote.
// scf-parallel-loop-fusion => 2 scf.parallel
// scf-parallel-for-to-nested-fors => 3 scf.for
// scf-parallel-loop-tiling{parallel-loop-tile-sizes=4} => 6 scf.parallel; 3 affine.min
// scf-parallel-loop-tiling{parallel-loop-tile-sizes=4 no-min-max-bounds} => 3 scf.if
// scf-parallel-loop-tiling{parallel-loop-tile-sizes=4}, canonicalize, scf-parallel-loop-specialization => 3 scf.if
// convert-scf-to-openmp, convert-scf-to-cf, convert-openmp-to-llvm => unchanged
func.func @f(%a: memref<9xf32>, %b: memref<9xf32>, %c: memref<9xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c9 = arith.constant 9 : index
  scf.parallel (%i) = (%c0) to (%c9) step (%c1) {
    %x = memref.load %a[%i] : memref<9xf32>
    memref.store %x, %b[%i] : memref<9xf32>
  }
  scf.parallel (%i) = (%c0) to (%c9) step (%c1) {
    %x = memref.load %b[%i] : memref<9xf32>
    memref.store %x, %c[%i] : memref<9xf32>
  }
  scf.parallel (%i) = (%c0) to (%c9) step (%c1) {
    %j = arith.subi %c8, %i : index
    %x = memref.load %c[%j] : memref<9xf32>
    memref.store %x, %a[%i] : memref<9xf32>
  }
  return
}

// -----
// convert-scf-to-cf => 0 scf.; 1 cf.switch
// control-flow-sink, canonicalize => 1 scf.if
func.func @f(%x: i32, %c: i1, %a: memref<6xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %one = arith.constant 1 : i32
  %square = arith.muli %x, %x : i32
  %first = scf.if %c -> i32 {
    scf.yield %square : i32
  } else {
    scf.yield %x : i32
  }
  %sum = scf.parallel (%i) = (%c0) to (%c6) step (%c1) init (%first) -> i32 {
    %term = scf.index_switch %i -> i32
    case 2 { scf.yield %one : i32 }
    default {
      %y = memref.load %a[%i] : memref<6xi32>
      scf.yield %y : i32
    }
    scf.reduce(%term : i32) {
    ^bb0(%l: i32, %r: i32):
      %t = arith.addi %l, %r : i32
      scf.reduce.return %t : i32
    }
  }
  %odd = scf.while (%v = %sum) : (i32) -> i32 {
    %more = arith.cmpi sgt, %v, %one : i32
    scf.condition(%more) %v : i32
  } do {
  ^bb0(%v: i32):
    %half = arith.shrsi %v, %one : i32
    scf.yield %half : i32
  }
  %r = arith.addi %odd, %sum : i32
  return %r : i32
}

// -----
// loop-invariant-subset-hoisting => 1 -> (tensor<2xf32>)
func.func @f(%t: tensor<8xf32>) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%u = %t) -> tensor<8xf32> {
    %s = tensor.extract_slice %u[1] [2] [1] : tensor<8xf32> to tensor<2xf32>
    %d = arith.addf %s, %s : tensor<2xf32>
    %v = tensor.insert_slice %d into %u[1] [2] [1] : tensor<2xf32> into tensor<8xf32>
    scf.yield %v : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}
