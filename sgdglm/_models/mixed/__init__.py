"""Random effects and smooths: quadratic penalties whose strengths are estimated."""
