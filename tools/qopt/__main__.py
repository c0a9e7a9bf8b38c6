"""`python -m qdialect.tools.qopt`."""

import sys

from qdialect.tools.qopt import main

sys.exit(main())
