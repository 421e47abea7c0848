"""``python -m jmjax``."""

import sys

from jmjax.cli import main

sys.exit(main())
