import sys

from neuronet.cli.main import main

sys.exit(main())
