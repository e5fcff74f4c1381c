"""Covey from Python. It needs only the standard library of Python 3.8.

In a training script that Covey starts:

    for task in covey.tasks(model.state_dict()):
        model.load_state_dict(task.weights)
        ...
        task.reply(model.state_dict(), examples=count, metrics={"loss": loss})

In a notebook:

    result = covey.run("job.yaml")
"""

from typing import TYPE_CHECKING

from covey.algorithm import Algorithm
from covey.client import Task, Tasks, tasks

if TYPE_CHECKING:
    from covey.results import Run, Sweep
    from covey.running import RunError, run
else:
    # Every worker imports this package, and `running` would double the time that that takes.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'covey' has no attribute {name!r}")
        from covey import running

        return getattr(running, name)


__all__ = ["Algorithm", "Run", "RunError", "Sweep", "Task", "Tasks", "run", "tasks"]
