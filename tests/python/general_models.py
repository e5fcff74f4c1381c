"""More of op_models.py: sequences, volumes, indices, computed weights, further inputs and weighted losses."""

import numpy as np
import torch
import torch.nn.functional as F
from model_parts import Net, fan, weight
from torch import nn

SLOWLY = {"local": {"lr": 0.005}}


def elementwise(net, x):
    a, b = net.first(x).chunk(2, 1)
    positive = b.sigmoid() + 0.5
    steps = [
        (3 * a).floor(),
        (3 * a).ceil(),
        (3 * a).round(),
        (3 * a).trunc(),
        a.sign(),
        torch.div(a, positive, rounding_mode="floor"),
    ]
    truths = [
        a < b,
        a <= 0,
        a > net.bound,
        a >= b,
        steps[0] == 0,
        steps[0] != steps[2],
        (a > 0) & (b > 0),
        (a > 0) | ~(b > 0),
        (a > 0) ^ (b > 0),
        a.log().isnan(),
        (1 / steps[0]).isinf(),
    ]
    return [
        *(function(a) for function in (torch.sin, torch.cos, torch.erf, torch.expm1, F.logsigmoid)),
        a**3,
        positive.log1p(),
        positive**a,
        2**a,
        a / positive,
        a % positive,
        torch.xlogy(a, positive),
        torch.maximum(a, b),
        torch.min(a, net.bound),
        a.clamp(-positive, positive / 2),
        torch.addcmul(a, a, b, value=0.5),
        torch.addcdiv(a, a, positive),
        torch.where(a > 0, a, b * net.bound),
        a.masked_fill(b > 0, -torch.inf).exp(),
        F.glu(net.first(x)),
        *(step.detach() * b for step in steps),
        *(truth.to(b.dtype) * b for truth in truths),
    ]


def reductions(net, x):
    h = net.first(x)
    return [
        F.normalize(h, dim=-1),
        F.normalize(h, 1, 1),
        torch.linalg.vector_norm(h, torch.inf, (1, 2))[:, None],
        h.logsumexp(1),
        h.cumsum(1) / 8,
        h.diff(dim=2, prepend=h[..., -1:]),
        h.min(2).values,
        h.amin(1),
        F.cosine_similarity(h[:, :1], h, 2),
        net.norm(h),
        (h > 1).any(1) * h[:, 0],
        (h > -1).all(2) * h[..., 0],
        h.argmax(2) * h[..., 1] / 4,
        h.min(1).indices * h[:, 1] / 16,
        (h.flatten(1)[:, :, None] * net.long).tanh().mean((1, 2))[:, None],
        (h.flatten(1)[:, :, None] * net.long).flatten(1).sum(1, True) / 100,
    ]


def products(net, x):
    h = net.first(x)
    heads = h.view(len(x), 5, 2, 4).transpose(1, 2)
    return [
        heads @ heads.mT,
        torch.bmm(h.mT, h),
        h @ net.vector,
        net.left @ h,
        heads[:, :1] @ net.stack,
        torch.baddbmm(h[:, :, :5], h, h.mT, beta=0.5, alpha=0.25),
        torch.addmm(net.vector[:3], h.reshape(-1, 8), net.right).view(len(x), -1),
        h @ (net.right @ net.right.T),
        torch.einsum("bhic,bhjc->bjh", heads, heads),
        torch.einsum("...c,cd,d->...", h, net.right, net.vector[:3]),
        (h @ h.mT).tril(1) + torch.eye(5, dtype=h.dtype),
        h.triu(),
    ]


def attention(net, x):
    h = net.first(x)
    query, key, value = h.view(len(x), 7, 3, 4, 6).permute(2, 0, 3, 1, 4)
    # Some queries see no key.
    seen = (x[:, None, :, :1] > -1) & (x[:, None, None, :, 1] > -0.5)
    attend = F.scaled_dot_product_attention
    rate = 0.25 * net.training
    return [
        attend(query, key, value, dropout_p=rate, is_causal=True),
        attend(query, key, value[..., :5], seen, scale=0.7),
        attend(query[:, :, :3], key, value, net.fixed, rate),
        attend(query, key[:, :2, :4], value[:, :2, :4], enable_gqa=True),
        attend(query, key, value, net.bias, rate),
    ]


def long_attention(net, x):
    query, key, value = net.first(x).view(len(x), -1, 3, 1, 17).permute(2, 0, 3, 1, 4)
    return F.scaled_dot_product_attention(query, key, value, None, 0.125 * net.training, True).mean(2)


def encoder(net, x):
    h = net.layer(net.embedding(x), src_key_padding_mask=(x == 0) & (torch.arange(6) > 0))
    return list(net.crossed(net.query.expand(len(x), -1, -1), h, h))


