# In place of OpenFL's plan.yaml and cols.yaml. docs/moving.md has the commands.
name: openfl
rounds: 6
clients: [board-1, board-2]
round: {quorum: all, deadline: 2h}
trainer:
  config: {epochs: 1, batch: 32}    # sent to the sites
evaluate: {every: 3}
