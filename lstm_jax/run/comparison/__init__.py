"""Comparing finished runs: choosing on validation, intervals, tables and figures."""
