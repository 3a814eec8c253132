"""Runs FasterRisk, which needs NumPy 1 and so has an environment of its own.

It reads JSON with `x`, `y` and `test`, and writes its first score's risks and the search's seconds.
"""

import contextlib
import json
import sys
import time

import numpy as np
from fasterrisk.fasterrisk import RiskScoreClassifier, RiskScoreOptimizer

if __name__ == "__main__":
    given = {name: np.array(values, float) for name, values in json.load(sys.stdin).items()}
    start = time.perf_counter()
    with contextlib.redirect_stdout(sys.stderr):
        search = RiskScoreOptimizer(given["x"], given["y"], k=5)
        search.optimize()
    spent = time.perf_counter() - start
    score = RiskScoreClassifier(*(one[0] for one in search.get_models()))
    json.dump([score.predict_prob(given["test"]).tolist(), spent], sys.stdout)
