"""The command line."""

import argparse
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="constrained-xai", description="Explain tree models with proofs.")
    parser.add_subparsers(required=True).add_parser("demo", help="explain one synthetic loan application")
    parser.parse_args(arguments)
    from constrained_xai import demo

    demo.run()
    return 0
