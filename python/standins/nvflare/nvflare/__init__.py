"""Covey's stand-in for the client side of NVFlare. It is not NVFlare: docs/moving.md says what it covers."""

from nvflare import _uncovered

__getattr__ = _uncovered.guard_package()
