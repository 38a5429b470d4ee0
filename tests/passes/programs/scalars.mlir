// arith-expand => 0 ceildiv; 0 floordiv; 0 maxsi; 0 minimumf; 1 to bf16
// arith-expand{include-bf16} => 0 arith.truncf; 0 arith.extf
// math-expand-ops => 0 math.tanh; 0 math.roundeven
// math-expand-ops{ops=tanh} => 0 math.tanh; 1 math.roundeven
// math-uplift-to-fma => 1 math.fma
// math-extend-to-supported-types => 0 math.absf %1 : bf16; 2 arith.extf
// arith-emulate-unsupported-floats{source-types=bf16} => 2 arith.extf
func.func @f(%i: vector<8xi32>, %x: f32, %y: f32) -> (vector<8xi32>, f32) {
  %three = arith.constant dense<-3> : vector<8xi32>
  %up = arith.ceildivsi %i, %three : vector<8xi32>
  %down = arith.floordivsi %i, %three : vector<8xi32>
  %most = arith.maxsi %up, %i : vector<8xi32>
  %j = arith.addi %most, %down : vector<8xi32>
  %least = arith.minimumf %x, %y : f32
  %narrow = arith.truncf %least : f32 to bf16
  %size = math.absf %narrow : bf16
  %twice = arith.addf %size, %size : bf16
  %wide = arith.extf %twice : bf16 to f32
  %t = math.tanh %x : f32
  %r = math.roundeven %y : f32
  %p = arith.mulf %t, %r fastmath<contract> : f32
  %s = arith.addf %p, %wide fastmath<contract> : f32
  return %j, %s : vector<8xi32>, f32
}

// -----
// int-range-optimizations => 1 arith.cmpi; 0 arith.remsi
// arith-unsigned-when-equivalent => 1 arith.remui; 1 arith.divsi; 1 arith.cmpi ult
func.func @f(%x: i8) -> (i1, i32, i32, i1) {
  %limit = arith.constant 256 : i32
  %wide = arith.extui %x : i8 to i32
  %fits = arith.cmpi slt, %wide, %limit : i32
  %same = arith.remsi %wide, %limit : i32
  %signed = arith.extsi %x : i8 to i32
  %q = arith.divsi %signed, %limit : i32
  %wraps = arith.trunci %wide : i32 to i8
  %zero = arith.constant 0 : i8
  %negative = arith.cmpi slt, %wraps, %zero : i8
  return %fits, %same, %q, %negative : i1, i32, i32, i1
}

