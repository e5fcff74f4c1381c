"""Seeds each framework as it is imported, so that those a file does not use are never loaded."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# NumPy, which Keras also seeds, takes only 32 bits.
_SEEDERS: dict[str, Callable[[Any, int], object]] = {
    "numpy.random": lambda module, seed: module.seed(seed % 2**32),
    "torch": lambda module, seed: module.manual_seed(seed),
    "tensorflow": lambda module, seed: module.random.set_seed(seed % 2**32),
    "keras": lambda module, seed: module.utils.set_random_seed(seed % 2**32),
    "tf_keras": lambda module, seed: module.utils.set_random_seed(seed % 2**32),
}


class _SeedingFinder:
    def __init__(self, seed: int) -> None:
        self._seed = seed

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _SEEDERS:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is not None and spec.loader is not None:
            self._seed_after_loading(name, spec.loader)
        return spec

    def _seed_after_loading(self, name: str, loader: Any) -> None:
        load = loader.exec_module

        def load_and_seed(module: ModuleType) -> None:
            load(module)
            _SEEDERS[name](sys.modules[name], self._seed)

        loader.exec_module = load_and_seed


def seed_frameworks(seed: int) -> None:
    random.seed(seed)
    for name, seeder in _SEEDERS.items():
        if name in sys.modules:
            seeder(sys.modules[name], seed)
    sys.meta_path.insert(0, _SeedingFinder(seed))
