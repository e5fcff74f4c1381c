import pytest

from proof_script import prove


@pytest.mark.parametrize("module", ["tensorflow", "jax"])
def test_the_proof_passes_on_the_cpu(module):
    assert "cpu" in prove(module, "cpu")["device"].lower()
