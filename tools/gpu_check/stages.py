"""Every step, with the most valuable first."""

from dataclasses import dataclass
from functools import partial

from gpu_check import checks, suites, timings
from gpu_check.step import Step
from rivals import RIVALS
from workloads import WORKLOADS

TARGETED = ("writers-100", "cifar-50", "writers-2", "resnet-10")
# The likeliest winners, by reasoning alone. Graphs are cheap to try, and the others compile for long.
LIKELIEST = [
    *((workload, rival) for workload in TARGETED for rival in ("torch-vmap-graph", "torch-loop-graph")),
    ("writers-100", "jax-scan"),
    ("cifar-50", "jax-scan"),
    ("writers-100", "torch-vmap-compiled"),
]
THEN_LIKELIEST = [
    "torch-vmap-compiled",
    "jax-scan",
    "torch-loop-compiled",
    "torch-vmap-graph",
    "torch-loop-graph",
]


@dataclass(frozen=True)
class Stage:
    name: str
    seconds: float  # its limit, which is less than the sum of its steps'
    steps: list[Step]
    by_default: bool = True


def sanitizer_steps() -> list[Step]:
    tools = ("memcheck", "racecheck")
    ops = "*Gradients*cuda*:cuda_shapes*:*LargeProduct*cuda*"
    return [
        # The self-check reaches every kernel.
        *(Step(f"{tool}/self-check", 35, partial(suites.run_gtests, "SelfCheck*", tool)) for tool in tools),
        Step("memcheck/job", 25, partial(suites.sanitize_job, "memcheck")),
        *(Step(f"{tool}/ops", 60, partial(suites.run_gtests, ops, tool)) for tool in tools),
    ]


def extra_steps() -> list[Step]:
    ranks, bench = "tests/cli/test_ranks.py", "tests/pytorch/test_bench.py"
    beside_pytorch = f"tests/pytorch tests/slow --ignore {bench} --ignore tests/pytorch/test_check_gpu.py"
    suite = partial(partial, suites.run_pytest)
    return [
        Step("busy", 60, checks.compare_busy_shares),
        Step("models", 120, suite("tests/cli/test_ops.py", "cuda", "cuda and softmaxes")),
        Step(
            "ranks",
            60,
            suite(ranks, "real_gpu and not gpus", "real_gpu and logistic-ranks", tools=("mpirun",)),
        ),
        Step("two-gpus", 60, suite(ranks, "real_gpu and gpus", "real_gpu and logistic-gpus")),
        Step(
            "pytorch",
            300,
            suite(
                beside_pytorch, "cuda or writers or random", "logistic-cuda", modules=("torch", "safetensors")
            ),
        ),
        Step("agreement", 420, suite(bench, "cuda", "torch-loop-fedavg-cnn-cpu", modules=("torch",))),
        Step("overhead", 180, timings.measure_overheads),
    ]


def all_stages(workloads: list[str]) -> list[Stage]:
    inputs = Step("inputs", 60, timings.write_inputs)
    tune = {name: Step(f"tune/{name}", 45, partial(timings.tune, name), (inputs,)) for name in workloads}
    tuned = {
        name: Step(f"tuned/{name}", 30, partial(timings.time_covey, name, True), (inputs, tune[name]))
        for name in workloads
    }

    def rival_steps(pairs: list[tuple[str, str]], seconds: float, trial_seconds: float) -> list[Step]:
        return [
            Step(
                f"{rival}/{name}",
                seconds,
                partial(timings.time_rival, name, rival, trial_seconds),
                (tuned[name],),
                once=True,
            )
            for name, rival in pairs
            if name in workloads
        ]

    first = [
        Step("card", 15, checks.describe_card),
        *(
            Step(f"self-check/{each}", 15, partial(checks.self_check, each))
            for each in ("fp32", "tf32", "bf16")
        ),
        Step("writers/accuracy", 30, checks.writers_learn),
        Step("writers/same-bytes", 40, checks.writers_repeat),
        inputs,
        *(
            Step(f"check/{name}/{precision}", 30, partial(timings.check, name, precision), (inputs,))
            for precision in ("bf16", "tf32")
            for name in workloads
        ),
        Step("ops", 75, partial(suites.run_gtests, "*cuda*:SelfCheck*", None)),
        Step("gpus", 15, checks.list_gpus),
        Step("doctor", 60, checks.consult_doctor),
        Step("pytorch-example", 75, checks.pytorch_example),
    ]
    speed = [
        *(
            Step(f"untuned/{name}", 20, partial(timings.time_covey, name, False), (inputs,))
            for name in workloads
        ),
        *(
            step
            for name in workloads
            for step in (
                tune[name],
                tuned[name],
                Step(f"profile/{name}", 20, partial(timings.profile, name), (inputs,)),
            )
        ),
        Step("tuned-writers", 60, checks.tuned_writers),
        *(
            Step(f"targets/{name}", 60, partial(timings.measure_target, name))
            for name in ("busy", "scaling", "pfl", "memory", "sweep")
        ),
    ]
    others = [
        (name, rival)
        for rival in dict.fromkeys([*THEN_LIKELIEST, *RIVALS])
        for name in dict.fromkeys([*TARGETED, *WORKLOADS])
        if RIVALS[rival].evaluates == WORKLOADS[name].evaluates and (name, rival) not in LIKELIEST
    ]
    return [
        Stage("first", 240, first),
        Stage("speed", 270, speed),
        Stage("sanitize", 100, sanitizer_steps()),
        Stage("rivals", 290, rival_steps(LIKELIEST, 100, 20)),
        Stage("more-rivals", 460, rival_steps(others, 300, 60), by_default=False),
        Stage("extra", 460, extra_steps(), by_default=False),
    ]
