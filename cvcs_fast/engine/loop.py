"""The loop that training and adaptation share.

A step's samples and noise follow from the seed and the step's number, so a run's whole state is its
weights, its optimiser and that number.
"""

import copy
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

import torch
from torch.utils.data import Dataset

from ..data import Batch, Scene
from ..models import CVCS, ModelConfig
from ..models.storage import require_finite_weights
from ..runtime.interrupts import Interrupted, Interrupts
from ..runtime.progress import progress_bar
from .config import LoopConfig
from .evaluation import evaluate
from .folder import CHECKPOINT, MODEL, RunFolder
from .journal import Journal
from .learner import Learner
from .loading import Loaded, load
from .objectives import Objective
from .world import World

logger = logging.getLogger(__name__)
MAX_SKIPPED = 25  # steps in a row that are not finite; float16's scale may need 16 to settle


class Trained(NamedTuple):
    model: CVCS  # as it was saved
    scores: dict[str, Any] | None  # of `evaluate` on held-out frames, if there are any


class Stage(NamedTuple):
    objective: Callable[[CVCS], Objective]
    samples: Callable[[Objective, int], Sequence[Dataset[Batch]]]  # so many of each kind of data
    steps: int


class Job(NamedTuple):
    model: ModelConfig
    start: Callable[[CVCS], object]  # gives a new run its weights
    stages: Sequence[Stage]  # only the last one trains the whole model
    shown: Sequence[Scene]  # labelled scenes to draw, if none are held out
    held_out: Callable[[], Sequence[Scene]] = tuple


def run_job(folder: RunFolder, config: LoopConfig, job: Job, world: World) -> Trained:
    """Starts it in `folder`, or resumes it there."""
    with closing(_Run(folder, config, job, world)) as run:
        with Interrupts() as interrupts:
            first = 0
            for stage in job.stages:
                run.take_stage(stage, range(first, first := first + stage.steps), interrupts)
        return run.finish()


