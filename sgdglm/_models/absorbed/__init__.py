"""GLMs with absorbed factors. docs/absorbed.md gives the model and the method.

- The model: `model`, with its `rounds`, `scores` and `findings`.
- Its rows: `preparation`, with `numbering`, `dropping`, `pieces`, `components` and `relations`.
- Its loss: `objective` and `problem`, with `point`, `first_pass`, `separation` and `drift`.
- Its algebra: `information`, with `curvature`, `preconditioner` and `projection`.
- Its result: `effects`, with `description`, `peer` and `saved`.
"""
