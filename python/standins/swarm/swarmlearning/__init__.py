"""Covey's stand-in for Swarm Learning's client. It is not that product: docs/swarm.md says what it covers."""

from swarmlearning import _uncovered

__getattr__ = _uncovered.guard_package()
