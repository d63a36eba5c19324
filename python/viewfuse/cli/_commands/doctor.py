"""viewfuse doctor"""

from argparse import Namespace

from ...doctor import examine
from .._terminal import Report


def run(args: Namespace) -> Report:
    return examine()
