"""Starts Covey under Open MPI's launcher, on this machine alone."""

import shutil

import pytest

from harness import BUILD, SANITIZED

# Shared memory only, so that no rank opens a network port. Ranks may outnumber the cores, and be root's.
MPI_SETTINGS = {
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    # Open MPI does not free all that it allocates.
    **({"ASAN_OPTIONS": "detect_leaks=0"} if SANITIZED else {}),
}


def require_mpi():
    if not (BUILD / "libcovey-mpi.so").exists() or not shutil.which("mpirun"):
        pytest.skip("Open MPI was not installed when this was built")


def launched(count, env=None):
    """Keywords for the harness."""
    require_mpi()
    return {"under": ["mpirun", "-n", str(count)], "env": {**MPI_SETTINGS, **(env or {})}}
