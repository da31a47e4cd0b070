"""docs/limits.md shows the table that the errors come from. Run this file to rewrite it there."""

import re
from pathlib import Path

from sgdglm._models.limits import LIMITS

PAGE = Path(__file__).parents[1] / "docs" / "limits.md"
HEADER = "| With | You can't use | Because |\n|---|---|---|\n"


def with_todays_table(page):
    rows = [
        "| " + " | ".join(cell.replace("|", r"\|") for cell in (name * (k == 0), *limit)) + " |\n"
        for name, limits in LIMITS.items()
        for k, limit in enumerate(limits.items())
    ]
    before, after = re.split(re.escape(HEADER) + r"(?:\|.*\n)*", page)
    return before + HEADER + "".join(rows) + after


def test_the_page_has_every_limit():
    page = PAGE.read_text(encoding="utf-8")
    assert page == with_todays_table(page), f"Run python tests/{Path(__file__).name}"


if __name__ == "__main__":
    PAGE.write_text(with_todays_table(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
