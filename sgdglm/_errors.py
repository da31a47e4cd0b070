"""The errors and warnings that the package raises."""

import difflib
import importlib
import os
import sys
import warnings
from collections.abc import Iterable
from types import FrameType, ModuleType

_PACKAGE = os.path.dirname(__file__) + os.sep


class SgdglmError(ValueError):
    """The base of every error that sgdglm raises."""


class SgdglmWarning(UserWarning):
    """The base of every warning that sgdglm gives."""


def caller() -> tuple[FrameType, int]:
    """The nearest frame outside this package, and how far above our caller it is."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str) -> None:
    """Warn, pointing at the user's own line."""
    warnings.warn(message, SgdglmWarning, stacklevel=caller()[1])


def listed(items: Iterable[object], most: int | None = 8) -> str:
    """Quoted items for a message, with a count of those past `most`."""
    names = [repr(item) for item in items]
    if most is None or len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    """'1 row', '2 rows', '3 passes'."""
    plural = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{plural}"


def unknown(what: str, name: object, known: Iterable[object]) -> SgdglmError:
    """The error for a name that isn't among `known`, with the nearest one."""
    choices = {str(choice).casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).casefold(), choices, n=1)
    if nearest:
        return SgdglmError(f"Unknown {what} {name!r}. Did you mean {choices[nearest[0]]!r}?")
    return SgdglmError(f"Unknown {what} {name!r}. The choices are {listed(choices.values(), 12)}.")


def choose(what: str, name: object, known: Iterable[str]) -> str:
    """The member of `known` that `name` spells, in any letter case."""
    choices = {choice.casefold(): choice for choice in known}
    if isinstance(name, str) and name.casefold() in choices:
        return choices[name.casefold()]
    raise unknown(what, name, choices.values())


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SgdglmError(
            f'This needs {module.split(".")[0]}. Install it with: pip install "sgdglm[{extra}]"'
        ) from error
