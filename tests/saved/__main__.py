"""Add the cases named, or else all, to a folder. A file that is there already is left alone."""

import json
import sys

from tests.saved import KEPT, estimated, risks, scores
from tests.saved.cases import CASES

folder = KEPT / sys.argv[1]
folder.mkdir(exist_ok=True)
for case in CASES:
    path = folder / f"{case.__name__}.jmjax"
    if path.exists() or case.__name__ not in (sys.argv[2:] or [case.__name__]):
        continue
    result = case()
    expected = estimated(result)
    expected["risks"] = risks(result).tolist() if result.mixture.exits else None
    expected["scores"] = scores(result).tolist() if result.model.links else None
    expected["notes"] = result.notes
    result.save(path)
    path.with_suffix(".json").write_text(json.dumps(expected))
    print(result, end="\n\n", flush=True)
