"""The ``viewfuse`` command. A subcommand loads once it is chosen, so that --help is quick."""

import gc
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from ._arguments import parse_arguments
from ._terminal import describe_error, print_report, say, show_warnings_plainly

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run on `argv`, by default the process's arguments, and return the exit status."""
    args = parse_arguments(sys.argv[1:] if argv is None else argv)
    try:
        _replace_closed_streams(args)
        with warnings.catch_warnings():
            show_warnings_plainly()
            report = _load_command(args.command, owns_process=argv is None).run(args)
        print_report(report, as_json=args.json)
    except BrokenPipeError:  # as from `| head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ModuleNotFoundError, MemoryError) as error:
        say(f"error: {describe_error(error)}")
        return 1
    except (TypeError, IndexError) as error:  # from scikit-learn, for a cv or a grid gone wrong
        if not getattr(args, "settings", None):
            raise
        say(f"error: {describe_error(error)} (Check the values of --set.)")
        return 1
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    return int(not report.get("passed", True))


def _load_command(name: str, *, owns_process: bool) -> ModuleType:
    """The libraries' objects last as long as the process, so collecting among them is wasted."""
    if owns_process:
        gc.disable()
    command = import_module(f"._commands.{name}", __name__)
    if owns_process:
        gc.freeze()
        gc.enable()
    return command


def _replace_closed_streams(args: Namespace) -> None:
    """A report may go unread, but answers must not be lost."""
    is_closed = sys.stdout is None
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if is_closed and not getattr(args, "output", None):
        raise ValueError("Standard output is closed, so there is nowhere to write the result.")
