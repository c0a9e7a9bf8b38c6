"""`python -m qdialect.tools.qrun`."""

import sys

from qdialect.tools.qrun import main

sys.exit(main())
