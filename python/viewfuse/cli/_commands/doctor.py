"""viewfuse doctor"""

from argparse import Namespace

from ...doctor import examine
from .._terminal import Report, say


def run(args: Namespace) -> Report:
    say("checking and timing, which can take a minute")
    return examine()
