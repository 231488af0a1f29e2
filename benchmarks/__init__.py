"""Ratios to peers, measured in one run. See docs/performance.md."""
