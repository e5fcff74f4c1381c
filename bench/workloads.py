"""What is timed, and for how long."""

from dataclasses import dataclass, replace

MNIST_FILES = ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz", "train-writers.npy")


@dataclass(frozen=True)
class Length:
    """Of one process, the same for every contestant."""

    rounds: int
    warm_up: int = 0  # first rounds, which only the whole-process time counts


@dataclass(frozen=True)
class Workload:
    """One local epoch of plain SGD; or, with `test_examples`, an evaluation in place of each round."""

    name: str
    model: str
    shape: tuple[int, ...]
    classes: int
    clients: int
    cohort: int
    examples: int  # of each client, where the data is made up
    batch: int
    lr: float
    lengths: dict[str, Length]  # by device
    exported: bool = False  # whether Covey gets the model as a .pt2
    real: bool = False  # MNIST, by writer
    test_examples: int = 0
    by_position: bool = False  # a label for each token or pixel

    @property
    def evaluates(self) -> bool:
        return self.test_examples > 0


# A CPU's long rounds need no warm-up, since the rivals compile and start their workers beforehand.
WRITERS_100 = Workload(
    "writers-100",
    "fedavg-cnn",
    (1, 28, 28),
    classes=10,
    clients=100,
    cohort=100,
    examples=112,
    batch=16,
    lr=0.05,
    lengths={"cpu": Length(1), "cuda": Length(8, 2)},
)
WRITERS_2 = replace(
    WRITERS_100, name="writers-2", cohort=2, lengths={"cpu": Length(11, 1), "cuda": Length(100, 10)}
)
CIFAR_50 = Workload(
    "cifar-50",
    "dropout-cnn",
    (3, 32, 32),
    classes=10,
    clients=1000,
    cohort=50,
    examples=50,
    batch=10,
    lr=0.05,
    lengths={"cpu": Length(2), "cuda": Length(12, 2)},
    exported=True,
)
RESNET_10 = Workload(
    "resnet-10",
    "resnet18-gn",
    (3, 24, 24),
    classes=100,
    clients=100,
    cohort=10,
    examples=100,
    batch=20,
    lr=0.01,
    lengths={"cpu": Length(2), "cuda": Length(10, 2)},
)


def evaluation_of(workload: Workload) -> Workload:
    """Covey evaluates only after a round, so it gets the smallest there is."""
    lengths = {"cpu": Length(2), "cuda": Length(50)}
    name = f"evaluate-{workload.model}"
    return replace(workload, name=name, clients=1, cohort=1, examples=1, test_examples=10000, lengths=lengths)


def rehearsal_of(workload: Workload) -> Workload:
    """Small enough for the stand-in, which a ResNet is not."""
    return replace(
        workload,
        model="fedavg-cnn" if workload.model == RESNET_10.model else workload.model,
        shape=workload.shape if workload.by_position else (workload.shape[0], 8, 8),
        clients=min(workload.clients, 2),
        cohort=1,
        examples=min(workload.examples, 2),
        batch=2,
        test_examples=min(workload.test_examples, 2),
        lengths=dict.fromkeys(workload.lengths, Length(1)),
    )


WORKLOADS = {
    workload.name: workload
    for workload in (
        WRITERS_2,
        WRITERS_100,
        replace(WRITERS_100, name="real-writers-100", real=True),
        CIFAR_50,
        RESNET_10,
        evaluation_of(WRITERS_100),
        evaluation_of(CIFAR_50),
    )
}

SHAKESPEARE_10 = Workload(
    "shakespeare-10",
    "char-lstm",
    (80,),
    classes=90,
    clients=100,
    cohort=10,
    examples=32,
    batch=4,
    lr=1,
    lengths={"cpu": Length(2), "cuda": Length(10, 2)},
    by_position=True,
)
ONE_ROUND = {"cpu": Length(1), "cuda": Length(6, 2)}

# These take longer, so they run only if named.
ALL_WORKLOADS = WORKLOADS | {
    workload.name: workload
    for workload in (
        SHAKESPEARE_10,
        replace(
            SHAKESPEARE_10,
            name="stackoverflow-100",
            model="word-transformer",
            shape=(20,),
            classes=10004,
            cohort=100,
            batch=16,
            lr=0.3,
            lengths=ONE_ROUND,
        ),
        replace(
            SHAKESPEARE_10,
            name="lora-16",
            model="distilgpt2-lora",
            shape=(64,),
            classes=50257,
            clients=16,
            cohort=16,
            examples=8,
            batch=2,
            lr=0.01,
            lengths=ONE_ROUND,
            exported=True,
        ),
        replace(
            SHAKESPEARE_10,
            name="unet-4",
            model="unet",
            shape=(1, 128, 128),
            classes=2,
            clients=4,
            cohort=4,
            examples=16,
            lr=0.05,
            exported=True,
        ),
    )
}
