// In place, on buffers that may overlap.
func.func @main(%a: memref<320x256xf32>, %b: memref<256x384xf32>, %c: memref<320x384xf32>) {
  linalg.matmul ins(%a, %b : memref<320x256xf32>, memref<256x384xf32>) outs(%c : memref<320x384xf32>)
  return
}
