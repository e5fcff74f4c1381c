"""The client for a training script that Covey starts. It needs only the standard library of Python 3.8.

for task in covey.tasks(model.state_dict()):
    model.load_state_dict(task.weights)
    ...
    task.reply(model.state_dict(), examples=count, metrics={"loss": loss})
"""

from covey.client import Task, Tasks, tasks

__all__ = ["Task", "Tasks", "tasks"]
