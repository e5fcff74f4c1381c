from federations import federation  # noqa: F401
