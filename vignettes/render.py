"""Run the code blocks of the README and the vignettes, and rewrite their output and plots.

    python vignettes/render.py [page.md ...]

A page's blocks share one namespace and run in a temporary folder. What a block prints goes into a
`text` block right after it. In a `console` block, each line that starts with `$ sgdglm` is run, and
what it prints goes under it. A PNG file that the blocks save is copied beside the page.
"""

import io
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd

from sgdglm import _cli

HERE = Path(__file__).resolve().parent
PAGES = [HERE.parent / "README.md", *sorted(HERE.glob("*.md"))]

_BLOCK = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?:\n```text\n.*?^```\n)?|^```console\n(?P<shell>.*?)^```\n",
    re.M | re.S,
)
_COMMAND = re.compile(r"^\$ sgdglm ((?:.*\\\n)*.*)\n", re.M)
# Without these, pandas would fit its tables to whatever terminal runs this.
_DISPLAY = ("display.width", 100, "display.max_columns", 20)


def _trimmed(printed: io.StringIO) -> str:
    return "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())


def _run_command(command: re.Match[str]) -> str:
    """The command's own line, and then what a terminal would show."""
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        status = _cli.main(shlex.split(command[1].replace("\\\n", " ")))
    if status:
        raise RuntimeError(f"{command[0]}failed: {printed.getvalue()}")
    return command[0] + _trimmed(printed)


def render(page: Path, folder: Path) -> str:
    """The page with fresh output. The files that its blocks write are left in `folder`."""
    text = page.read_text(encoding="utf-8")
    names = {"__name__": "__main__"}

    def run(block: re.Match[str]) -> str:
        if block["shell"]:
            session = "".join(map(_run_command, _COMMAND.finditer(block["shell"])))
            return f"```console\n{session}```\n"
        lines_above = "\n" * text.count("\n", 0, block.start("code"))  # for true tracebacks
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(lines_above + block["code"], page, "exec"), names)
        output = _trimmed(printed)
        return f"```python\n{block['code']}```\n" + (f"\n```text\n{output}```\n" if output else "")

    matplotlib.use("agg")
    with chdir(folder), pd.option_context(*_DISPLAY):
        try:
            return _BLOCK.sub(run, text)
        finally:
            plt.close("all")


def main() -> None:
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with tempfile.TemporaryDirectory() as folder:
            page.write_text(render(page, Path(folder)), encoding="utf-8")
            for picture in Path(folder).glob("*.png"):
                shutil.copy(picture, page.parent)
        print(page.name)


if __name__ == "__main__":
    main()
