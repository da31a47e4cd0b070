"""The object that `summary()` and `table()` return."""

from sgdglm._reports.documents import Report, SideBySide
from sgdglm._reports.formats import html, latex, markdown, text


class Summary:
    """Prints as text, and shows as a table in a notebook."""

    def __init__(self, document: Report | SideBySide) -> None:
        self._document = document

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()

    def as_text(self) -> str:
        """As plain text, which is what `print` shows."""
        if isinstance(self._document, SideBySide):
            return text.table_as_text(self._document)
        return text.report_as_text(self._document)

    def as_html(self) -> str:
        """As an HTML fragment."""
        if isinstance(self._document, SideBySide):
            return html.table_as_html(self._document)
        return html.report_as_html(self._document)

    def as_markdown(self) -> str:
        """As Markdown, with a pipe table."""
        if isinstance(self._document, SideBySide):
            return markdown.table_as_markdown(self._document)
        return markdown.report_as_markdown(self._document)

    def as_latex(self) -> str:
        """As LaTeX. It needs the booktabs package, and a table of models past a page longtable."""
        if isinstance(self._document, SideBySide):
            return latex.table_as_latex(self._document)
        return latex.report_as_latex(self._document)
