"""Training objects to the end. It knows no config."""
