"""Multiplies a tall matrix block by block on a Dask cluster. Each worker compiles for its own processor."""

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import tilery

LAYER = """
func.func @layer(%rows: tensor<?x64xf32>, %weights: tensor<64x64xf32>) -> tensor<?x64xf32> {
  %sum = linalg.matmul ins(%rows, %weights : tensor<?x64xf32>, tensor<64x64xf32>)
                       outs(%rows : tensor<?x64xf32>) -> tensor<?x64xf32>
  return %sum : tensor<?x64xf32>
}
"""


def main():
    layer = tilery.compile(LAYER, threads=1).layer  # Dask already has a task on each core
    random = np.random.default_rng(0)
    rows, weights = (random.standard_normal((count, 64), np.float32) for count in (10_000, 64))
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster, Client(cluster):
        result = da.from_array(rows, chunks=(1500, 64)).map_blocks(layer, weights, meta=rows[:0]).compute()
    np.testing.assert_allclose(result, rows + rows @ weights, atol=1e-4)
    print(f"{len(result)} rows from two workers match NumPy")


if __name__ == "__main__":
    main()