def recurrent(net, x):
    outputs, (hidden, memory) = net.lstm(x)
    recalled, last = net.gru(outputs.transpose(0, 1), net.start.repeat(1, len(x), 1))
    state = net.lstm_cell(x[:, 0])
    state = net.lstm_cell(x[:, 1], state)
    return [
        outputs,
        hidden[-1],
        memory.transpose(0, 1),
        recalled.transpose(0, 1),
        last[0],
        net.tanh(x, last[..., :4].contiguous())[0],
        net.relu(x)[1][-1],
        *state,
        net.gru_cell(x[:, 2], state[0]),
    ]


def indexing(net, x):
    h = net.first(x)
    rows, places = torch.arange(len(x)), x[:, :, 0].argmax(1)
    return [
        h.gather(2, (x[:, :3] > 0).long() * 3),
        h[rows, places],
        h[:, net.order],
        h[rows[:, None], net.order, net.order.flip(0)],
        h[:, -1, net.order - 4],
        net.table[places],
        h.index_select(2, net.order),
        h.flip(1, 2),
        h.roll((1, -7), (1, 2)),
        h.repeat_interleave(2, 1),
        F.one_hot(places, 5) * h[..., 0],
        torch.cat([net.token.repeat(len(x), 1, 1), h], 1),
        # The draws reach only the gradient, since evaluation has others.
        (lambda noise: noise - noise.detach())(torch.randn_like(h) * h),
    ]


def upsampling(net, x):
    h = net.first(x)
    resize = F.interpolate
    return [
        resize(h, scale_factor=2),
        resize(h, (7, 3)),
        resize(h, scale_factor=1.7, mode="nearest-exact"),
        resize(h, scale_factor=2, mode="bilinear"),
        resize(h, (5, 9), mode="bilinear", align_corners=True),
        resize(h, scale_factor=(0.6, 1.3), mode="bilinear"),
        resize(h, (6, 3), mode="bicubic"),
        resize(h.flatten(2), 7, mode="linear"),
        resize(h[:, None], (5, 3, 6), mode="trilinear"),
        F.pixel_shuffle(h, 2),
    ]


def computed_weights(net, x):
    filters = F.batch_norm(net.filters.reshape(1, 4, -1), None, None, net.gain * 0.2, training=True).view_as(
        net.filters
    )
    h = F.conv2d(net.normed(x), filters * net.mask, net.gain.relu(), padding=1)
    # On one pixel, most taps only meet padding.
    pixel = F.conv2d(h.mean((2, 3), True), net.filters.flip(3), padding=1)
    flat = F.layer_norm(F.linear(h.flatten(1), net.dense + net.up @ net.down), [5], 1 + net.up[:, 0])
    return [pixel, flat, F.embedding((x[:, 0, 0] > 0).long(), net.up.T.tanh())]


def with_buffers(net, **buffers):
    for name, tensor in buffers.items():
        net.register_buffer(name, tensor)
    return net


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.image, self.ward, self.head = nn.Conv2d(2, 3, 2), nn.Embedding(4, 3), nn.Linear(5, 3)

    def forward(self, image, vital_signs, ward):
        return self.head(torch.cat([self.image(image).mean((2, 3)) * self.ward(ward), vital_signs], 1))


def some_ignored(label):
    def arrays(random, split):
        y = np.where(random.rand(*split["y"].shape) < 0.3, label, split["y"])
        return {"y": y}

    return arrays


class NextToken(nn.Module):
    """As many tokens as positions, so that sizes do not tell which axis is the classes'."""

    def __init__(self):
        super().__init__()
        self.embedding, self.gru = nn.Embedding(20, 6), nn.GRU(6, 6, batch_first=True)

    def forward(self, x):
        return self.gru(self.embedding(x))[0] @ self.embedding.weight.T


