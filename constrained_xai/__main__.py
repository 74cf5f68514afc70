"""``python -m constrained_xai`` is the command line."""

from constrained_xai.cli import main

raise SystemExit(main())
