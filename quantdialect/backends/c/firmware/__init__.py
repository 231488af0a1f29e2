"""What fits a model's C into a project: names, sections, hooks, conversions and a self-test."""
