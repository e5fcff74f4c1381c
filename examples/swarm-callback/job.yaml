# Scripts written for Swarm Learning. They own their loop, so the job needs no `rounds`.
name: swarm-callback
clients: [north, east, south]
