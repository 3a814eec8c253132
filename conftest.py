"""Settings that must be made before NumPy and SciPy load."""

import os

os.environ.setdefault("SCIPY_ARRAY_API", "1")  # Or scikit-learn skips one of its checks.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Tests already run in parallel.