MODELS = {
    "elementwise": (lambda: Net(elementwise, first=nn.Linear(5, 18), bound=weight(9)), (5,), SLOWLY),
    "reductions": (
        lambda: Net(reductions, first=nn.Linear(3, 4), norm=nn.RMSNorm(4, 1e-5), long=weight(70)),
        (18, 3),
        SLOWLY,
    ),
    "products": (
        lambda: Net(
            products,
            first=nn.Linear(3, 8),
            vector=weight(8),
            left=weight(2, 5),
            right=weight(8, 3),
            stack=weight(2, 4, 3),
        ),
        (5, 3),
        {"local": {"lr": 0.001}},
    ),
    "attention": (
        lambda: with_buffers(
            Net(attention, first=nn.Linear(3, 72), bias=weight(4, 7, 7)), fixed=torch.randn(4, 3, 7)
        ),
        (7, 3),
        {},
    ),
    "long-attention": (lambda: Net(long_attention, first=nn.Linear(2, 51)), (101, 2), {"sizes": (3, 1)}),
    "encoder": (
        lambda: Net(
            encoder,
            embedding=nn.Embedding(4, 8),
            layer=nn.TransformerEncoderLayer(8, 2, 12, 0.25, batch_first=True),
            crossed=nn.MultiheadAttention(8, 4, batch_first=True),
            query=weight(1, 3, 8),
            drops_sequences=True,
        ),
        (6,),
        {"tokens": 4},
    ),
    "recurrent": (
        lambda: Net(
            recurrent,
            lstm=nn.LSTM(3, 5, 2, batch_first=True, bidirectional=True),
            gru=nn.GRU(10, 19),
            start=weight(1, 1, 19),
            tanh=nn.RNN(3, 4, batch_first=True, bias=False),
            relu=nn.RNN(3, 4, 2, "relu", batch_first=True),
            lstm_cell=nn.LSTMCell(3, 17),
            gru_cell=nn.GRUCell(3, 17),
        ),
        (6, 3),
        {"local": {"momentum": 0.5, "weight_decay": 0.01}},
    ),
    "indexing": (
        lambda: with_buffers(
            Net(indexing, first=nn.Linear(3, 4), table=weight(5, 2), token=weight(1, 1, 4)),
            order=torch.tensor([3, 0, 3]),
        ),
        (5, 3),
        SLOWLY,
    ),
    "upsampling": (lambda: Net(upsampling, first=nn.Conv2d(3, 4, 1)), (3, 4, 5), SLOWLY),
    "transposed-convolutions": (
        lambda: fan(
            nn.Conv2d(3, 4, 1),
            nn.ConvTranspose2d(4, 3, 2, 2),
            nn.ConvTranspose2d(4, 6, (3, 2), (2, 3), (1, 0), (1, 2), 2, dilation=(1, 2)),
            nn.Sequential(nn.ConvTranspose2d(4, 32, 3, bias=False), nn.ReLU(), nn.MaxPool2d(2)),
            nn.Sequential(nn.ConvTranspose2d(4, 8, 3, 2, 1, 1, bias=False), nn.MaxPool2d(2)),
            nn.Sequential(nn.Flatten(2), nn.ConvTranspose1d(4, 2, 4, 2, 1)),
        ),
        (3, 4, 4),
        SLOWLY,
    ),
    "volumes": (
        lambda: fan(
            nn.Sequential(nn.Conv3d(2, 4, 3, padding=1, bias=False), nn.BatchNorm3d(4)),
            nn.Conv3d(4, 6, (2, 1, 3), (2, 1, 2), (1, 0, 1), (2, 1, 1), 2),
            nn.Conv3d(4, 2, 1),
            nn.Conv3d(4, 4, 2, padding="same", groups=4),
            nn.ConvTranspose3d(4, 2, 3, 2, 1, 1, 2),
            nn.MaxPool3d((2, 3, 2), 2, (1, 1, 0), ceil_mode=True),
            nn.AvgPool3d(3, 2, 1, count_include_pad=False),
            nn.AdaptiveAvgPool3d((2, 1, 3)),
            nn.AdaptiveMaxPool3d(1),
        ),
        (2, 5, 3, 4),
        SLOWLY,
    ),
    "computed-weights": (
        lambda: with_buffers(
            Net(
                computed_weights,
                normed=nn.utils.parametrizations.weight_norm(nn.Conv2d(3, 4, 2)),
                filters=weight(4, 4, 3, 3),
                gain=weight(4),
                dense=weight(5, 48),
                up=weight(5, 2),
                down=weight(2, 48),
            ),
            mask=torch.ones(3, 3).tril(),
        ),
        (3, 4, 5),
        {"local": {"lr": 0.02, "weight_decay": 0.01}},
    ),
    "two-inputs": (
        TwoInputs,
        (2, 3, 5),
        {
            "arrays": lambda random, split: {
                "ward": random.randint(0, 4, len(split["x"])),
                "vital_signs": random.randn(len(split["x"]), 2).astype(np.float32),
                "unused": split["x"],
            }
        },
    ),
    "next-token": (
        NextToken,
        (20,),
        {
            "tokens": 20,
            "outputs": 20,
            "positions": (20,),
            "loss": {"kind": "cross_entropy", "ignore": 0},
            "arrays": some_ignored(0),
            "local": {"lr": 0.5},
        },
    ),
    "segmentation": (
        lambda: nn.Conv2d(2, 3, 3, padding=1),
        (2, 4, 5),
        {
            "positions": (4, 5),
            "loss": {"kind": "cross_entropy", "weights": [1, 3, 0.5], "smoothing": 0.1},
            "arrays": some_ignored(-100),
        },
    ),
    "weighted-classes": (
        lambda: nn.Linear(6, 3),
        (6,),
        {
            "loss": {"kind": "cross_entropy", "weights": [1, 3, 0.5]},
            "arrays": some_ignored(-100),
            "sizes": (7, 1, 1, 1, 4),
        },
    ),
    "weighted-positives": (
        lambda: nn.Linear(6, 3),
        (6,),
        {"loss": {"kind": "binary_cross_entropy", "weights": [2, 5]}},
    ),
}
