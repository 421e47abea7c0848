"""R's saved objects. rdata parses them; only the parts that are asked for are converted."""

import bz2
import codecs
import gzip
import lzma
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from jmjax.errors import FileError

if TYPE_CHECKING:
    from rdata.parser import RObject as Node
    from rdata.parser import RObjectInfo

_DECOMPRESSORS: dict[bytes, ModuleType] = {b"\x1f\x8b": gzip, b"BZ": bz2, b"\xfd7": lzma}
# The flags by which a string gives its own encoding. R reads Latin-1 as Windows does.
_LATIN_1 = 1 << 2
_UTF_8 = 1 << 3


@dataclass(frozen=True)
class RObject:
    """One node of rdata's parsed tree, with the encoding of the text that declares none."""

    node: "Node"
    encoding: str

    @property
    def kind(self) -> str:
        """How it is stored: "REAL", "INT", "LGL", "STR", "VEC" for a list, and so on."""
        return self.node.info.type.name

    @cached_property
    def attributes(self) -> dict[str, "RObject"]:
        """Its attributes, by name."""
        return {} if self.node.attributes is None else self._child(self.node.attributes).members()

    @property
    def classes(self) -> list[str]:
        """Its class attribute."""
        return self.text_attribute("class")

    def text_attribute(self, name: str) -> list[str]:
        """The strings of an attribute, none if it is absent, with NA as empty text."""
        attribute = self.attributes.get(name)
        if attribute is None or attribute.kind != "STR":
            return []
        return [text or "" for text in attribute.array()]

    def items(self) -> list["RObject"]:
        """The elements of a list."""
        return [self._child(node) for node in self.node.value]

    def members(self) -> dict[str, "RObject"]:
        """The named elements of a list or of a workspace."""
        if self.kind == "VEC":
            return dict(zip(self.text_attribute("names"), self.items(), strict=False))
        members = {}
        pair = self
        while pair.kind == "LIST":
            first, rest = pair.node.value
            if pair.node.tag is not None:
                symbol = self._child(pair.node.tag)
                members[self._decode(symbol.node.value) or ""] = self._child(first)
            pair = self._child(rest)
        return members

    def array(self) -> np.ndarray:
        """The values of a vector: text with NA as None, and the rest with NA as NaN."""
        values = self.node.value
        if self.kind == "STR":
            return np.array([self._decode(string) for string in values], dtype=object)
        if self.kind in ("INT", "LGL"):
            return np.ma.filled(values.astype(float), np.nan)
        # R's NA is a signalling NaN, which makes NumPy warn wherever it goes.
        return np.where(np.isnan(values), np.nan, values)

    def _child(self, node: "Node") -> "RObject":
        return RObject(node.referenced_object or node, self.encoding)

    def _decode(self, string: "Node") -> str | None:
        if string.value is None:
            return None
        if string.info.gp & _UTF_8:
            return string.value.decode("utf-8")
        return string.value.decode("cp1252" if string.info.gp & _LATIN_1 else self.encoding)


def load(path: Path, encoding: str | None) -> RObject:
    """The object that saveRDS() wrote, or the workspace that save() did."""
    from rdata import parser

    content = path.read_bytes()
    if decompressor := _DECOMPRESSORS.get(content[:2]):
        content = decompressor.decompress(content)
    compact_forms = dict(parser.DEFAULT_ALTREP_MAP)
    compact_forms[b"wrap_list"] = compact_forms[b"wrap_real"]
    compact_forms[b"deferred_string"] = _numbers_as_strings
    try:
        # rdata warns unless the extension is the one that goes with the content.
        extension = ".rda" if content.startswith(b"RD") else ".rds"
        parsed = parser.parse_data(
            content, altrep_constructor_dict=compact_forms, extension=extension
        )
    except Exception as error:
        is_unknown_type = re.search("not implemented|RObjectType", str(error))
        if not is_unknown_type and not isinstance(error, KeyError | RecursionError):
            raise
        raise FileError(
            f"it holds R objects that cannot be read ({error}). "
            "Save the data frame alone and plain, as with saveRDS(data.frame(as.list(x)))."
        ) from None
    return RObject(parsed.object, encoding or _native(parsed.extra.encoding))


def _native(recorded: str | None) -> str:
    """The encoding of the session that saved the file; UTF-8 if it had none to speak of."""
    try:
        name = codecs.lookup(recorded or "ascii").name
    except LookupError:
        return "utf-8"
    return "utf-8" if name == "ascii" else name


def _numbers_as_strings(state: "Node") -> tuple["RObjectInfo", list["Node"]]:
    """R saves as.character(x) as the numbers x, and rdata would spell their NA out."""
    from rdata import parser

    source, scientific_penalty = state.value
    numbers = RObject(source, "ascii").array()
    shown = np.array([float(f"{number:.15g}") for number in numbers])
    filled = replace(state, value=(replace(source, value=shown), scientific_penalty))
    info, strings = parser.DEFAULT_ALTREP_MAP[b"deferred_string"](filled)
    for position in np.flatnonzero(np.isnan(numbers)):
        strings[position].value = None
    return info, strings
