"""Covey from Python. It needs only the standard library of Python 3.8.

In a training script that Covey starts:

    for task in covey.tasks(model.state_dict()):
        model.load_state_dict(task.weights)
        ...
        task.reply(model.state_dict(), examples=count, metrics={"loss": loss})

In a notebook:

    result = covey.run("job.yaml")
"""

from covey.client import Task, Tasks, tasks
from covey.running import Run, RunError, run

__all__ = ["Run", "RunError", "Task", "Tasks", "run", "tasks"]
