"""Text, tables and figures as HTML. All text passes through `escape`."""

import base64
import io
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path

import pandas as pd

from jmjax.errors import InputError
from jmjax.report.figures import Figure
from jmjax.results.base import formatted

FIGURE_INCHES = (5.4, 3.6)
FIGURE_DPI = 150


def page(
    *, title: str, headline: list[str], problems: list[str], sections: Mapping[str, str]
) -> str:
    """A whole page.

    Parameters
    ----------
    title, headline, problems
        Plain text for the top of the page.
    sections
        HTML by heading. Empty ones are left out.

    Returns
    -------
    str
        HTML that needs no other file.
    """
    style = Path(__file__).with_name("style.css").read_text()
    warnings = "".join(f'<p class="problem">{escape(problem)}</p>' for problem in problems)
    body = "".join(f"<h2>{escape(name)}</h2>{html}" for name, html in sections.items() if html)
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{style}</style></head>"
        f"<body><h1>{escape(title)}</h1>{paragraphs(headline)}{warnings}{body}</body></html>"
    )


def paragraph(text: str) -> str:
    """Plain text as a paragraph.

    Parameters
    ----------
    text
        It may hold any characters.

    Returns
    -------
    str
        HTML.
    """
    return f"<p>{escape(text)}</p>"


def paragraphs(texts: Iterable[str]) -> str:
    """A paragraph for each text.

    Parameters
    ----------
    texts
        They may hold any characters.

    Returns
    -------
    str
        HTML.
    """
    return "".join(map(paragraph, texts))


def table(numbers: pd.DataFrame) -> str:
    """A table, rounded for reading.

    Parameters
    ----------
    numbers
        Its index labels the rows. Missing values are left blank.

    Returns
    -------
    str
        HTML.
    """
    html = formatted(numbers).to_html(index_names=False, border=0)
    return f'<div class="table">{html}</div>'


def gallery(figures: Iterable[Figure]) -> str:
    """Figures side by side.

    Parameters
    ----------
    figures
        One that cannot be drawn gives its reason instead, and ends the gallery.

    Returns
    -------
    str
        HTML, or nothing if there are no figures.
    """
    parts = []
    try:
        for figure in figures:
            parts.append(_figure(figure))
    except InputError as error:
        parts.append(paragraph(f"A figure could not be drawn: {error}"))
    return f'<div class="figures">{"".join(parts)}</div>' if parts else ""


def _figure(figure: Figure) -> str:
    import matplotlib.figure

    caption, draw = figure
    canvas = matplotlib.figure.Figure(figsize=FIGURE_INCHES, dpi=FIGURE_DPI, layout="constrained")
    draw(ax=canvas.subplots())
    image = io.BytesIO()
    canvas.savefig(image, format="png", metadata={"Software": None})

    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    text = escape(caption)
    return f'<figure><figcaption>{text}</figcaption><img alt="{text}" src="{source}"></figure>'
