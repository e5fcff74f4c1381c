"""A ClientApp with a mod, and with momentum that each client keeps in its state."""

from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from regression import train


def decay_lr(message, context, call_next):
    config = message.content["config"]
    config["lr"] = config["first-lr"] / config["server-round"]
    return call_next(message, context)


app = ClientApp(mods=[decay_lr])


@app.train()
def fit(message: Message, context: Context) -> Message:
    weight, bias = message.content["arrays"].to_numpy_ndarrays()
    lr = message.content["config"]["lr"] / context.node_config["num-partitions"]
    trained, bias, count, loss = train(weight, bias, context.node_config["partition-id"], lr)
    step = trained - weight
    if "momentum" in context.state:
        step += 0.5 * context.state["momentum"]["weight"].numpy()
    context.state["momentum"] = ArrayRecord({"weight": Array(step)})
    arrays = ArrayRecord({"weight": Array(weight + step), "bias": Array(bias)})
    metrics = MetricRecord({"num-examples": count, "loss": loss, "bias": bias.tolist()})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)
