"""What a researcher would use instead of Covey. Each rival's module has `variants`: its settings to try."""

import importlib.util
from dataclasses import dataclass


@dataclass(frozen=True)
class Rival:
    module: str
    title: str
    packages: tuple[str, ...] = ("torch",)
    needs_gpu: bool = False
    evaluates: bool = False  # in place of training
    takes_positions: bool = False  # a label for each token or pixel
    takes_lstm: bool = True  # neither vmap nor torch.compile takes PyTorch's fused one

    @property
    def name(self) -> str:
        return self.module.replace("_", "-")

    def obstacle(self, device: str) -> str | None:
        """Why it cannot run here, if so."""
        if self.needs_gpu and device != "cuda":
            return "needs a GPU"
        missing = [package for package in self.packages if importlib.util.find_spec(package) is None]
        return f"not installed: {', '.join(missing)}" if missing else None


RIVALS = {
    rival.name: rival
    for rival in (
        Rival("torch_loop", "PyTorch loop", takes_positions=True),
        Rival("torch_loop_graph", "PyTorch loop, CUDA graph", needs_gpu=True),
        Rival("torch_loop_compiled", "PyTorch loop, compiled", takes_positions=True, takes_lstm=False),
        Rival("torch_vmap", "PyTorch vmap", takes_positions=True, takes_lstm=False),
        Rival(
            "torch_vmap_graph",
            "PyTorch vmap, CUDA graph",
            needs_gpu=True,
            takes_positions=True,
            takes_lstm=False,
        ),
        Rival("torch_vmap_compiled", "PyTorch vmap, compiled"),
        Rival("jax_scan", "JAX", ("jax",), takes_positions=True),
        Rival("pfl_research", "pfl-research", ("torch", "pfl"), takes_positions=True),
        Rival("flower", "Flower", ("torch", "flwr", "ray")),
        Rival("torch_inference", "PyTorch inference", evaluates=True),
        Rival("torch_inference_compiled", "PyTorch inference, compiled", evaluates=True),
        Rival("jax_inference", "JAX inference", ("jax",), evaluates=True),
    )
}

# For algorithms.py.
OTHER_RIVALS = {
    rival.name: rival
    for rival in (
        Rival("torch_scaffold", "PyTorch loop, SCAFFOLD"),
        Rival("jax_scaffold", "JAX, SCAFFOLD", ("jax",)),
        Rival("opacus_loop", "Opacus", ("torch", "opacus")),
    )
}
