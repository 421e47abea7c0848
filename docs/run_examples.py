"""Run the Python blocks of Markdown pages, each page in a namespace and folder of its own."""

import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path

import matplotlib

matplotlib.use("Agg")
for page in [Path(name).resolve() for name in sys.argv[1:]]:
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        exec(compile("\n".join(blocks), page.name, "exec"), {"__name__": "__main__"})
    print(f"{page.name}: {len(blocks)} examples ran")
