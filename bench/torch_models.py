"""The built-in models as PyTorch modules, with the names of model.safetensors, and the benchmark's others."""

import math
from collections import OrderedDict

import torch
from torch import nn


def group_norm_resnet(classes: int) -> nn.Module:
    # Imported here because the other models need no torchvision.
    from torchvision.models import resnet18

    model: nn.Module = resnet18(num_classes=classes, norm_layer=lambda channels: nn.GroupNorm(2, channels))
    return model


class CharLstm(nn.Module):
    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, 8)
        self.lstm = nn.LSTM(8, 256, 2, batch_first=True)
        self.fc = nn.Linear(256, tokens)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.fc(self.lstm(self.embedding(x))[0])
        return logits


class WordLstm(nn.Module):
    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, 96)
        self.lstm = nn.LSTM(96, 670, batch_first=True)
        self.fc1 = nn.Linear(670, 96)
        self.fc2 = nn.Linear(96, tokens)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.fc2(self.fc1(self.lstm(self.embedding(x))[0]))
        return logits


class WordTransformer(nn.Module):
    positions: torch.Tensor
    mask: torch.Tensor

    def __init__(self, tokens: int, length: int, rate: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, 96)
        nn.init.uniform_(self.embedding.weight, -0.05, 0.05)
        self.dropout = nn.Dropout(rate)
        self.encoder = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(96, 8, 1536, rate, batch_first=True), 3
        )
        angles = torch.arange(length).double()[:, None] / 10000 ** (torch.arange(0, 96, 2).double() / 96)
        self.register_buffer(
            "positions", torch.stack([angles.sin(), angles.cos()], 2).flatten(1).float(), False
        )
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(length), False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        embedded = self.dropout(self.embedding(x) * math.sqrt(96) + self.positions)
        return nn.functional.linear(self.encoder(embedded, self.mask, is_causal=True), self.embedding.weight)


class UNet(nn.Module):
    """Of 1.9 million weights."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(
                *(
                    layer
                    for width in (inputs, outputs)
                    for layer in (
                        nn.Conv2d(width, outputs, 3, padding=1, bias=False),
                        nn.GroupNorm(8, outputs),
                        nn.ReLU(),
                    )
                )
            )

        widths = [16, 32, 64, 128, 256]
        self.down = nn.ModuleList(map(block, [channels, *widths], widths))
        self.widen = nn.ModuleList(nn.ConvTranspose2d(width, width // 2, 2, 2) for width in widths[:0:-1])
        self.up = nn.ModuleList(block(width, width // 2) for width in widths[:0:-1])
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for down in self.down:
            skips.append(down(nn.functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for widen, up in zip(self.widen, self.up, strict=True):
            x = up(torch.cat([skips.pop(), widen(x)], 1))
        logits: torch.Tensor = self.head(x)
        return logits


class AdaptedGpt2(nn.Module):
    """distilgpt2's shape with LoRA of rank 8. Its weights are drawn, which costs what real ones do."""

    def __init__(self, tokens: int, rate: float) -> None:
        import peft
        import transformers

        super().__init__()
        rates = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), rate)
        config = transformers.GPT2Config.from_dict(
            {"vocab_size": tokens, "n_layer": 6, "use_cache": False, **rates}
        )
        base = transformers.AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]
        self.adapted = peft.get_peft_model(base, peft.LoraConfig(r=8, fan_in_fan_out=True))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.adapted(x).logits
        return logits


def build(model: str, shape: tuple[int, ...], classes: int, dropout: bool = True) -> nn.Module:
    if model in ("char-lstm", "word-lstm"):
        return CharLstm(classes) if model == "char-lstm" else WordLstm(classes)
    if model == "unet":
        return UNet(shape[0], classes)
    if model == "distilgpt2-lora":
        return AdaptedGpt2(classes, 0.1 if dropout else 0)
    if model == "word-transformer":
        return WordTransformer(classes, shape[0], 0.1 if dropout else 0)
    if model == "resnet18-gn":
        return group_norm_resnet(classes)
    layers: dict[str, nn.Module]
    if model == "logistic":
        layers = {"flatten": nn.Flatten(), "fc": nn.Linear(math.prod(shape), classes)}
    elif model == "mlp":
        layers = {
            "flatten": nn.Flatten(),
            "fc1": nn.Linear(math.prod(shape), 200),
            "relu1": nn.ReLU(),
            "fc2": nn.Linear(200, 200),
            "relu2": nn.ReLU(),
            "fc3": nn.Linear(200, classes),
        }
    elif model == "fedavg-cnn":
        layers = {
            "conv1": nn.Conv2d(shape[0], 32, 5, padding=2),
            "relu1": nn.ReLU(),
            "pool1": nn.MaxPool2d(2),
            "conv2": nn.Conv2d(32, 64, 5, padding=2),
            "relu2": nn.ReLU(),
            "pool2": nn.MaxPool2d(2),
            "flatten": nn.Flatten(),
            "fc1": nn.Linear(64 * (shape[1] // 4) * (shape[2] // 4), 512),
            "relu3": nn.ReLU(),
            "fc2": nn.Linear(512, classes),
        }
    elif model == "dropout-cnn":
        layers = {
            "conv1": nn.Conv2d(shape[0], 32, 3),
            "relu1": nn.ReLU(),
            "conv2": nn.Conv2d(32, 64, 3),
            "relu2": nn.ReLU(),
            "pool": nn.MaxPool2d(2),
            "dropout1": nn.Dropout(0.25 if dropout else 0),
            "flatten": nn.Flatten(),
            "fc1": nn.Linear(64 * ((shape[1] - 4) // 2) * ((shape[2] - 4) // 2), 128),
            "relu3": nn.ReLU(),
            "dropout2": nn.Dropout(0.5 if dropout else 0),
            "fc2": nn.Linear(128, classes),
        }
    else:
        raise ValueError(f"there is no built-in model {model!r}")
    return nn.Sequential(OrderedDict(layers))
