"""The target for NVIDIA's GPUs: one generated, persistent kernel for each pass.

`recurrence` finds the part of a graph that must run step by step, and `all_steps` has XLA compute
the rest. `layout` and `generate` write that part as CUDA, which `compile` and `launch` run.
"""
