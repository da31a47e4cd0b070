import inspect
import runpy
from pathlib import Path

import sgdglm
from sgdglm._results.fit import Fit

TOOL = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "api_page.py"))


def test_the_page_is_current():
    is_current = TOOL["PAGE"].read_text(encoding="utf-8") == TOOL["page"]()
    assert is_current, "Run: python tools/api_page.py"


def test_a_list_of_arguments_is_complete():
    members = [*vars(Fit).values(), *(getattr(sgdglm, name) for name in sgdglm.__all__)]
    for function in filter(inspect.isfunction, members):
        if "Args:" in (function.__doc__ or ""):
            for name in inspect.signature(function).parameters.keys() - {"self"}:
                assert f"{name}: " in function.__doc__, (function.__name__, name)
