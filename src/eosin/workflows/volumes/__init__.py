"""`train`, `evaluate` and `predict` for CT and MRI volumes."""
