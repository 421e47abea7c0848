"""What a printed result says of its markers' links and directions."""

from jmjax.links import Censored, Link
from jmjax.links.choice import reason_for, risk_of
from jmjax.models.mixture import Mixture


def choices(mixture: Mixture) -> list[str]:
    """A line for each link that was chosen from the scores, and one for the directions."""
    model = mixture.model
    lines = []
    for name, facts in mixture.constants.get("scores", {}).items():
        if facts["was_chosen"]:
            link = model.links[name]
            lines.append(f"Link of {name}: {_as_typed(link)}, since {reason_for(facts, link)}")
    if len(model.links) > 1:
        lines.append(directions(mixture))
    return lines


def directions(mixture: Mixture) -> str:
    """Which markers rise with the latent process, and which fall."""
    falling = mixture.model.falling or ()
    rising = [name for name in mixture.model.links if name not in falling]
    line = f"Rising with the latent process: {', '.join(rising)}"
    return f"{line}; falling: {', '.join(falling)}" if falling else line


def risks(mixture: Mixture) -> list[str]:
    """What it risks to take as continuous the scores that are not."""
    each = mixture.constants.get("scores", {}).items()
    return [x for name, facts in each if (x := risk_of(name, facts, mixture.model.links[name]))]


def _as_typed(link: Link) -> str:
    if not isinstance(link, Censored):
        return type(link).__name__
    settings = {"low": link.low, "high": link.high, "step": link.step or None}
    given = [f"{key}={value:g}" for key, value in settings.items() if value is not None]
    return f"Censored({', '.join(given)})"
