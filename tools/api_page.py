"""Write docs/api.md from the docstrings. A test checks that the page is current."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sgdglm
from sgdglm._inference.testing.wald import Region, WaldTest
from sgdglm._reports.summary import Summary
from sgdglm._results.fit import Fit

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
_OPENING = """\
# API

The names here are the whole public interface. `python tools/api_page.py` writes this page from the
docstrings, so `help(sgdglm)` and `help(fit)` show the same text. `Fit`, `Summary`, `WaldTest` and
`Region` are returned by calls, and are never imported or constructed."""
_WIDTH = 100


def _table(heading: str, rows: list[tuple[str, str]]) -> str:
    cells = [(name, " ".join(text.split()).replace("|", r"\|")) for name, text in rows]
    lines = [f"| `{name}` | {text} |" for name, text in cells]
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *lines])


def _described(member: Any) -> Iterator[str]:
    """The paragraphs of a docstring, whose sections are in Google's style."""
    text, *sections = re.split(
        r"^(Args|Returns|Raises):\n", inspect.getdoc(member) or "", flags=re.M
    )
    yield text.strip()
    for title, body in zip(sections[::2], map(textwrap.dedent, sections[1::2]), strict=True):
        if title == "Args":
            yield _table("Argument", re.findall(r"^(\S+): (.*(?:\n +.*)*)", body, flags=re.M))
        else:
            body = re.sub(r"^(\w+Error):", r"`\1`.", body)
            yield textwrap.fill(f"**{title}:** {' '.join(body.split())}", _WIDTH)


def _function(name: str, function: Any) -> Iterator[str]:
    signature = inspect.signature(function)
    shown = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    call = name + str(inspect.Signature(shown)).replace("'", '"')
    yield f"### `{name}`"
    yield f"```python\n{textwrap.fill(call, _WIDTH, subsequent_indent='    ')}\n```"
    yield from _described(function)


def _class(kind: type, instance: str) -> Iterator[str]:
    members = {name: member for name, member in vars(kind).items() if not name.startswith("_")}
    yield f"## {kind.__name__}"
    yield from _described(kind)
    if fields := [f"`{name}`" for name in inspect.get_annotations(kind) if name[0] != "_"]:
        yield f"Its attributes are {', '.join(fields)}."
    if properties := [(n, m.__doc__ or "") for n, m in members.items() if isinstance(m, property)]:
        yield _table("Attribute", properties)
    for name, member in members.items():
        if inspect.isfunction(member):
            yield from _function(f"{instance}.{name}", member)


def _paragraphs() -> Iterator[str]:
    public = {name: getattr(sgdglm, name) for name in sgdglm.__all__}
    yield from (_OPENING, "## Functions")
    for name in sorted(public, key=lambda name: name != "sgdglm"):
        if inspect.isfunction(public[name]):
            yield from _function(name, public[name])
    for kind, instance in {
        Fit: "fit",
        Summary: "summary",
        WaldTest: "test",
        Region: "region",
    }.items():
        yield from _class(kind, instance)
    for name, module in public.items():
        if inspect.ismodule(module):
            yield f"## sgdglm.{name}"
            yield from _described(module)
            for function in module.__all__:
                yield from _function(f"{name}.{function}", getattr(module, function))
    yield "## Errors and warnings"
    yield _table("Class", [(n, c.__doc__ or "") for n, c in public.items() if inspect.isclass(c)])


def page() -> str:
    return "\n\n".join(filter(None, _paragraphs())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
