"""The CPU's target: `fuse` shortens a graph, and `encode` writes it for csrc/ to interpret."""
