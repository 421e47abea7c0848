"""The parameters of serial correlation, on each scale."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypedDict, cast

import numpy as np
from jax import Array

from jmjax.engine.serial import Serial
from jmjax.errors import ModelError, first_few, suggestion
from jmjax.links import Link
from jmjax.numerics.arrays import Numbers
from jmjax.parameters import Group, Segment, each_free

Kind: TypeAlias = Literal["brownian", "autoregressive"]
KINDS = ("brownian", "autoregressive")
# Where the search starts.
SHARE = 0.4  # of the scores' standard deviation
DECAY = 1.0  # over one standard deviation of the visits' times


class SerialFacts(TypedDict):
    """The cohort's earliest visit, and the standard deviation of the visits' times."""

    origin: float
    span: float


@dataclass(frozen=True)
class SerialCorrelation:
    """One kind, on a cohort. `spread` is a first guess at the latent scores' standard deviation."""

    kind: Kind
    facts: SerialFacts
    spread: float

    @staticmethod
    def learn(times: np.ndarray) -> SerialFacts:
        """The facts, from the scores' times."""
        if times.min() == times.max():
            raise ModelError("Serial correlation needs scores at more than one time.")
        return {"origin": float(times.min()), "span": float(times.std())}

    def segments(self) -> list[Segment]:
        """The parameters. The standard deviation may pass through 0."""
        span, sd = self.facts["span"], SHARE * self.spread
        if self.kind == "brownian":
            sd /= np.sqrt(span)
        segments = [Segment("serial/sd", np.full((1, 1), sd), sd)]
        if self.kind == "autoregressive":
            segments.append(each_free("serial/rate", [DECAY / span], "positive"))
        return segments

    def groups(self) -> list[Group]:
        """The parameters' names."""
        groups = [Group("serial/sd", ["serial.sd"], "nonnegative")]
        if self.kind == "autoregressive":
            groups.append(Group("serial/rate", ["serial.rate"], "positive"))
        return groups


def check_serial(kind: object, links: Mapping[str, Link]) -> None:
    """Refuse an unknown kind, and one with scores that are not continuous."""
    if kind is None:
        return
    if kind not in KINDS:
        raise ModelError(f"serial={kind!r}? {suggestion(str(kind), KINDS)}")
    if not links:
        raise ModelError("Serial correlation needs a marker.")
    if coarse := [f"{name} is {type(x).__name__}" for name, x in links.items() if x.has_edges]:
        raise ModelError(f"Serial correlation needs continuous links, but {first_few(coarse)}.")


def for_engine(arrays: Mapping[str, Array]) -> Serial | None:
    """What the engine takes."""
    if "serial/sd" not in arrays:
        return None
    noise = arrays["noise"][:, None] ** 2
    return Serial(
        unit=noise[:1],
        variance=arrays["serial/sd"] ** 2 / noise[0],
        rate=arrays.get("serial/rate"),
        noise=tuple(noise[1:] / noise[0]),
    )


def rescaled(arrays: Mapping[str, Numbers], unit: Numbers | float) -> dict[str, Numbers]:
    """The parameters, on another scale of the latent process."""
    moved = {key: arrays[key] for key in ("serial/sd", "serial/rate") if key in arrays}
    if moved:
        moved["serial/sd"] = cast(Array, abs(moved["serial/sd"])) / unit
    return moved
