rounds: 3
clients: [north, south, west]
cohort: 2
trainer:
  command: [python3, -B, ../../python/bare_worker.py]
  env: {EVENTS: /dev/null}
server: {optimizer: adam, lr: 0.1}
