"""Stands in for hardware: a private broker, worker processes and injected faults.

The command's own process is the basestation and the root. It starts these children, which end with
it even after `kill -9`:

- The broker listens on loopback with a random password. `watch` reads the password from an
  owner-only temporary file that `run.json` names.
- Workers each hold many agents, with one MQTT connection per agent. Slow reduces run in a worker's
  child, to keep the event loop free.
- The planner exits before the agents start, which frees the compiler's memory. Replanning starts
  another, which stays until the run ends.
- With shaped links, the keeper holds the namespaces and hands out sockets in them, so other
  processes need no privileges. The hub carries the frames.

Planning and sweeps call their children through `basestation/common/child.py`. Workers and reducer
processes read a msgpack stream instead, since an agent has only msgpack. Children start with
`python -P`, so that a user's `deploy.py` cannot shadow Rootward's package.
"""
