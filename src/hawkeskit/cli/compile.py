"""Compile the main loops now, so that their first use does not wait."""

import argparse

lazy from hawkeskit.rehearsal import rehearse

EXAMPLES = """examples:
  pip install . && hawkeskit compile
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    rehearse(backwards=True)
    return 0
