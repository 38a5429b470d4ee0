// Tiles into rows.
func.func @main(%x: tensor<128x48x8x16xf32>) -> tensor<1024x768xf32> {
  %empty = tensor.empty() : tensor<1024x768xf32>
  %result = linalg.unpack %x inner_dims_pos = [0, 1] inner_tiles = [8, 16] into %empty
      : tensor<128x48x8x16xf32> -> tensor<1024x768xf32>
  return %result : tensor<1024x768xf32>
}
