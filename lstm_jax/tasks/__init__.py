"""What a model is trained to do. A task knows no cell or model, and lives in one file."""

from lstm_jax.tasks.application import Answer, Report, Request
from lstm_jax.tasks.task import TASKS, Batch, Goal, HeldOut, Task, batchwise

__all__ = ["TASKS", "Answer", "Batch", "Goal", "HeldOut", "Report", "Request", "Task", "batchwise"]
