// Rows into tiles.
func.func @main(%x: tensor<1024x768xf32>) -> tensor<128x48x8x16xf32> {
  %empty = tensor.empty() : tensor<128x48x8x16xf32>
  %result = linalg.pack %x inner_dims_pos = [0, 1] inner_tiles = [8, 16] into %empty
      : tensor<1024x768xf32> -> tensor<128x48x8x16xf32>
  return %result : tensor<128x48x8x16xf32>
}
