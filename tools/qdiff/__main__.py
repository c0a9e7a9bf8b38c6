"""`python -m qdialect.tools.qdiff`."""

import sys

from qdialect.tools.qdiff import main

sys.exit(main())
