"""How often the default search finds the best optimum of the two hardest reference cases.

python -m benchmarks.search_reliability
"""

from collections import Counter

import jmjax as jm
from tests import references

for name, seeds in (("changepoint/at_best_known_optimum", 10), ("lcmm/weibull_G3", 20)):
    case = references.load(name)
    fits = [jm.fit(case.model, case.cohort, seed=seed) for seed in range(seeds)]
    print(
        f"{name}: reference {case.loglik:.3f}; ours", dict(Counter(f"{x.loglik:.2f}" for x in fits))
    )
    for kind in ("A rival mode", "On the boundary"):
        print(f"  '{kind}' in {sum(kind in str(x) for x in fits)} of {seeds}", flush=True)
