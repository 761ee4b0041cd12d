"""Choosing what to try next, and what to give up."""
