"""The README and the vignettes run, and show what they print. vignettes/render.py renews them."""

import re
import runpy
from decimal import Decimal
from pathlib import Path

import pytest

RENDER = runpy.run_path(str(Path(__file__).parents[1] / "vignettes" / "render.py"))

NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?"
# What the optimizer did on the way, and how far inside its tolerance it stopped.
INCIDENTAL = re.compile(
    rf"\d+ pass(es)?( and a last step on all the rows)?( \(plus [^)]*\))?|from step {NUMBER}"
    r"|(?<=each on all the rows: )[^.]*"
    rf"|(under )?{NUMBER} standard errors from|at most {NUMBER} SE"
)
# A fit may stop 0.01 standard errors from the MLE, which moves a small estimate's last digits.
RELATIVE, LAST_PLACES, NOISE = Decimal("0.01"), 3, Decimal("1e-4")


def tokens(text):
    text = INCIDENTAL.sub("…", " ".join(text.split()))
    return re.findall(rf"{NUMBER}|[^\W\d]+|-+|\S", re.sub(r"-{3,}", "---", text))


def agree(stored, fresh):
    if not (re.fullmatch(NUMBER, stored) and re.fullmatch(NUMBER, fresh)):
        return stored == fresh
    old, new = (Decimal(token.replace(",", "")) for token in (stored, fresh))
    place = min(old.as_tuple().exponent, new.as_tuple().exponent)
    if place == 0:  # a count
        return old == new
    return abs(old - new) <= max(RELATIVE * abs(old), LAST_PLACES * Decimal(10) ** place, NOISE)


def first_difference(stored, fresh):
    old, new = [*tokens(stored), "(end)"], [*tokens(fresh), "(end)"]
    for at, pair in enumerate(zip(old, new, strict=False)):
        if not agree(*pair):
            return f"after {' '.join(old[max(at - 12, 0) : at])!r}, {pair[0]} is now {pair[1]}"
    return None


@pytest.mark.parametrize("page", RENDER["PAGES"], ids=lambda page: page.name)
def test_page_is_current(page, tmp_path):
    stored = page.read_text(encoding="utf-8")
    difference = first_difference(stored, RENDER["render"](page, tmp_path))
    assert difference is None, f"{difference}; run python vignettes/render.py"
    shown = set(re.findall(r"\]\(([\w-]+\.png)\)", stored))
    assert shown == {picture.name for picture in tmp_path.glob("*.png")}


@pytest.mark.parametrize("page", RENDER["PAGES"], ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\(([\w./-]+)[#)]", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    ("stored", "fresh", "stale"),
    [
        ("hour 0.0985", "hour   0.0986", False),
        ("6e-06", "2.5e-05", False),
        ("2 passes (plus 3 sweeps), seed 0", "1 pass (plus 4 sweeps), seed 0", False),
        ("under 0.001 standard errors from", "0.004 standard errors from", False),
        ("hour 0.0985", "hour 0.1085", True),
        ("hour 0.0985", "hour -0.0985", True),
        ("48,570 used", "48,571 used", True),
        ("converged", "diverged", True),
        ("a row", "a row more", True),
    ],
)
def test_only_real_changes_are_stale(stored, fresh, stale):
    assert (first_difference(stored, fresh) is not None) == stale
