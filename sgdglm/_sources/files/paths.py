"""Which files a path, a folder or a glob stands for."""

import glob
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from sgdglm._errors import SgdglmError, listed

_PARQUET = (".parquet", ".parq", ".pq")
_TEXT = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
_HIVE_MISSING = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Part:
    """One file, with the columns that its `key=value` folders give it."""

    path: Path
    keys: dict[str, str]
    parquet: bool


def find_parts(source: str | os.PathLike[str]) -> list[Part]:
    """The files of one table, in sorted order and all of one format."""
    name = os.path.expanduser(source)
    if "://" in name:
        raise SgdglmError(f"Only local files can be read. Download {name!r} first.")
    root = Path(name)
    if root.is_file():
        return [Part(root, {}, _is_parquet(root))]
    if root.is_dir():
        matches = [root]
    else:
        matches = [Path(match) for match in glob.glob(name, recursive=True)]
        root = Path(*takewhile(lambda piece: not glob.has_magic(piece), root.parts))
    paths = sorted({path for match in matches for path in _files(match)})
    paths = [path for path in paths if not any(map(_hidden, path.relative_to(root).parts))]
    if not paths:
        raise SgdglmError(f"There is no CSV or Parquet file at {name!r}.")
    parts = [Part(path, _keys(path.relative_to(root)), _is_parquet(path)) for path in paths]
    for part in parts:
        if part.parquet != parts[0].parquet:
            raise SgdglmError(
                f"{parts[0].path} and {part.path} are of different formats. "
                "Choose one with a glob, such as '*.parquet'."
            )
    return parts


def check_columns(first: Part, expected: Collection[str], part: Part, had: Collection[str]) -> None:
    """Every file must have the first one's columns, in any order."""
    if differing := sorted(set(expected) ^ set(had)):
        raise SgdglmError(
            f"{first.path} and {part.path} have different columns: "
            f"only one of them has {listed(differing)}."
        )


def _files(match: Path) -> Iterator[Path]:
    if not match.is_dir():
        yield match
        return
    for folder, _, names in os.walk(match, followlinks=True):
        # Hive writes its data files with no extension.
        yield from (Path(folder, n) for n in names if "." not in n or _known(n))


def _known(name: str) -> bool:
    return name.lower().endswith(_PARQUET + _TEXT)


def _hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def _keys(relative: Path) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in relative.parent.parts if "=" in folder)
    return {unquote(key): "" if value == _HIVE_MISSING else unquote(value) for key, value in pairs}


def _is_parquet(path: Path) -> bool:
    if _known(path.name):
        return path.name.lower().endswith(_PARQUET)
    if os.access(path, os.R_OK):
        with path.open("rb") as file:
            if file.read(4) == b"PAR1":
                return True
    raise SgdglmError(f"Can't read {path}. The known file types are {listed(_PARQUET + _TEXT, 9)}.")
