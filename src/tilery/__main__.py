"""`python -m tilery`."""

import sys

from tilery.cli.main import main

sys.exit(main())
