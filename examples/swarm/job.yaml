# The same at every peer. demo.sh runs it on this machine.
name: swarm
rounds: 30
clients: [north, east, south]
model: mlp
data:
  synthetic: {shape: [16], classes: 4}
local: {steps: 10, batch: 16, lr: 0.1}  # the peers merge every 10 steps
