"""Trees that stand for machines, with real ELF files laid out as the wheels and drivers lay them out."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

from elf_files import library
from harness import covey

SYSTEM = "/usr/lib/x86_64-linux-gnu"
SITE = "/venv/lib/python3.11/site-packages"
SONAMES = {
    11: {
        "cuda_runtime": ["cudart.so.11.0"],
        "cublas": ["cublas.so.11", "cublasLt.so.11"],
        "cufft": ["cufft.so.10"],
        "cusolver": ["cusolver.so.11"],
        "cusparse": ["cusparse.so.11"],
    },
    12: {
        "cuda_runtime": ["cudart.so.12"],
        "cublas": ["cublas.so.12", "cublasLt.so.12"],
        "cufft": ["cufft.so.11"],
        "cusolver": ["cusolver.so.11"],
        "cusparse": ["cusparse.so.12"],
        "nvjitlink": ["nvJitLink.so.12"],
    },
    13: {
        "cuda_runtime": ["cudart.so.13"],
        "cublas": ["cublas.so.13", "cublasLt.so.13"],
        "cufft": ["cufft.so.12"],
        "cusolver": ["cusolver.so.12"],
        "cusparse": ["cusparse.so.12"],
        "nvjitlink": ["nvJitLink.so.13"],
    },
}
PARTS = [*SONAMES[12], "cudnn", "nccl", "cu13"]
OPENS = "#include <dlfcn.h>\nint opens(const char *name) { return dlopen(name, RTLD_NOW) != 0; }"


def nvidia_library(name, cuda):
    """nvJitLink has a symbol for each minor release up to its own, and cuSPARSE needs that of its own."""
    major, minor = map(int, cuda.split(".")[:2])
    symbols = tuple(f"__nvJitLinkComplete_{major}_{earlier}" for earlier in range(minor + 1))
    linker = f"libnvJitLink.so.{major}"
    if name.startswith("libnvJitLink"):
        return library(name, symbols, version=name)
    if name.startswith("libcusparse") and major >= 12:
        needs = ((linker, nvidia_library(linker, cuda)),)
        return library(name, (), needs, symbols[-1:], runpath="$ORIGIN:$ORIGIN/../../nvjitlink/lib")
    return library(name, runpath="$ORIGIN")


class Machine:
    """With an empty venv. Paths are as seen from inside."""

    def __init__(self, root, driver="550.54.15", gpus=("NVIDIA GeForce RTX 3090",), site=SITE):
        self.root, self.site, self.env = root, site, {"PATH": "/venv/bin:/usr/bin"}
        self.python = "/venv/bin/python"
        self.write("/usr/bin/python3.11", library("python"))
        self.link(self.python, "/usr/bin/python3.11")
        self.write(
            "/venv/pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = false\nversion = 3.11.8\n"
        )
        self.write("/etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n")
        self.write("/etc/ld.so.conf.d/x86_64-linux-gnu.conf", f"# Multiarch support\n{SYSTEM}\n")
        for index, model in enumerate(gpus):
            self.write(
                f"/proc/driver/nvidia/gpus/0000:0{index}:00.0/information",
                f"Model: \t\t {model}\nGPU UUID: \t GPU-a{index}\n",
            )
            self.write(f"/dev/nvidia{index}", mode=0o666)
        if driver:
            self.write(
                "/proc/driver/nvidia/version",
                f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {driver}  Tue Mar  5\n",
            )
            for node in ("nvidiactl", "nvidia-uvm"):
                self.write(f"/dev/{node}", mode=0o666)
            for name in ("libcuda", "libnvidia-ml"):
                self.versioned(SYSTEM, f"{name}.so.1", driver)

    def at(self, path):
        return self.root / str(path).lstrip("/")

    def write(self, path, content=b"", mode=0o755):
        self.at(path).parent.mkdir(parents=True, exist_ok=True)
        self.at(path).unlink(missing_ok=True)
        self.at(path).write_bytes(content if isinstance(content, bytes) else content.encode())
        self.at(path).chmod(mode)
        return path

    def link(self, path, target):
        self.at(path).parent.mkdir(parents=True, exist_ok=True)
        self.at(path).unlink(missing_ok=True)
        self.at(path).symlink_to(target)

    def remove(self, pattern):
        for path in self.root.glob(pattern.lstrip("/")):
            subprocess.run(["rm", "-r", path], check=True)

    def versioned(self, folder, soname, version, content=None):
        full = f"{soname.partition('.so')[0]}.so.{version}"
        self.write(f"{folder}/{full}", content or library(soname))
        self.link(f"{folder}/{soname}", full)
        return f"{folder}/{soname}"

    def ldconfig(self):
        """Where this user may not chroot, there is no cache, and the doctor goes by the configuration."""
        with contextlib.suppress(OSError):
            subprocess.run(["/sbin/ldconfig", "-r", self.root], capture_output=True)

    def distribution(self, name, version, files=None, requires=()):
        folder = f"{self.site}/{name.replace('-', '_')}-{version}.dist-info"
        for path, content in (files or {}).items():
            self.write(f"{self.site}/{path}", content)
        self.write(
            f"{folder}/RECORD",
            "".join(f"{path},sha256=x,{len(content)}\n" for path, content in (files or {}).items()),
        )
        self.write(f"{folder}/METADATA", "".join(f"Requires-Dist: {line}\n" for line in requires))

    def wheels(self, cuda, cudnn):
        major = int(cuda.split(".")[0])
        for part, names in SONAMES[major].items():
            folder, suffix = ("cu13", "") if major == 13 else (part, f"-cu{major}")
            files = {f"nvidia/{folder}/lib/lib{name}": nvidia_library(f"lib{name}", cuda) for name in names}
            self.distribution(f"nvidia-{part}{suffix}", cuda, files)
        parts = [
            f"libcudnn{part}.so.{cudnn[0]}" for part in ("", "_cnn_infer" if cudnn[0] == "8" else "_cnn")
        ]
        for part, version, names in (("cudnn", cudnn, parts), ("nccl", "2.19.3", ["libnccl.so.2"])):
            files = {f"nvidia/{part}/lib/{name}": nvidia_library(name, cuda) + bytes(major) for name in names}
            self.distribution(f"nvidia-{part}-cu{major}", version, files)

    def cudnn_9_20(self):
        """As NVIDIA's wheel for CUDA 13: its graph library names an engine that the wheel leaves out."""
        names = {
            "libcudnn.so.9": b"libcudnn_graph.so\0libcudnn_cnn.so\0",
            "libcudnn_cnn.so.9": b"",
            "libcudnn_graph.so.9": b"libcudnn_engines_tensor_ir.so\0",
        }
        files = {
            f"nvidia/cudnn/lib/{name}": library(name, source=OPENS, runpath="$ORIGIN") + text
            for name, text in names.items()
        }
        self.distribution("nvidia-cudnn-cu13", "9.20.0.48", files)

    def compiler(self, folder, version, libdevice=True):
        banner = f"Cuda compilation tools, release {version.rpartition('.')[0]}, V{version}"
        if libdevice:
            self.write(f"{folder}/nvvm/libdevice/libdevice.10.bc", b"BC")
        return self.write(f"{folder}/bin/ptxas", library("ptxas") + banner.encode() + b"\0")

    def toolkit(self, cuda, folder=None):
        folder = folder or f"/usr/local/cuda-{cuda}"
        for name in (f"lib{name}" for names in SONAMES[int(cuda[:2])].values() for name in names):
            self.write(f"{folder}/lib64/{name}", nvidia_library(name, cuda))
        return f"{folder}/lib64"

    def tensorflow(
        self, version, cuda=None, cudnn="8", finds_wheels=True, code="'sm_60', 'sm_70', 'sm_80', 'compute_90'"
    ):
        """Importing it opens the libraries as TensorFlow does, and `missing` lists those that failed."""
        pairs = {
            "cuda_compute_capabilities": f"[{code}]",
            "cuda_version": repr(cuda),
            "cudnn_version": repr(cudnn),
        }
        info = "".join(f"('{key}', {value}), " for key, value in pairs.items()) * bool(cuda)
        runpath = ":".join(
            ["$ORIGIN", *(f"$ORIGIN/../nvidia/{part}/lib" for part in PARTS[:-1] if finds_wheels)]
        )
        names = (
            [f"lib{name}" for names in SONAMES[int(cuda[:2])].values() for name in names if "Jit" not in name]
            if cuda
            else []
        )
        files = {
            "tensorflow/python/platform/build_info.py": "build_info = collections.OrderedDict("
            f"[{info}('is_cuda_build', {bool(cuda)})])\n",
            "tensorflow/libtensorflow_framework.so.2": library(
                "libtensorflow_framework.so.2", source=OPENS, runpath=runpath
            ),
            "tensorflow/__init__.py": "import ctypes\n"
            "own = ctypes.CDLL(__path__[0] + '/libtensorflow_framework.so.2')\n"
            f"names = {[*names, f'libcudnn.so.{cudnn}', 'libcuda.so.1']}\n"
            "missing = [name for name in names if not own.opens(name.encode())]\n",
        }
        self.distribution("tensorflow", version, files)

    def torch(self, version, cuda=None, code="sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90", cudnn="9.1.0.70"):
        files = {
            "torch/version.py": f"__version__ = '{version}'\ndebug = False\ncuda: Optional[str] = {cuda!r}\n"
        }
        if cuda:
            names = SONAMES[int(cuda[:2])]
            needs = (
                *(f"lib{name}" for part in names if part != "nvjitlink" for name in names[part]),
                f"libcudnn.so.{cudnn[0]}",
                "libnccl.so.2",
            )
            rpath = ":".join(
                f"$ORIGIN/../../nvidia/{part}/lib" for part in (PARTS[-3:] if cuda >= "13" else PARTS[:-1])
            )
            for name in ("libtorch_global_deps.so", "libtorch_cuda.so"):
                files[f"torch/lib/{name}"] = library(name, (), needs, rpath=rpath)
            files["torch/lib/libtorch_python.so"] = library("libtorch_python.so") + f"\0{code}\0".encode()
            files["torch/__init__.py"] = (
                "import ctypes\nctypes.CDLL(__path__[0] + '/lib/libtorch_global_deps.so')\n"
            )
        is_pypis = cuda and ".nv" not in version
        self.distribution(
            "torch",
            version.partition("+")[0],
            files,
            [f"nvidia-cudnn-cu{cuda[:2]}=={cudnn}"] if is_pypis else [],
        )

    def jax(self, version, cuda_major=None, cudnn=">=9.1"):
        self.distribution("jaxlib", version, {"jaxlib/xla_extension.so": library("xla_extension.so")})
        if cuda_major:
            rpath = ":".join(f"$ORIGIN/../../nvidia/{part}/lib" for part in PARTS[:-1])
            files = {
                f"jax_plugins/xla_cuda{cuda_major}/xla_cuda_plugin.so": library(
                    "xla_cuda_plugin.so", rpath=rpath
                )
            }
            self.distribution(
                f"jax-cuda{cuda_major}-plugin",
                version,
                files,
                [f'nvidia-cudnn-cu{cuda_major}<10.0,{cudnn}; extra == "with-cuda"'],
            )

    def doctor(self, *flags, **env):
        variables = [word for item in {**self.env, **env}.items() for word in ("--env", "=".join(item))]
        return doctor("--root", self.root, "--python", self.python, *variables, *flags)


class LiveEnvironment(Machine):
    """A real venv of this Python, in which the stand-in frameworks can be imported."""

    def __init__(self, folder):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        self.root, self.python = Path("/"), folder / "venv/bin/python"
        (self.site,) = (folder / "venv/lib").glob("*/site-packages")


def doctor(*flags, env=None):
    """The report, with its `errors` apart. Its verdict and the exit status must agree."""
    result = covey("doctor", "--json", *flags, status=(0, 1), env=env)
    report = json.loads(result.stdout)
    report["errors"] = [finding for finding in report["findings"] if finding["severity"] == "error"]
    assert (
        (report["verdict"] == "fault")
        == bool(report["errors"])
        == (result.returncode == 1 or ("--undo" in flags and bool(report["errors"])))
    )
    assert all(finding["fix"] for finding in report["errors"])
    return report


def codes(report, severity="error"):
    return [finding["code"] for finding in report["findings"] if finding["severity"] == severity]


def snapshot(folder):
    """Every entry's mode, and its bytes or its target."""
    return {
        path: (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in folder.rglob("*")
    }
