"""Summaries and tables, typeset as text, HTML, LaTeX and Markdown."""
