# mypy: disable-error-code="import-not-found"

from light_step import EXAMPLES, step

import covey

for task in covey.tasks():
    task.reply(step(task.weights, task.index), examples=EXAMPLES)
