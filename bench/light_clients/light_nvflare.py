# mypy: disable-error-code="import-not-found"

import nvflare.client as flare
from light_step import EXAMPLES, step

flare.init()
index = int(flare.get_site_name().removeprefix("site-")) - 1
while flare.is_running():
    params = step(flare.receive().params, index)
    flare.send(flare.FLModel(params=params, meta={"NUM_STEPS_CURRENT_ROUND": EXAMPLES}))
