"""A cell's `step` and its VJP, as a graph of operations on one batch row.

`trace` makes the graph, through the `layout`, `arithmetic` and `products` rules. What does not
depend on the row is `deferred`, and stays in JAX. Nothing here knows a device.
"""
