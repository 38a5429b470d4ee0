// Attention on 8 heads of 1024 queries, as people write it. examples/attention.py fuses it by hand.
// The loops are h (head), q (query), k (key) and d (depth).
#by_query = affine_map<(h, q, k) -> (h, q)>
#each = affine_map<(h, q, k) -> (h, q, k)>
!rows = tensor<8x1024x64xf32>
!scores = tensor<8x1024x1024xf32>
!one_per_query = tensor<8x1024xf32>

func.func @attention(%query: !rows, %key: !rows, %value: !rows) -> !rows {
  %zero = arith.constant 0.0 : f32
  %least = arith.constant 0xFF800000 : f32
  %scale = arith.constant 0.125 : f32
  %blank_rows = tensor.empty() : !rows
  %blank_scores = tensor.empty() : !scores
  %blank = tensor.empty() : !one_per_query

  %no_products = linalg.fill ins(%zero : f32) outs(%blank_scores : !scores) -> !scores
  %products = linalg.generic {
      indexing_maps = [affine_map<(h, k, q, d) -> (h, q, d)>, affine_map<(h, k, q, d) -> (h, k, d)>,
                       affine_map<(h, k, q, d) -> (h, q, k)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%query, %key : !rows, !rows) outs(%no_products : !scores) attrs = {tag = "products"} {
  ^bb0(%q: f32, %k: f32, %sum: f32):
    %term = arith.mulf %q, %k : f32
    %new = arith.addf %sum, %term : f32
    linalg.yield %new : f32
  } -> !scores
  %scores = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%products : !scores) outs(%blank_scores : !scores) attrs = {tag = "scores"} {
  ^bb0(%product: f32, %_: f32):
    %score = arith.mulf %product, %scale : f32
    linalg.yield %score : f32
  } -> !scores

  %lowest = linalg.fill ins(%least : f32) outs(%blank : !one_per_query) -> !one_per_query
  %maximum = linalg.generic {indexing_maps = [#each, #by_query], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%scores : !scores) outs(%lowest : !one_per_query) attrs = {tag = "maximum"} {
  ^bb0(%score: f32, %top: f32):
    %new = arith.maximumf %top, %score : f32
    linalg.yield %new : f32
  } -> !one_per_query
  %weights = linalg.generic {indexing_maps = [#each, #by_query, #each], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%scores, %maximum : !scores, !one_per_query) outs(%blank_scores : !scores) attrs = {tag = "weights"} {
  ^bb0(%score: f32, %top: f32, %_: f32):
    %shifted = arith.subf %score, %top : f32
    %weight = math.exp %shifted : f32
    linalg.yield %weight : f32
  } -> !scores
  %no_total = linalg.fill ins(%zero : f32) outs(%blank : !one_per_query) -> !one_per_query
  %total = linalg.generic {indexing_maps = [#each, #by_query], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%weights : !scores) outs(%no_total : !one_per_query) attrs = {tag = "total"} {
  ^bb0(%weight: f32, %sum: f32):
    %new = arith.addf %sum, %weight : f32
    linalg.yield %new : f32
  } -> !one_per_query
  %shares = linalg.generic {indexing_maps = [#each, #by_query, #each], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%weights, %total : !scores, !one_per_query) outs(%blank_scores : !scores) {
  ^bb0(%weight: f32, %sum: f32, %_: f32):
    %share = arith.divf %weight, %sum : f32
    linalg.yield %share : f32
  } -> !scores

  %no_sums = linalg.fill ins(%zero : f32) outs(%blank_rows : !rows) -> !rows
  %sums = linalg.generic {
      indexing_maps = [affine_map<(h, d, q, k) -> (h, q, k)>, affine_map<(h, d, q, k) -> (h, k, d)>,
                       affine_map<(h, d, q, k) -> (h, q, d)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%shares, %value : !scores, !rows) outs(%no_sums : !rows) attrs = {tag = "sums"} {
  ^bb0(%share: f32, %v: f32, %sum: f32):
    %term = arith.mulf %share, %v : f32
    %new = arith.addf %sum, %term : f32
    linalg.yield %new : f32
  } -> !rows
  return %sums : !rows
}
