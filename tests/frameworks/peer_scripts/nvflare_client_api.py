"""A Client API script that sends differences, and no count from the first site."""

import nvflare.client as flare
from nvflare.client.tracking import SummaryWriter
from regression import train

flare.init()
site = int(flare.system_info()["site_name"].removeprefix("site-"))
writer = SummaryWriter()
while flare.is_running():
    model = flare.receive()
    lr = 0.02 * (1 - model.current_round / model.total_rounds)
    weight, bias, count, loss = train(model.params["weight"], model.params["bias"], site, lr)
    writer.add_scalar("loss", loss, model.current_round)
    flare.send(
        flare.FLModel(
            params={"weight": weight - model.params["weight"], "bias": bias - model.params["bias"]},
            params_type=flare.ParamsType.DIFF,
            metrics={"loss": loss},
            meta={"NUM_STEPS_CURRENT_ROUND": count} if site > 1 else None,
        )
    )
