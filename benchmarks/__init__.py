"""Speed measurements. Each reports ratios from one run."""

import os

# Some machines pin OpenBLAS to an old kernel, which would flatter Tilery. This runs before NumPy is imported.
for _name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
    del os.environ[_name]
