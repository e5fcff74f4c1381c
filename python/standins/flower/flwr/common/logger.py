import logging

FLOWER_LOGGER = logging.getLogger("flwr")
FLOWER_LOGGER.setLevel(logging.INFO)
FLOWER_LOGGER.addHandler(logging.StreamHandler())
log = FLOWER_LOGGER.log
