"""Small real ELF files, each compiled once."""

import functools
import subprocess
import tempfile
from pathlib import Path


def gcc(source, *flags, files=None):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (files or {}).items():
            Path(folder, name).write_bytes(content)
        command = ["gcc", "-xc", "-", "-xnone", "-o", "out", "-s", "-Wl,--no-as-needed", *flags]
        subprocess.run(command, input=source.encode(), cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def path_flags(rpath=None, runpath=None):
    if not (rpath or runpath):
        return []
    return [f"-Wl,-rpath,{rpath or runpath}", f"-Wl,--{'disable' if rpath else 'enable'}-new-dtags"]


@functools.cache
def library(soname, defines=(), needs=(), imports=(), version=None, source="", flags=(), **paths):
    """`needs` are names, or a name with the library to link against. All that it defines has `version`."""
    source += "".join(f"void {name}(void);" for name in imports)
    source += "".join(f"void {name}(void) {{}}" for name in defines)
    source += f"void *covey_test_imports[] = {{0, {', '.join(imports)}}};"
    files = dict((need, library(need)) if isinstance(need, str) else need for need in needs)
    flags = [*flags, *(f"-l:{name}" for name in files), *path_flags(**paths)]
    if version:
        files["versions"] = f"{version} {{ global: *; }};".encode()
        flags.append("-Wl,--version-script=versions")
    return gcc(source, "-shared", "-fPIC", "-L.", f"-Wl,-soname,{soname}", *flags, files=files)
