"""The object that `summary()` returns."""

from sgdglm._reports.html import as_html
from sgdglm._reports.latex import as_latex
from sgdglm._reports.markdown import as_markdown
from sgdglm._reports.report import Report
from sgdglm._reports.text import as_text


class Summary:
    """Prints as text, and shows as a table in a notebook."""

    def __init__(self, report: Report) -> None:
        self._report = report

    def __repr__(self) -> str:
        return as_text(self._report)

    def _repr_html_(self) -> str:
        return as_html(self._report)

    def as_markdown(self) -> str:
        """The summary as Markdown, with a pipe table."""
        return as_markdown(self._report)

    def as_latex(self) -> str:
        """The summary as a LaTeX table, which needs the booktabs package."""
        return as_latex(self._report)
