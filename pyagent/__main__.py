"""`python -m pyagent` is `msxrl`."""

import sys

from pyagent.cli.main import main

sys.exit(main())
