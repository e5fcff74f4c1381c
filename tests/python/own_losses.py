"""Losses as users write them, for jobs that say `loss: own_losses.py:NAME`."""

import torch
import torch.nn.functional as F


def dice(output, y):
    """Over the whole batch, so it mixes the examples."""
    chances, truth = output.softmax(1), F.one_hot(y, output.shape[1]).movedim(-1, 1)
    overlap, sizes = (chances * truth).sum((0, 2, 3)), (chances + truth).sum((0, 2, 3))
    return (
        1
        - ((2 * overlap + 1) / (sizes + 1)).mean()
        + F.cross_entropy(output, y, torch.tensor([1, 2, 0.5], dtype=output.dtype))
    )


def two_heads(output, y, teacher, age):
    """Focal loss and distillation on one head, and all of PyTorch's distances on the other."""
    logits, guess = output["logits"], output["age"].squeeze(1)
    surprise = F.cross_entropy(logits, y, reduction="none")
    focal = ((1 - torch.exp(-surprise)) ** 2 * surprise).sum() / y.shape[0]
    distilled = F.kl_div(
        (logits / 2).log_softmax(1), teacher.softmax(1), reduction="batchmean"
    ) + F.cross_entropy(logits, teacher.softmax(1), label_smoothing=0.1)
    distances = (
        F.mse_loss(guess, age)
        + F.l1_loss(guess, age)
        + F.smooth_l1_loss(guess, age, beta=0.5)
        + F.huber_loss(guess, age, "sum", 0.7)
    )
    is_old = (age > 0).to(age.dtype)
    binary = (
        F.binary_cross_entropy_with_logits(guess, is_old, pos_weight=torch.tensor(3.0))
        + F.binary_cross_entropy(guess.sigmoid(), is_old)
        + F.binary_cross_entropy(guess.sigmoid() * 0.9, is_old)
    )
    weights = torch.tensor([1, 2, 0.5], dtype=age.dtype)
    return (
        focal
        + distilled
        + 0.1 * distances
        + binary
        + F.nll_loss(logits.log_softmax(1), y, weights)
        + (guess - guess.mean()).square().mean()
    )


def evidence_bound(output, x):
    rebuilt, mean, log_variance = output
    return F.mse_loss(rebuilt, x) - 0.5 * (1 + log_variance - mean**2 - log_variance.exp()).sum(1).mean()


def focal(output, y):
    return -((1 - output.softmax(1)) ** 2 * output.log_softmax(1)).gather(1, y[:, None]).mean()


def cox(output, y, time):
    """Breslow's partial likelihood, in three usual forms. `y` is whether the event was seen."""
    risk, seen = output[:, 0], (y > 0).to(output.dtype)
    order = torch.argsort(time, descending=True)
    by_sorting = -((risk[order] - torch.logcumsumexp(risk[order], 0)) * seen[order]).sum() / (seen.sum() + 1)
    at_risk = torch.ones(y.shape[0], y.shape[0], dtype=output.dtype)
    at_risk[time[None, :] < time[:, None]] = 0
    by_pairs = -((risk - (at_risk @ risk.exp()).log())[y > 0]).sum() / y.shape[0]
    _, rising = time.sort()
    tails = output[rising, 1].exp().flip(0).cumsum(0).flip(0)
    return by_sorting + by_pairs - ((output[rising, 1] - tails.log()) * seen[rising]).mean()


def contrastive(output, y):
    """Each example among all the others of its batch."""
    unit = F.normalize(output)
    alike = unit @ unit.T / 0.5
    pulled = (alike.log_softmax(1) * (y[:, None] == y[None, :])).sum() / (y.shape[0] + 1)
    return (
        F.cross_entropy(alike, torch.arange(y.shape[0]))
        - pulled
        + F.cross_entropy(output, y)
        + alike.amax(0).mean()
    )


def hardest_half(output, y):
    losses = F.cross_entropy(output, y, reduction="none")
    return losses.topk(max(len(y) // 2, 1)).values.mean()
