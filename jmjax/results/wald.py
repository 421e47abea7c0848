"""Chi-squared tests, and Wald's test of a fit's parameters."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from jmjax.errors import ModelError

Hypothesis: TypeAlias = str | Sequence[str] | Mapping[str, float]
REDUNDANT = 1e-10  # the eigenvalue of a correlation matrix under which a hypothesis adds nothing


class Test(NamedTuple):
    """A chi-squared test."""

    statistic: float
    df: int
    p: float

    @classmethod
    def of(cls, statistic: float, df: int) -> "Test":
        """The test, with its p-value.

        Parameters
        ----------
        statistic, df
            The statistic and its degrees of freedom.

        Returns
        -------
        Test
        """
        from scipy.special import chdtrc

        return cls(float(statistic), int(df), float(chdtrc(df, max(statistic, 0))))


def contrasts_of(hypotheses: Sequence[Hypothesis]) -> pd.DataFrame:
    """A row of weights for each hypothesis, with a column for each parameter that they name."""
    rows: list[Mapping[str, float]] = []
    for hypothesis in hypotheses:
        if isinstance(hypothesis, str):
            rows.append({hypothesis: 1})
        elif isinstance(hypothesis, Mapping):
            rows.append(hypothesis)
        else:
            rows += [{name: 1} for name in hypothesis]
    return pd.DataFrame(rows, dtype=float).fillna(0)


def wald_test(contrasts: pd.DataFrame, value: float, params: pd.Series, vcov: pd.DataFrame) -> Test:
    """The joint test that every row of `contrasts_of` gives `value`."""
    used = list(contrasts.columns)
    gaps = contrasts.to_numpy() @ params[used].to_numpy() - value
    covariance = (contrasts @ vcov.loc[used, used] @ contrasts.T).to_numpy()
    errors = np.sqrt(np.diag(covariance))
    if not used or not (errors > 0).all():
        raise ModelError(f"A Wald test needs standard errors, and there are none for {used}.")
    correlation = covariance / np.outer(errors, errors)
    z = gaps / errors
    statistic = z @ np.linalg.pinv(correlation, REDUNDANT) @ z
    return Test.of(statistic, np.linalg.matrix_rank(correlation, REDUNDANT))
