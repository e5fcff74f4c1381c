"""The doctor's model of the dynamic loader, against the real one, on random libraries in random places."""

import os
import random
import subprocess
from collections import Counter

from elf_files import gcc, library, path_flags
from harness import BUILD

FOLDERS = ["a", "b", "c", "d"]
# The last is in the system's cache too.
NAMES = ["libp.so.1", "libq.so.1", "libr.so.1", "libz.so.1"]

# Not a tail call, since the loader knows the caller by the return address.
OPENER = """
#include <dlfcn.h>
void *open_from_%s(const char *name, int mode) { void *volatile opened = dlopen(name, mode); return opened; }
"""
PROGRAM = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

int show(struct dl_phdr_info *file, size_t size, void *unused) { return printf("%s ", file->dlpi_name) < 0; }

int main(int argc, char **argv) {
  void *handles[128] = {0};
  for (int i = 1; i + 2 < argc; i += 3) {
    char opener[] = "open_from_?";
    opener[10] = argv[i + 1][3];
    void *caller = handles[(int)opener[10]];
    void *(*open_from)(const char *, int) = caller ? dlsym(caller, opener) : 0;
    int mode = RTLD_NOW | (argv[i + 2][0] == '1' ? RTLD_GLOBAL : 0);
    void *opened = open_from ? open_from(argv[i], mode) : dlopen(argv[i], mode);
    if (opened) handles[(int)argv[i][3]] = opened, dl_iterate_phdr(show, 0);
    puts(opened ? "" : "failed");
  }
}
"""


def random_paths(draw, origin="$ORIGIN/.."):
    folders = ":".join(f"{origin}/{folder}" for folder in draw.sample(FOLDERS, draw.randint(1, 3)))
    return draw.choice([{}, {"rpath": folders}, {"runpath": folders}])


def random_library(draw, place):
    name, letter = NAMES[place], NAMES[place][3]
    later = [other for other in NAMES[place + 1 :] if draw.random() < 0.6]
    needs, imports = [], []
    for other in later:
        symbols = (f"{other[3]}_old", f"{other[3]}_new")
        needs.append((other, library(other, symbols, version=draw.choice([None, None, "V1", "V2"]))))
        imports += [symbol for symbol in symbols if draw.random() < 0.4]
    # From a library that it does not name, which only a global one can give.
    if place > 0 and draw.random() < 0.1:
        imports.append("p_old")
    defines = (f"{letter}_old", f"{letter}_new")[: draw.choice([1, 2, 2])]
    return library(
        name if draw.random() < 0.9 else "libother.so",
        defines,
        tuple(needs),
        tuple(imports),
        version=draw.choice([None, "V1", "V1", "V2"]),
        source=OPENER % letter,
        flags=(f"-Wl,--hash-style={draw.choice(['gnu', 'sysv'])}",),
        **random_paths(draw),
    )


def fill(draw, root, pool):
    for folder in FOLDERS:
        (root / folder).mkdir(parents=True)
        for name in NAMES:
            path, chance = root / folder / name, draw.random()
            content = draw.choice(pool[name])
            if chance < 0.55:
                path.write_bytes(content)
            elif chance < 0.62:
                path.symlink_to(f"../{draw.choice(FOLDERS[: FOLDERS.index(folder)] or ['none'])}/{name}")
            elif chance < 0.66:
                path.write_bytes(content[:18] + b"\x2b\x00" + content[20:])  # for a SPARC
            elif chance < 0.68:
                path.write_text("INPUT(libother.so)\n" * 10)


def outcomes(output, root):
    """For each dlopen, the generated libraries that are then loaded, in order."""
    return [
        line
        if line == "failed"
        else [
            str((root / path).resolve())
            for path in line.split()
            if path.rpartition("/")[2].startswith(tuple(NAMES))
        ]
        for line in output.splitlines()
    ]


def test_the_model_agrees_with_the_real_loader(tmp_path):
    draw = random.Random(int(os.environ.get("COVEY_LOADER_SEED", "0")))
    pool = {name: [random_library(draw, place) for _ in range(10)] for place, name in enumerate(NAMES)}
    programs = [
        gcc(PROGRAM, *path_flags(**paths)) for paths in ({}, {"rpath": "$ORIGIN/b"}, {"runpath": "$ORIGIN/c"})
    ]
    seen = Counter()
    for case in range(int(os.environ.get("COVEY_LOADER_CASES", "200"))):
        root = tmp_path / str(case)
        fill(draw, root, pool)
        (root / "program").write_bytes(draw.choice(programs))
        (root / "program").chmod(0o755)
        entries = [str(root / "b"), str(root / "c"), "", "../d", "$ORIGIN/d", "/missing"]
        path = draw.choice(":;").join(draw.sample(entries, draw.randint(0, 3)))
        # One that needs nothing, since the program would not start otherwise.
        preload = root / "libz.so.1" if draw.random() < 0.15 else ""
        (root / "libz.so.1").write_bytes(library("libz.so.1", ("z_old", "z_new"), version="V1"))
        steps, opened = [], []
        for name in draw.choices(NAMES, k=4):
            steps += [name, draw.choice([*opened, "program"]), draw.choice("01")]
            # The system's own copy of the last has no way to open another.
            opened += [name] if name != NAMES[-1] else []
        options = {"cwd": root / "a", "capture_output": True, "text": True, "check": True}
        env = {"LD_LIBRARY_PATH": path, "LD_PRELOAD": str(preload)}
        real = outcomes(subprocess.run([root / "program", *steps], env=env, **options).stdout, root / "a")
        # A caller whose own dlopen failed is not one that the program can call from.
        for step in range(len(real)):
            if not any(
                steps[3 * earlier] == steps[3 * step + 1] and real[earlier] != "failed"
                for earlier in range(step)
            ):
                steps[3 * step + 1] = "program"
        predicted = subprocess.run(
            [BUILD / "tests/predict_loading", root / "program", path, preload, *steps], **options
        )
        assert outcomes(predicted.stdout, root / "a") == real, (case, steps, env)
        seen.update("failed" if outcome == "failed" else len(outcome) for outcome in real)
    assert min(seen["failed"], seen[1], seen[2], seen[3]) >= 20, seen