// -----
// inline => 0 call
// symbol-dce => 0 @unused
// symbol-privatize{exclude=f} => 0 func.func @copy
// duplicate-function-elimination => 0 @copy
// remove-dead-values => 1 @pair(%arg0: i32) -> i32
// cse => 2 arith.muli
// canonicalize => 0 arith.addi
// composite-fixed-point-pass{pipeline=inline,cse} => 0 call
// reconcile-unrealized-casts => 0 unrealized
// llvm-request-c-wrappers => 5 llvm.emit_c_interface
// strip-debuginfo, print-ir, print-op-stats => unchanged
// convert-arith-to-llvm, convert-cf-to-llvm, convert-index-to-llvm, convert-ub-to-llvm => unchanged
// convert-complex-to-libm, convert-complex-to-llvm, convert-complex-to-standard => unchanged
// convert-math-to-funcs, convert-math-to-libm, convert-math-to-llvm, convert-vector-to-llvm => unchanged
// finalize-memref-to-llvm, convert-func-to-llvm, convert-to-llvm, llvm-legalize-for-export => unchanged
func.func @f(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %same = arith.addi %x, %zero : i32
  %p:2 = call @pair(%same, %zero) : (i32, i32) -> (i32, i32)
  %r = call @copy(%p#0) : (i32) -> i32
  return %r : i32
}
func.func private @pair(%x: i32, %y: i32) -> (i32, i32) {
  %a = arith.muli %x, %x : i32
  %b = arith.muli %x, %x : i32
  %c = arith.muli %a, %b : i32
  return %c, %y : i32, i32
}
func.func @original(%x: i32) -> i32 {
  return %x : i32
}
func.func @copy(%x: i32) -> i32 {
  return %x : i32
}
func.func private @unused(%x: i32) -> i32 {
  %there = builtin.unrealized_conversion_cast %x : i32 to f32
  %back = builtin.unrealized_conversion_cast %there : f32 to i32
  return %back : i32
}

// -----
// convert-vector-to-scf => 1 scf.for
// convert-vector-to-scf{full-unroll} => 0 scf.for; 4 vector.transfer_read
// lower-vector-mask => 0 vector.mask
// lower-vector-multi-reduction => 0 multi_reduction; 0 vector.reduction
// lower-vector-multi-reduction{lowering-strategy=inner-reduction} => 3 vector.reduction
func.func @f(%a: memref<3x5xf32>, %x: f32, %sums: vector<3xf32>, %mask: vector<3xi1>) -> (vector<3xf32>, vector<3xf32>) {
  %c1 = arith.constant 1 : index
  %v = vector.transfer_read %a[%c1, %c1], %x : memref<3x5xf32>, vector<3x4xf32>
  %r = vector.multi_reduction <add>, %v, %sums [1] : vector<3x4xf32> to vector<3xf32>
  %w = vector.mask %mask { vector.transfer_read %a[%c1, %c1], %x : memref<3x5xf32>, vector<3xf32> } : vector<3xi1> -> vector<3xf32>
  return %r, %w : vector<3xf32>, vector<3xf32>
}

// -----
// lower-vector-to-from-elements-to-shuffle-tree => 0 _elements; 3 vector.shuffle
func.func @f(%a: vector<2xf32>, %b: vector<3xf32>, %c: vector<2xf32>) -> (vector<5xf32>, vector<3xf32>) {
  %x:2 = vector.to_elements %a : vector<2xf32>
  %y:3 = vector.to_elements %b : vector<3xf32>
  %z:2 = vector.to_elements %c : vector<2xf32>
  %r = vector.from_elements %y#2, %x#1, %z#0, %y#0, %x#1 : vector<5xf32>
  %s = vector.from_elements %z#1, %z#0, %z#1 : vector<3xf32>
  return %r, %s : vector<5xf32>, vector<3xf32>
}

// -----
// memref-emulate-wide-int => 0 i64; 1 memref.alloca() : memref<vector<2xi32>>
func.func @f(%x: i32) -> (i32, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %slot = memref.alloca() : memref<i64>
  %wide = arith.extsi %x : i32 to i64
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%s = %wide) -> i64 {
    %t = func.call @scramble(%s) : (i64) -> i64
    scf.yield %t : i64
  }
  memref.store %r, %slot[] : memref<i64>
  %y = memref.load %slot[] : memref<i64>
  %low = arith.trunci %y : i64 to i32
  %all = arith.index_cast %y : i64 to index
  return %low, %all : i32, index
}
func.func private @scramble(%x: i64) -> i64 {
  %k = arith.constant -7046029254386353131 : i64
  %y = arith.muli %x, %k : i64
  return %y : i64
}

// -----
// arith-emulate-wide-int{widest-int-supported=16} => 0 i32
func.func @f(%x: vector<2x3xi8>) -> vector<2x3xi16> {
  %k = arith.constant dense<[[1, -2, 70000], [-70000, 9, 12]]> : vector<2x3xi32>
  %nine = arith.constant dense<9> : vector<2x3xi32>
  %wide = arith.extui %x : vector<2x3xi8> to vector<2x3xi32>
  %product = arith.muli %wide, %k : vector<2x3xi32>
  %shifted = arith.shrsi %product, %nine : vector<2x3xi32>
  %r = arith.trunci %shifted : vector<2x3xi32> to vector<2x3xi16>
  return %r : vector<2x3xi16>
}
