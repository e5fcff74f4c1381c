"""Small models as their libraries build them. Each entry is as in op_models.py."""

import numpy as np
import torch
from torch import nn

TOKENS, LENGTH = 40, 9


def padded(random, split):
    """Ragged rows, with no label where the mask is 0."""
    mask = np.arange(LENGTH) < random.randint(2, LENGTH + 1, (len(split["x"]), 1))
    return {
        "attention_mask": mask.astype(np.int64),
        "x": split["x"] * mask,
        "y": np.where(mask, split["y"], -100) if split["y"].ndim > 1 else split["y"],
    }


TEXT = {"tokens": TOKENS, "arrays": padded}
NEXT_TOKEN = {**TEXT, "outputs": TOKENS, "positions": (LENGTH,)}


def from_transformers(name, config, **settings):
    import transformers

    model = getattr(transformers, name)(
        getattr(transformers, config)(vocab_size=TOKENS, initializer_range=0.2, **settings)
    )
    model.drops_sequences = True
    return model


def bert():
    return from_transformers(
        "BertForSequenceClassification",
        "BertConfig",
        hidden_size=24,
        num_hidden_layers=2,
        num_attention_heads=3,
        intermediate_size=20,
        max_position_embeddings=16,
        num_labels=3,
    )


def distilbert():
    return from_transformers(
        "DistilBertForSequenceClassification",
        "DistilBertConfig",
        dim=24,
        n_layers=2,
        n_heads=3,
        hidden_dim=20,
        max_position_embeddings=16,
        num_labels=3,
    )


def gpt2(name="GPT2LMHeadModel", **settings):
    return from_transformers(
        name,
        "GPT2Config",
        n_positions=16,
        n_embd=24,
        n_layer=2,
        n_head=3,
        bos_token_id=1,
        eos_token_id=1,
        **settings,
    )


def llama():
    return from_transformers(
        "LlamaForCausalLM",
        "LlamaConfig",
        hidden_size=24,
        intermediate_size=20,
        num_hidden_layers=2,
        num_attention_heads=6,
        num_key_value_heads=3,
    )


def llama_with_lora():
    import peft

    return peft.get_peft_model(
        llama(), peft.LoraConfig(task_type="CAUSAL_LM", r=4, lora_dropout=0.1, init_lora_weights=False)
    )


def from_timm(name, **settings):
    import timm

    return timm.create_model(name, num_classes=3, **settings)


def from_monai(name, *arguments, **settings):
    import monai

    return getattr(monai.networks.nets, name)(*arguments, **settings)


def torchvision_vit():
    import torchvision

    model = torchvision.models.VisionTransformer(16, 4, 2, 3, 24, 20, num_classes=3)
    nn.init.normal_(model.heads.head.weight, std=0.2)
    return model


class Encoder(nn.Module):
    """With a mask, and no word of whether it is causal."""

    drops_sequences = True

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, 12)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(12, 3, 20, batch_first=True), 2)
        self.head = nn.Linear(12, TOKENS)

    def forward(self, x, attention_mask):
        later = torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu(1)
        return self.head(self.encoder(self.embedding(x), later, attention_mask == 0))


class TemporalConvolutions(nn.Module):
    def __init__(self):
        super().__init__()
        norm = nn.utils.parametrizations.weight_norm
        self.layers = nn.ModuleList(
            norm(nn.Conv1d(4, 4, 3, padding=2 * step, dilation=step)) for step in (1, 2, 4)
        )
        self.head = nn.Linear(4, 3)

    def forward(self, x):
        for layer in self.layers:
            x = x + layer(x)[..., : x.shape[-1]].relu()
        return self.head(x[..., -1])


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.kind, self.age = nn.Linear(6, 8), nn.Linear(8, 3), nn.Linear(8, 1)

    def forward(self, x):
        hidden = self.body(x).tanh()
        return {"logits": self.kind(hidden), "age": self.age(hidden)}


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Linear(6, 8), nn.Linear(4, 6)

    def forward(self, x):
        mean, log_variance = self.encode(x).chunk(2, 1)
        return self.decode(mean + torch.randn_like(mean) * (log_variance / 2).exp()), mean, log_variance


class SwitchingAutoencoder(Autoencoder):
    """It draws only in training."""

    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(8)

    def forward(self, x):
        mean, log_variance = self.norm(self.encode(x).tanh()).chunk(2, 1)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean
        return self.decode(code), mean, log_variance


def scorer():
    return nn.Sequential(nn.Linear(6, 5), nn.Tanh(), nn.Linear(5, 3))


def segmenter():
    return nn.Conv2d(2, 3, 3, padding=1)


IMAGE = (3, 32, 32)

MODELS = {
    "bert": (bert, (LENGTH,), TEXT),
    "distilbert": (distilbert, (LENGTH,), TEXT),
    "gpt2": (gpt2, (LENGTH,), NEXT_TOKEN),
    "gpt2 with no mask": (gpt2, (LENGTH,), {**NEXT_TOKEN, "arrays": None}),
    "gpt2 classifier": (
        lambda: gpt2("GPT2ForSequenceClassification", num_labels=3, pad_token_id=0),
        (LENGTH,),
        TEXT,
    ),
    "llama": (llama, (LENGTH,), NEXT_TOKEN),
    "llama with LoRA": (llama_with_lora, (LENGTH,), NEXT_TOKEN),
    "TransformerEncoder": (Encoder, (LENGTH,), NEXT_TOKEN),
    "timm ViT": (
        lambda: from_timm("vit_tiny_patch16_224", img_size=32, patch_size=8, depth=2, embed_dim=24),
        IMAGE,
        {},
    ),
    "torchvision ViT": (torchvision_vit, (3, 16, 16), {}),
    "Swin": (
        lambda: from_timm(
            "swin_tiny_patch4_window7_224",
            img_size=32,
            embed_dim=8,
            depths=(2, 1),
            num_heads=(2, 2),
            window_size=4,
            drop_path_rate=0,
        ),
        IMAGE,
        {},
    ),
    "ConvNeXt-V2": (
        lambda: from_timm("convnextv2_atto", depths=(1, 1, 1, 1), dims=(8, 8, 12, 12)),
        IMAGE,
        {},
    ),
    "NFNet": (lambda: from_timm("test_nfnet"), IMAGE, {}),
    "2-D U-Net": (
        lambda: from_monai("BasicUNet", 2, 1, 3, (4,) * 6, upsample="nontrainable"),
        (1, 33, 32),
        {"positions": (33, 32)},
    ),
    "3-D U-Net": (
        lambda: from_monai("UNet", 3, 1, 3, (4, 8, 8), (2, 2), num_res_units=1),
        (1, 8, 12, 8),
        {"positions": (8, 12, 8)},
    ),
    "weight-normed TCN": (TemporalConvolutions, (4, 20), {}),
}
