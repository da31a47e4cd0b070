"""An mkdocs hook. The vignettes are not part of the site, so a link to one becomes its path."""

import re

_VIGNETTE = re.compile(r"\[([^\]]+)\]\(\.\./(vignettes/[\w-]+\.md)\)")


def on_page_markdown(markdown: str, **_: object) -> str:
    return _VIGNETTE.sub(r"\1 (`\2` in the repository)", markdown)
