"""`python -m vpr_complement` is `vpr`."""

import sys

from vpr_complement.cli.main import main

sys.exit(main())
