"""A formula's words and signs, and the name that a run of them gives a term."""

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple

_LETTER = r"(?:[\w.]|[^\x00-\x7f\s])"  # accents typed apart from their letter are not in \w
_DIGITS = r"[0-9](?:_?[0-9])*"
_TOKEN = re.compile(
    rf"""
    (?P<number>(?>(?:{_DIGITS}\.?(?:{_DIGITS})?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?L?)(?!{_LETTER}))
    |(?P<name>{_LETTER}+)
    |(?P<backticked>`[^`]*`)
    |(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")
    |(?P<sign>%in%|%/%|%\*%|%%|\*\*|//|::|&&|\|\||[<>=!]=|\S)
    """,
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|x[0-9a-fA-F]{2}|[\\'\"nrt])")
_STAND_IN = "_jmjax_column_{}_"


class Token(NamedTuple):
    """A number, name, backticked name, text or sign, and where it starts in the formula."""

    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        """Where it ends."""
        return self.start + len(self.text)

    @property
    def content(self) -> str:
        """The token without its quotes. A backslash between backticks is a plain character."""
        if self.kind == "text":
            return _ESCAPE.sub(lambda x: x[0].encode().decode("unicode_escape"), self.text[1:-1])
        return self.text[1:-1] if self.kind == "backticked" else self.text


def tokens_of(formula: str) -> list[Token]:
    """Cut a formula into tokens."""
    return [Token(str(x.lastgroup), x[0], x.start()) for x in _TOKEN.finditer(formula)]


def label_of(formula: str, tokens: Sequence[Token]) -> str:
    """A factor's name: spaced as Python prints it, or as typed where it is not Python."""
    if len(tokens) == 1:
        return tokens[0].content
    typed = formula[tokens[0].start : tokens[-1].end]
    if any(token.text == "^" for token in tokens):
        return typed

    # Python would change the letters of some names, and cannot read others.
    names: list[str] = []
    code: list[str] = []
    following = [*(token.text for token in tokens[1:]), ""]
    for token, after in zip(tokens, following, strict=True):
        is_column = after not in ("(", "[", "=") and not token.text.startswith(("np.", "contr."))
        if token.kind == "backticked" or (token.kind == "name" and is_column):
            code.append(_STAND_IN.format(len(names)))
            names.append(token.text if token.text.isidentifier() else f"`{token.content}`")
        else:
            code.append(repr(token.content) if token.kind == "text" else token.text)
    try:
        printed = ast.unparse(ast.parse(" ".join(code), mode="eval"))
    except (SyntaxError, ValueError, MemoryError):  # the last is the parser's word for too deep
        return typed
    stand_ins = {_STAND_IN.format(place): name for place, name in enumerate(names)}
    return re.sub(_STAND_IN.format(r"\d+"), lambda x: stand_ins.get(x[0], x[0]), printed)
