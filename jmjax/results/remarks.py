"""What a printed fit says of its boundaries and of rival modes."""

import numpy as np
import pandas as pd

from jmjax.errors import first_few

LOST_RANK = 1e-6  # an eigenvalue of the random effects' correlation matrix
N_CHANGES_SHOWN = 3


def boundary_remarks(is_at_zero: pd.Series, random_covariance: np.ndarray) -> list[str]:
    """On the parameters that are 0, which are given by name, and on any rank that is lost."""
    remarks = []
    if is_at_zero.any():
        names = first_few(is_at_zero.index[is_at_zero], 20)
        remarks.append(f"On the boundary, at 0: {names}. Other standard errors take that as given.")

    # A variance that is the latent process's unit has no name, and comes first.
    varies = ~is_at_zero[is_at_zero.index.str.startswith("random.var")].to_numpy()
    kept = np.r_[np.ones(len(random_covariance) - len(varies), bool), varies]
    sds = np.sqrt(np.diag(random_covariance))[kept]
    correlation = random_covariance[np.ix_(kept, kept)] / np.outer(sds, sds)
    rank = (np.linalg.eigvalsh(correlation) > LOST_RANK).sum()
    if rank < len(correlation):
        remarks.append(
            f"On the boundary: the random effects' covariance has rank {rank}, not "
            f"{len(random_covariance)}. Standard errors take that as given; fewer effects may do."
        )
    return remarks


def rival_remark(
    table: pd.DataFrame, loglik: float, rival_params: pd.Series, rival_loglik: float
) -> str:
    """On a rival mode, and where it differs most from these rows of the fit's summary."""
    ours = table["estimate"]
    gaps = (rival_params[table.index] - ours).abs() / table["se"]
    changes = [
        f"{name} {rival_params[name]:.3g} (here {ours[name]:.3g})"
        for name in gaps.nlargest(N_CHANGES_SHOWN).index
    ]
    return (
        f"A rival mode lies {loglik - rival_loglik:.2f} lower, at {rival_loglik:.3f}, "
        f"with {', '.join(changes)}. The intervals above do not allow for it."
    )
