rounds: 2
clients: [north, east]
model: logistic
data: {shape: [2], classes: 2}
server: {momentum: 0.5}
