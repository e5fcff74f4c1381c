"""What a researcher would write instead of using Covey."""

import time

import numpy as np
import torch

import torch_models
from workloads import BATCH, LEARNING_RATE, Workload


def pytorch_loop(
    workload: Workload, cohorts: list[list[str]], device: str, channels_last: bool
) -> list[float]:
    """Trains one client after another, with the data already on the device. Returns each round's seconds."""
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = True
    layout = torch.channels_last if channels_last else torch.contiguous_format
    arrays = dict(np.load(workload.data))
    images = torch.from_numpy(arrays["x"]).to(device) / 255
    labels = torch.from_numpy(arrays["y"]).to(device).long()
    owned = {
        str(client): torch.from_numpy(np.flatnonzero(arrays["client"] == client)).to(device)
        for client in np.unique(arrays["client"])
    }
    model = torch_models.build("fedavg-cnn", (1, 28, 28), 10).to(device, memory_format=layout)  # type: ignore[call-overload]
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE)
    local = [weight.detach() for weight in model.parameters()]
    shared = [weight.clone() for weight in local]

    seconds = []
    for cohort in cohorts:
        began = time.perf_counter()
        mean = [torch.zeros_like(weight) for weight in shared]
        total = sum(len(owned[client]) for client in cohort)
        for client in cohort:
            for mine, theirs in zip(local, shared, strict=True):
                mine.copy_(theirs)
            examples = owned[client]
            for batch in torch.split(examples[torch.randperm(len(examples), device=device)], BATCH):
                optimizer.zero_grad()
                loss = torch.nn.functional.cross_entropy(model(images[batch]), labels[batch])
                torch.autograd.backward(loss)
                optimizer.step()
            for part, mine in zip(mean, local, strict=True):
                part.add_(mine, alpha=len(examples) / total)
        shared = mean
        if device == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    if not all(weight.isfinite().all() for weight in shared):
        raise RuntimeError("the PyTorch loop diverged, so its time means nothing")
    return seconds
