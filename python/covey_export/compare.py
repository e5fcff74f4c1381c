"""An export is one trace of a module. This takes it only if it goes on computing what the module does."""

from __future__ import annotations

from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_leaves

from covey_export import blame
from covey_export.eager import Eager
from covey_export.examples import Example
from covey_export.gradient_code import GradientCode
from covey_export.places import Place, module_name
from covey_export.python_state import changed, find_state, generator_marks, jump_ahead
from covey_export.refusal import Untraceable, refuse_trace
from covey_export.replay import Replay, place_of_node
from covey_export.trial import Difference, Step, Trial

# Activations in one step. It keeps a large model's check short, and lets a small one try a large batch.
MOST_VALUES = 2**22
LARGEST_BATCH = 1031
JUMPS = [10**power - 1 for power in (1, 2, 3, 4, 5, 6, 9)]
MOST_NAMED = 4

HELD = "which the exported graph holds as a constant"
STATE_HINT = "compute the output from the input, parameters and buffers alone"


class DiffersInEvaluation(Untraceable):
    """A second trace, in eval mode, may mend that."""


class Comparison:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.model, self.batch = trial, trial.eager.model, trial.replay.batch
        results = tree_leaves(
            [node.meta.get("val") for node in trial.replay.graph.nodes if node.op == "call_function"]
        )
        values = sum(result.numel() for result in results if isinstance(result, torch.Tensor))
        self.largest = min(MOST_VALUES * self.batch // max(values, 1), LARGEST_BATCH)
        self.usual = self.batch if self.batch <= max(self.largest, 4) else 2
        self.start = find_state(self.model)
        self.gradient_code = GradientCode(self.model)

    def run(self) -> None:
        with self.gradient_code.watch():
            if not self.check(Step(self.usual), optional=self.usual != self.batch):
                self.usual = self.batch  # the only size that this module takes
                self.check(Step(self.usual))
        if self.gradient_code.replacing:
            self.refuse_gradient("", self.gradient_code.replacing)
        self.check(Step(self.usual, training=False))
        self.check(Step(1, training=False), optional=True)
        other = 5 if self.usual == 3 else 3
        self.check(Step(other, inputs="positive"), optional=True)

        # More steps would slow the import of a large model, so there they need a reason.
        if self.largest <= other and not self.gradient_code.found and not self.moving_state():
            return
        self.check(Step(self.usual, training=False, inputs="large"))
        for size in (1, max(self.largest, other)):
            self.check(Step(size, gradient_scale=0), optional=True)
        # A hook or a Function may act only on extreme values, as clipping does.
        for scale in (2**-20, 2**20) if self.gradient_code.found else ():
            for size in (self.usual, other):
                self.check(Step(size, inputs="large", gradient_scale=scale), optional=True)
                self.check(Step(size, gradient_scale=scale), optional=True)
        if self.moving_state():
            self.check_counters()

    def moving_state(self) -> list[str]:
        return changed(self.start, find_state(self.model))

    def check_counters(self) -> None:
        """A counter may matter only after thousands of steps, or never."""
        before = find_state(self.model)
        self.check(Step(self.usual))
        after = find_state(self.model)
        # What was set only once, such as a cached size, is no counter.
        counters = [
            name
            for name in changed(before, after)
            if name in before and not torch.is_tensor(after[name].value)
        ]
        for steps in JUMPS if counters else ():
            for name in counters:
                jump_ahead(before[name], after[name], steps)
            for training in (True, True, False):
                self.check(Step(self.usual, training), optional=True)

    def run_eager(self, step: Step, optional: bool) -> Any:
        """None for an optional step that the module itself cannot take, as when it fixes the batch size."""
        try:
            self.trial.prepare(step)
            output = self.trial.run_eager()
            if step.inputs != "normal" or output.isfinite().all():
                return output
            # NaNs, as from a logarithm, would hide any difference.
            self.trial.undo_eager()
            self.trial.prepare(step._replace(inputs="positive"))
            return self.trial.run_eager()
        except Exception:
            if step.inputs != "example":  # drawn values may be no valid indices
                return self.run_eager(step._replace(inputs="example"), optional)
            if not optional:
                raise
            return None

    def check(self, step: Step, optional: bool = False) -> bool:
        """Returns whether the step could be taken."""
        generators = generator_marks(self.start)
        expected = self.run_eager(step, optional)
        if expected is None:
            return False
        drawn = torch.get_rng_state() if not step.training and self.has_drawn() else None
        try:
            difference = self.trial.compare(expected)
        except Exception:
            if step.size == self.batch:
                raise
            # At 1, a squeeze removes the batch axis in PyTorch. The engine keeps it.
            if step.size == 1:
                return False
            self.refuse_batch_size(place_of_node(self.trial.replay.node), step)
        if drawn is not None and not torch.equal(drawn, torch.get_rng_state()):
            self.refuse_draws_in_evaluation()
        for name, mark in generator_marks(self.start).items():
            if generators.get(name, mark) != mark:
                self.refuse_foreign_draws(name)
        if difference:
            self.explain(difference, step)
        return True

    def has_drawn(self) -> bool:
        return not torch.equal(
            torch.get_rng_state(), torch.Generator().manual_seed(self.trial.seed).get_state()
        )

    def explain(self, difference: Difference, step: Step) -> NoReturn:
        trial = self.trial
        moving = self.moving_state()
        if difference.kind == "gradient":
            causes = self.gradient_code.replacing or list(self.gradient_code.found.values())
            if moving and not causes:
                self.refuse_state(moving)
            self.refuse_gradient(difference.tensor, causes)
        if difference.kind == "state":
            path, _, key = difference.tensor.rpartition(".")
            owner = module_name(path, type(self.model.get_submodule(path)).__name__)
            refuse_trace(
                f"a training step changes '{key}' of {owner} in a way that the exported graph does not hold",
                "leave parameters to the optimiser and buffers to BatchNorm",
            )
        trial.prepare(trial.step)
        place = blame.first_difference(self.model, trial.replay, trial.run_eager, trial.run_graph)
        # If the step that agreed at first still does, then the cause is what this one does differently.
        is_usual = step.training and step.size == self.usual
        if not is_usual and not trial.compare(self.run_eager(Step(self.usual), False)):
            if step.size != self.usual:
                self.refuse_batch_size(place, step)
            raise DiffersInEvaluation(
                f"{place} computes something else in evaluation than the graph",
                "return the same tensors in both modes, and keep BatchNorm and dropout off in evaluation",
            )
        if moving:
            self.refuse_state(moving)
        if self.usual != self.batch:
            self.refuse_batch_size(place, step)
        refuse_trace(f"{place} depends on something other than its input and tensors, {HELD}", STATE_HINT)

    def refuse_state(self, names: list[str]) -> NoReturn:
        def marks() -> list[Any]:
            slots = find_state(self.model)
            return [slots[name].mark for name in names if name in slots]

        place = blame.line_that_changes(self.model, marks, self.trial.run_eager)
        listed = ", ".join(list(dict.fromkeys(name.partition("[")[0] for name in names))[:MOST_NAMED])
        refuse_trace(
            f"{place} has Python state that changes from step to step ({listed}), {HELD}", STATE_HINT
        )

    def refuse_batch_size(self, place: Place, step: Step) -> NoReturn:
        refuse_trace(
            f"{place} uses the batch size as a number, so the graph exported with a batch of {self.batch} "
            f"is wrong for a batch of {step.size}",
            "use len(x) or x.size(0) only as a size in a view",
        )

    def refuse_gradient(self, name: str, causes: list[str]) -> NoReturn:
        causes = sorted(dict.fromkeys(causes), key=lambda cause: f"the parameter {name}" not in cause)
        lost = "; or ".join(causes[:MOST_NAMED]) or f"whatever changes it in {blame.whole_model(self.model)}"
        refuse_trace(
            f"the gradient{name and ' of ' + name} would not be PyTorch's, since an export drops {lost}",
            "get that gradient from plain ops and detach(), as 2 * x.detach() - x reverses one, or from "
            "local.clip",
        )

    def refuse_draws_in_evaluation(self) -> NoReturn:
        torch.default_generator.manual_seed(self.trial.seed)
        place = blame.line_that_changes(self.model, self.has_drawn, self.trial.run_eager)
        refuse_trace(
            f"{place} keeps dropout on in evaluation, where the engine has none",
            "use nn.Dropout, or pass training=self.training",
        )

    def refuse_foreign_draws(self, name: str) -> NoReturn:
        place = blame.line_that_changes(
            self.model, lambda: generator_marks(self.start)[name], self.trial.run_eager
        )
        refuse_trace(
            f"{place} draws from {name}, and the exported graph holds one draw for ever",
            "use torch.randn_like, dropout, stochastic depth or data.augment",
        )


def require_same(eager: Eager, program: Any, example: Example) -> None:
    """Refuses, naming the module and the cause. It moves the weights, so save the program first."""
    names = program.graph_signature.user_inputs
    inputs = [
        node for node in program.graph.nodes if node.name in names and torch.is_tensor(node.meta.get("val"))
    ]
    Comparison(Trial(eager, Replay(program, inputs), example)).run()
