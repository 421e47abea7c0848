"""What a printed result says of its markers' links and directions."""

from jmjax.links import Censored, Identity, Link, Ordinal
from jmjax.links.choice import reason_for, risk_of
from jmjax.models.mixture import Mixture


def choices(mixture: Mixture) -> list[str]:
    """A line for each link that was chosen from the scores, and one for the directions."""
    model = mixture.model
    lines = []
    for name, facts in mixture.constants.get("scores", {}).items():
        if facts["was_chosen"]:
            link = model.links[name]
            line = f"Link of {name}: {_as_typed(link)}, since {reason_for(facts, link)}"
            if isinstance(link, Ordinal):  # listed, so that a code among them shows
                seen = mixture.constants["links"][name]["levels"]
                named = link.named_levels
                line += f" ({', '.join(str(named[int(x)]) if named else f'{x:g}' for x in seen)})"
            lines.append(line)
    if len(model.links) > 1:
        lines.append(directions(mixture))
    return lines


def directions(mixture: Mixture) -> str:
    """Which markers rise with the latent process, and which fall."""
    falling = mixture.model.falling or ()
    rising = [name for name in mixture.model.links if name not in falling]
    line = f"Rising with the latent process: {', '.join(rising)}"
    return f"{line}; falling: {', '.join(falling)}" if falling else line


def risks_of_links(mixture: Mixture) -> list[str]:
    """What it risks to take as continuous the scores that are not."""
    model, each = mixture.model, mixture.constants.get("scores", {}).items()
    found = (risk_of(name, facts, model.links[name], bool(model.serial)) for name, facts in each)
    return [risk for risk in found if risk]


def risks(mixture: Mixture) -> list[str]:
    """Those of the links, and any doubt of the directions."""
    facts = mixture.constants
    contrary = [
        f"{name} falls as the latent process rises, which the identity link cannot follow. Put "
        "jm.links.Linear() in its place."
        for name in facts.get("contrary", ())
    ]
    undecided = [
        f"The data hardly tell whether {name} rises or falls with the latent process."
        for name in facts.get("undecided", ())
    ]
    return [*risks_of_links(mixture), *contrary, *undecided]


def _as_typed(link: Link) -> str:
    if not isinstance(link, Censored):
        return type(link).__name__
    settings = {"low": link.low, "high": link.high, "step": link.step or None}
    given = [f"{key}={value:.12g}" for key, value in settings.items() if value is not None]
    if link.link != Identity():
        given.append(f"link={link.link}")
    return f"Censored({', '.join(given)})"
