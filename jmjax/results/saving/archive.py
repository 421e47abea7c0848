"""Writing a result: a zip of one JSON document and plain arrays."""

import io
import json
import zipfile
from collections.abc import Mapping
from os import PathLike

import numpy as np

from jmjax.files import write_atomically
from jmjax.models.mixture import Mixture
from jmjax.results.saving.encoding import Encoder

FORMAT = "jmjax"
VERSION = 2
DOCUMENT = "model.json"
MIXTURE_FIELDS = (
    "model",
    "columns",
    "designs",
    "constants",
    "time_varying",
    "refinement",
    "effect_level",
)


def write(
    path: str | PathLike[str],
    kind: str,
    mixture: Mixture,
    estimates: Mapping[str, float],
    content: Mapping[str, object],
) -> None:
    """Write the file, whole or not at all.

    Parameters
    ----------
    path
        Where.
    kind
        The name of the result's class.
    mixture
        The model, with what it has learnt.
    estimates
        By name, for other tools to read.
    content
        The rest of the result, with natural parameters in the order of the mixture's names.
    """
    encoder = Encoder()
    document = {
        "format": FORMAT,
        "version": VERSION,
        "kind": kind,
        "names": mixture.naming.names,
        "estimates": encoder.fields(estimates),
        "mixture": encoder.fields({name: getattr(mixture, name) for name in MIXTURE_FIELDS}),
        "result": encoder.fields(content),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(DOCUMENT, json.dumps(document, allow_nan=False))
        for name, array in encoder.arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    write_atomically(path, buffer.getvalue())
