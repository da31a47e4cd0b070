site_name: sgdglm
site_description: R-style generalized linear models, fitted by stochastic gradient descent
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false

nav:
  - index.md
  - from-r.md
  - formulas.md
  - methods.md
  - one-pass.md
  - inference.md
  - answers.md
  - tables-and-plots.md
  - absorbed.md
  - mixed.md
  - study-designs.md
  - likelihoods.md
  - penalized.md
  - survival.md
  - new-rows.md
  - files.md
  - large-data.md
  - command-line.md
  - limits.md
  - saved-format.md
  - api.md
  - benchmarks.md
  - papers.md
  - architecture.md

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search

hooks:
  - tools/site_links.py
