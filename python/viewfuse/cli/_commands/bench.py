"""viewfuse bench"""

from argparse import Namespace

from ... import bench
from .._terminal import Report, shows_progress


def run(args: Namespace) -> Report:
    return bench.run(args.only, quick=args.quick, threads=args.threads, verbose=shows_progress())
