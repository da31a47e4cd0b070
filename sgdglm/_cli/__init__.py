"""The `sgdglm` command."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from sgdglm._cli import arguments, fitting, predicting
from sgdglm._errors import SgdglmError, SgdglmWarning

# What a shell reports for a command that SIGINT or SIGPIPE ended.
_INTERRUPTED, _BROKEN_PIPE = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack the letters of a label
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", SgdglmWarning)
            warnings.showwarning = _show_warning
            if words[:1] == ["predict"]:
                predicting.run(arguments.for_predicting().parse_args(words[1:]))
            elif words[:1] == ["add"]:
                fitting.add(arguments.for_adding().parse_args(words[1:]))
            else:
                fitting.run(arguments.parse_fitting(words))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (SgdglmError, OSError, MemoryError) as error:
        _say("error", str(error) or "There is not enough memory.")
        return 1
    return 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("warning", str(message))


def _say(kind: str, message: str) -> None:
    message = message.replace('unseen="nan"', "--unseen nan")
    print(f"sgdglm: {kind}:", *map(str.strip, message.splitlines()), file=sys.stderr)
