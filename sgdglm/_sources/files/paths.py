"""Which files a path, a folder, a glob or a list of them stands for."""

import glob
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from sgdglm._errors import SgdglmError, listed

_PARQUET = (".parquet", ".parq", ".pq")
_TEXT = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
_HIVE_MISSING = "__HIVE_DEFAULT_PARTITION__"
PARQUET_START = b"PAR1"


@dataclass(frozen=True)
class DataFile:
    """One file of a table."""

    path: Path
    name: str  # what messages call it: its path, or that of the file that it is a copy of
    keys: dict[str, str | None]  # the columns that its `key=value` folders give it
    parquet: bool
    stamp: tuple[int, ...] | None  # its size and times when it was found

    @classmethod
    def at(cls, path: Path, keys: dict[str, str | None]) -> "DataFile":
        return cls(path, str(path), keys, _is_parquet(path), _stamp(path))

    def __str__(self) -> str:
        return self.name

    def check_unchanged(self) -> None:
        if _stamp(self.path) != self.stamp:
            raise SgdglmError(
                f"{self} changed while it was being read. Try again once nothing is writing to it."
            )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Raise if the file changes. That also explains any other fault that reading it met."""
        self.check_unchanged()
        try:
            yield
        except SgdglmError:
            self.check_unchanged()
            raise
        self.check_unchanged()


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def find_parts(source: Any) -> list[DataFile]:
    """One table's files, all of one format. `source` is a path, or a list of paths or files."""
    if is_path(source):
        files = _files_at(source)
    else:
        found = ([each] if isinstance(each, DataFile) else _files_at(each) for each in source)
        files = _with_shared_keys([file for some in found for file in some])
    for file in files:
        if file.parquet != files[0].parquet:
            raise SgdglmError(
                f"{files[0]} and {file} are of different formats. "
                "Choose one with a glob, such as '*.parquet'."
            )
    return files


def _files_at(source: str | os.PathLike[str]) -> list[DataFile]:
    """The file, or those in the folder or matching the glob, in sorted order."""
    name = os.path.expanduser(os.fsdecode(source))
    if "://" in name:
        raise SgdglmError(f"Only local files can be read. Download {name!r} first.")
    root = Path(name)
    if os.path.isfile(name):
        return [DataFile.at(root, {})]
    if os.path.isdir(name):
        matches = [root]
    else:
        matches = [] if "\0" in name else [Path(m) for m in glob.glob(name, recursive=True)]
        root = Path(*takewhile(lambda piece: not glob.has_magic(piece), root.parts))
    paths = sorted({path for match in matches for path in _files(match)})
    paths = [path for path in paths if not any(map(_hidden, path.relative_to(root).parts))]
    if not paths:
        raise SgdglmError(f"There is no CSV or Parquet file at {name[:300]!r}.")
    return [DataFile.at(path, _keys(path.relative_to(root))) for path in paths]


def _with_shared_keys(files: list[DataFile]) -> list[DataFile]:
    """Listed files get the `key=value` folders below the one that they share, as a glob's do."""
    paths = [Path(file.name).absolute() for file in files]
    by_depth = zip(*(path.parent.parts for path in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, by_depth)))
    keys = [_keys(Path(*path.parts[shared:])) for path in paths]
    if any(own.keys() != keys[0].keys() for own in keys):
        return files
    return [replace(file, keys=own | file.keys) for file, own in zip(files, keys, strict=True)]


def check_columns(
    first: DataFile, expected: Collection[str], file: DataFile, had: Collection[str]
) -> None:
    """Every file must have the first one's columns, in any order."""
    if differing := sorted(set(expected) ^ set(had)):
        raise SgdglmError(
            f"{first} and {file} have different columns: only one of them has {listed(differing)}."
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


def _keys(relative: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in relative.parent.parts if "=" in folder)
    return {
        unquote(key): None if value == _HIVE_MISSING else unquote(value) for key, value in pairs
    }


def _is_parquet(path: Path) -> bool:
    if _known(path.name):
        return path.name.lower().endswith(_PARQUET)
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with path.open("rb") as file:
            if file.read(4) == PARQUET_START:
                return True
    raise SgdglmError(f"Can't read {path}. The known file types are {listed(_PARQUET + _TEXT, 9)}.")
