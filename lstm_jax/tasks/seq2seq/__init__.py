"""Tasks whose target is a sequence of another length than the input."""
