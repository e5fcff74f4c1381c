from federations import federation  # noqa: F401
from swarms import swarm  # noqa: F401