class _Run:
    def __init__(self, folder: RunFolder, config: LoopConfig, job: Job, world: World) -> None:
        self.folder, self.config, self.job, self.world = folder, config, job, world
        self.last = sum(stage.steps for stage in job.stages)
        self.whole_from = self.last - job.stages[-1].steps
        self.per_step = config.samples_per_step(world.size)
        self.resumed, folder.checkpoint = folder.checkpoint, None  # freed once it is loaded

        with self._seeded():
            self.model = CVCS(
                job.model, view_chunk=config.run.view_chunk, backend=config.run.backend
            )
        self.average = copy.deepcopy(self.model).requires_grad_(False).eval()
        self.step, length = 0, 0
        if self.resumed:
            self.model.load_state_dict(self.resumed["model"])
            self.average.load_state_dict(self.resumed["average"])
            self.step, length = self.resumed["step"], self.resumed["journal"]
            if world.leads:
                logger.info(
                    "%s is at step %s of %s", folder.path, f"{self.step:,}", f"{self.last:,}"
                )
        elif world.leads:  # the others get the weights when a stage starts
            job.start(self.model)
            if self.whole_from:
                steps = f"{self.whole_from:,}", f"{job.stages[-1].steps:,}"
                logger.info("%s steps of pretraining (pretrain_steps), then %s of training", *steps)
        self.model.to(world.device)
        self.average.to(world.device)
        if config.run.compile:
            if not config.merge_patches:  # whose shapes change
                self.model.decoder.compile(dynamic=False)
            if not job.model.dropout:  # whose seeds would make it compile anew at every step
                self.model.extractor.compile(dynamic=False)
        self.journal = Journal(folder.path, config, self.step, length) if world.leads else None
        self.held_out = job.held_out()
        self.saved_at, self.skipped, self.sound = time.monotonic(), 0, True

    def close(self) -> None:
        if self.journal:
            self.journal.close()

    def take_stage(self, stage: Stage, steps: range, interrupts: Interrupts) -> None:
        if self.step not in steps:
            return
        with self._seeded():
            objective = stage.objective(self.model)
        settings = self.config.optimizer, self.config.run.precision, self.world
        learner = Learner(objective, self.model.extractor, *settings)
        if self.resumed and self.step > steps.start:
            learner.load_state_dict(self.resumed["learner"])
        self.resumed = None

        samples = stage.samples(objective, self.last * self.per_step)
        batches = (
            indices for step in range(self.step, steps.stop) for indices in self._indices(step)
        )
        workers = self.world.workers(self.config.run.workers)
        with (
            self.world.beside(workers),
            closing(load(samples, batches, workers, self.world.device)) as loaded,
            progress_bar(
                objective.name, len(steps), self.world.leads, self.step - steps.start
            ) as bar,
        ):
            try:
                while self.step in steps:
                    self._take_step(learner, loaded, steps, interrupts, bar)
            except Exception as error:
                if self.sound:  # bad data or a dead worker should not cost the steps before
                    with suppress(OSError, ValueError):
                        self._save(learner)
                        if interrupts.received:  # the signal reached the workers too
                            raise self._stopped() from error
                raise

    def _stopped(self) -> Interrupted:
        return Interrupted(f"stopped at step {self.step:,}; the same command resumes")

    def _indices(self, step: int) -> list[range]:
        """This rank's samples, for each pass of a step."""
        batch, passes = self.config.batch, self.config.accumulate
        first = step * self.per_step + self.world.rank * batch * passes
        return [range(first + n * batch, first + (n + 1) * batch) for n in range(passes)]

    def _take_step(
        self,
        learner: Learner,
        loaded: Iterator[Loaded],
        steps: range,
        interrupts: Interrupts,
        bar: Any,
    ) -> None:
        began, passes = time.monotonic(), []
        for indices in self._indices(self.step):
            if isinstance(batches := next(loaded), Exception):
                raise batches
            passes.append((batches, [self.config.seed << 64 | index for index in indices]))
        waited = time.monotonic() - began
        figures = learner.differentiate(passes) / self.world.size

        # One sum tells every rank the same: the figures, and whether to stop or to save.
        overdue = time.monotonic() - self.saved_at >= self.config.run.checkpoint_seconds
        wishes = torch.tensor([interrupts.received, overdue]).to(figures, non_blocking=True)
        loss, error, norm, stops, saves = self.world.add_up(torch.cat([figures, wishes])).tolist()
        finite = math.isfinite(loss + norm)
        rate = self.config.optimizer.rate(self.step - steps.start, len(steps))

        self.sound = False  # until the step is whole, and while steps are being skipped
        learner.update(rate, finite)
        self._follow(self.step - self.whole_from)
        self.step, self.skipped = self.step + 1, 0 if finite else self.skipped + 1
        if self.journal:
            row = {
                "step": self.step,
                "stage": learner.objective.name,
                "lr": learner.rates[1] * rate,
            }
            row |= (
                {"loss": loss, "count_error": error, "gradient_norm": norm}
                if finite
                else {"loss": None}
            )
            self.journal.add(row | {"seconds": time.monotonic() - began, "data_seconds": waited})
        self.sound = finite
        bar.set_postfix_str(f"loss {loss:.3g}", refresh=False)
        bar.update()

        # Gradients may overflow while float16's scale settles, but a loss that does has diverged.
        diverged = self.skipped > 2 and not math.isfinite(loss)
        ends = stops or self.step == steps.stop
        if self.skipped >= MAX_SKIPPED or (ends and diverged):
            raise RuntimeError(
                f"the loss or its gradient was not finite in the {self.skipped} steps up to "
                f"{self.step:,}, which were not saved; try a lower optimizer.lr, or optimizer.clip"
            )
        if ends or (saves and finite):
            self._save(learner)
            self.saved_at = time.monotonic()
        if stops:
            raise self._stopped()
        if saves and finite:
            self._draw()

    @torch.no_grad()
    def _follow(self, step: int) -> None:
        """Moves the average towards the model: at once until multi-view `step` 0, then slowly."""
        decay = min(self.config.optimizer.average, max(step, 0) / (max(step, 0) + 9))
        torch._foreach_lerp_(
            list(self.average.parameters()), list(self.model.parameters()), 1 - decay
        )

    def _save(self, learner: Learner) -> None:
        if self.journal is None or not self.step:  # with no work to keep, the folder stays free
            return
        state = {"model": self.model.state_dict(), "average": self.average.state_dict()}
        require_finite_weights(self.folder.path / CHECKPOINT, learner.objective.state_dict())
        progress = {
            "step": self.step,
            "journal": self.journal.file.length,
            "learner": learner.state_dict(),
        }
        self.folder.write(CHECKPOINT, state | progress)
        if self.whole_from < self.step < self.last:  # `finish` writes the last
            self.average.save(self.folder.path / MODEL)

    def _draw(self) -> None:
        if self.journal is None:
            return
        from . import pictures  # Matplotlib is slow to import

        try:
            pictures.draw_curves(self.folder.path / "loss.png", self.journal.curves)
            if self.step > self.whole_from:
                shown = self.held_out or self.job.shown, self.config.sampling(self.job.model)
                pictures.draw_predictions(
                    self.folder.path / "predictions.png", self.average, *shown
                )
        except OSError as error:  # no picture is worth the run
            logger.warning("%s", error)

    def finish(self) -> Trained:
        if self.world.leads:
            self.average.save(self.folder.path / MODEL)
        self._draw()
        if self.journal and (skipped := self.journal.skipped):
            logger.warning("%d of %d steps were not finite, and were skipped", skipped, self.last)
        scores = None
        if self.held_out:
            where: dict[str, Any] = {
                "device": self.config.run.device,
                "workers": self.config.run.workers,
            }
            scores = evaluate(
                self.average, self.held_out, views=self.config.views, draws=1, **where
            )
        if self.journal and scores:
            overall = {name: value for name, value in scores.items() if name != "scenes"}
            self.journal.add({"step": self.step, "stage": "held out"} | overall)
        return Trained(self.average.requires_grad_(), scores)

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """For making weights, on the CPU, without touching the caller's random numbers."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.config.seed)
            yield
