// Prints what each vector op and each printing helper gives. printing.txt holds mlir-runner's output.
func.func private @printMemrefF32(memref<*xf32>)
func.func private @printMemrefI32(memref<*xi32>)
func.func private @printMemref2dF32(memref<3x4xf32>) attributes {llvm.emit_c_interface}
func.func private @printF64(f64)
memref.global "private" @table : memref<3x4xf32> = dense<[[0., 1., 2., 3.], [4., 5., 6., 7.], [8., 9., 10., 11.5]]>
memref.global "private" @cube : memref<2x2x3xi32> = dense<[[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [10, 11, -12]]]>

func.func @values() {
  %a = arith.constant dense<[[1, -2, 3], [4, 5, -6]]> : vector<2x3xi32>
  %b = arith.constant dense<[[7, 8], [9, 10], [-11, 12]]> : vector<3x2xi32>
  %c = arith.constant dense<[[100, 200], [300, 400]]> : vector<2x2xi32>
  %row = vector.extract %a[1] : vector<3xi32> from vector<2x3xi32>
  %pair = vector.extract %c[0] : vector<2xi32> from vector<2x2xi32>
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %0 = vector.contract {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (j, i)>],
                        iterator_types = ["parallel", "parallel", "reduction"]} %a, %b, %c : vector<2x3xi32>, vector<3x2xi32> into vector<2x2xi32>
  vector.print %0 : vector<2x2xi32>
  %1 = vector.outerproduct %pair, %row, %a {kind = #vector.kind<maxsi>} : vector<2xi32>, vector<3xi32>
  vector.print %1 : vector<2x3xi32>
  %2 = vector.reduction <minui>, %row : vector<3xi32> into i32
  vector.print %2 : i32
  %two = vector.create_mask %c2 : vector<3xi1>
  %3 = vector.mask %two { vector.reduction <mul>, %row, %2 : vector<3xi32> into i32 } : vector<3xi1> -> i32
  vector.print %3 : i32
  %4 = vector.shuffle %a, %1 [3, 0] : vector<2x3xi32>, vector<2x3xi32>
  vector.print %4 : vector<2x3xi32>
  %5 = vector.interleave %a, %1 : vector<2x3xi32> -> vector<2x6xi32>
  vector.print %5 : vector<2x6xi32>
  %6:2 = vector.deinterleave %b : vector<3x2xi32> -> vector<3x1xi32>
  vector.print %6#1 : vector<3x1xi32>
  %7 = vector.bitcast %row : vector<3xi32> to vector<6xi16>
  vector.print %7 : vector<6xi16>
  %8 = vector.insert_strided_slice %pair, %a {offsets = [1, 1], strides = [1]} : vector<2xi32> into vector<2x3xi32>
  vector.print %8 : vector<2x3xi32>
  %9 = vector.extract_strided_slice %b {offsets = [1], sizes = [2], strides = [1]} : vector<3x2xi32> to vector<2x2xi32>
  vector.print %9 : vector<2x2xi32>
  %10 = vector.broadcast %a : vector<2x3xi32> to vector<1x2x3xi32>
  %11 = vector.transpose %10, [1, 2, 0] : vector<1x2x3xi32> to vector<2x3x1xi32>
  vector.print %11 : vector<2x3x1xi32>
  %12 = vector.insert %2, %row[%c1] : i32 into vector<3xi32>
  vector.print %12 : vector<3xi32>
  %13 = vector.create_mask %c1, %c2 : vector<2x3xi1>
  vector.print %13 : vector<2x3xi1>
  %14 = vector.broadcast %2 : i32 to vector<i32>
  vector.print %14 : vector<i32>
  return
}

func.func @transfers() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %pad = arith.constant -1.0 : f32
  %m = memref.get_global @table : memref<3x4xf32>
  %0 = vector.transfer_read %m[%c1, %c2], %pad {permutation_map = affine_map<(i, j) -> (j, i)>} : memref<3x4xf32>, vector<3x4xf32>
  vector.print %0 : vector<3x4xf32>
  %mask = arith.constant dense<[[true, false, true], [true, true, false]]> : vector<2x3xi1>
  %1 = vector.transfer_read %m[%c0, %c1], %pad, %mask {permutation_map = affine_map<(i, j) -> (j, 0, i)>, in_bounds = [true, true, true]} : memref<3x4xf32>, vector<3x2x2xf32>
  vector.print %1 : vector<3x2x2xf32>
  %some = arith.constant dense<[true, false, true, false]> : vector<4xi1>
  %else = arith.constant dense<[0.1, 1.0e+10, -0.0, 1234567.0]> : vector<4xf32>
  %2 = vector.maskedload %m[%c2, %c1], %some, %else : memref<3x4xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.print %2 : vector<4xf32>
  %3 = vector.expandload %m[%c2, %c2], %some, %else : memref<3x4xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.print %3 : vector<4xf32>
  %offsets = arith.constant dense<[6, 99, 1, -99]> : vector<4xi32>
  %4 = vector.gather %m[%c1, %c0] [%offsets], %some, %else : memref<3x4xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.print %4 : vector<4xf32>
  vector.scatter %m[%c0, %c0] [%offsets], %some, %else : memref<3x4xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  vector.compressstore %m[%c2, %c0], %some, %4 : memref<3x4xf32>, vector<4xi1>, vector<4xf32>
  vector.transfer_write %3, %m[%c1, %c2] {permutation_map = affine_map<(i, j) -> (i)>} : vector<4xf32>, memref<3x4xf32>
  %all = memref.cast %m : memref<3x4xf32> to memref<*xf32>
  call @printMemrefF32(%all) : (memref<*xf32>) -> ()
  %column = memref.subview %m[1, 2] [2, 1] [1, 1] : memref<3x4xf32> to memref<2xf32, strided<[4], offset: 6>>
  %part = memref.cast %column : memref<2xf32, strided<[4], offset: 6>> to memref<*xf32>
  call @printMemrefF32(%part) : (memref<*xf32>) -> ()
  return
}

func.func @main() {
  call @values() : () -> ()
  call @transfers() : () -> ()
  %cube = memref.get_global @cube : memref<2x2x3xi32>
  %any = memref.cast %cube : memref<2x2x3xi32> to memref<*xi32>
  call @printMemrefI32(%any) : (memref<*xi32>) -> ()
  %odd = arith.constant dense<[0x7FC00000, 0xFFC00000, 0xFF800000, 1.0e-7]> : vector<4xf32>
  vector.print %odd : vector<4xf32>
  %half = arith.constant dense<[0.1, 65504.0]> : vector<2xf16>
  vector.print %half : vector<2xf16>
  %minus = arith.constant -1 : index
  vector.print %minus : index
  %narrow = arith.constant -3 : i4
  vector.print %narrow : i4 punctuation <comma>
  vector.print punctuation <open>
  vector.print str "100% {text}\n"
  %third = arith.constant 0.333333333333 : f64
  %big = arith.constant -9000000000 : i64
  call @printF64(%third) : (f64) -> ()
  vector.print punctuation <comma>
  vector.print %big : i64
  %ranked = memref.get_global @table : memref<3x4xf32>
  call @printMemref2dF32(%ranked) : (memref<3x4xf32>) -> ()
  return
}
