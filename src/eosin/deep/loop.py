"""The one training loop. It knows examples, a loss and a score, and nothing of what they mean."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from eosin.core.arrays import Indices, Matrix
from eosin.core.errors import EosinError, count
from eosin.deep import hardware
from eosin.deep.checkpoint import load_checkpoint, save_checkpoint
from eosin.deep.plan import Plan
from eosin.deep.task import Task
from eosin.runtime import progress
from eosin.runtime.cache import fingerprint
from eosin.runtime.parallel import count_workers, parallel_map
from eosin.runtime.progress import log

LOOP_VERSION = 2
"""Raise this when training changes, so that older checkpoints are not continued."""
CHECKPOINT_SECONDS = 60
SETTLING_BATCHES = (2, 8)
UNTIMED_STEPS, TIMED_STEPS = 5, 5

_torch_lock = threading.RLock()


@dataclass
class _Progress:
    step: int = 0
    seconds: float = 0.0
    epoch_loss: float = 0.0
    curves: list[list[float]] = field(default_factory=list)
    best: dict[str, Any] | None = None

    @property
    def since_best(self) -> int:
        losses = [row[1] for row in self.curves]
        return len(losses) - 1 - int(np.argmin(losses)) if losses else 0


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Sole use of torch's generator and threads, which are then put back as the caller had them."""
    with _torch_lock, torch.random.fork_rng(devices=[]):
        threads = torch.get_num_threads()
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def train(task: Task, plan: Plan, seed: int = 0, workers: int | None = None) -> Matrix:
    """Train `task.network` in place, and leave it on the CPU.

    Returns a row for each epoch: training loss, held-out loss, held-out score, and the seconds
    spent so far. A run that the cache holds, whole or in part, is not repeated.
    """
    with seeded(seed), hardware.reusing_memory():
        try:
            return _Run(task, plan, seed, count_workers(workers)).finish()
        finally:
            task.network.zero_grad()
            task.network.cpu().eval()


def make_optimiser(network: Any, plan: Plan) -> Any:
    learning = [weights for weights in network.parameters() if weights.requires_grad]
    groups = [
        {
            "params": [weights for weights in learning if weights.ndim > 1],
            "weight_decay": plan.decay,
        },
        {"params": [weights for weights in learning if weights.ndim <= 1], "weight_decay": 0.0},
    ]
    if plan.optimiser == "rmsprop":
        # With torch's 0.99 and no correction for bias, the first steps are ten times the rate.
        return torch.optim.RMSprop(groups, plan.peak_rate, alpha=0.9, foreach=True)
    if plan.optimiser == "sgd":
        return torch.optim.SGD(groups, plan.peak_rate, momentum=0.9, foreach=True)
    kind = torch.optim.AdamW if plan.optimiser == "adamw" else torch.optim.Adam
    return kind(groups, plan.peak_rate, fused=True)


def _batch_norms(network: Any, learning: bool) -> list[Any]:
    layers = (part for part in network.modules() if getattr(part, "track_running_stats", False))
    return [x for x in layers if any(w.requires_grad for w in x.parameters()) == learning]


class _Run:
    def __init__(self, task: Task, plan: Plan, seed: int, workers: int) -> None:
        self.task, self.plan, self.seed, self.workers = task, plan, seed, workers
        self.device = hardware.selected_device()
        self.kind = hardware.training_type(self.device)
        self.network = task.network.to(self.device)
        for weights in self.network.parameters():
            if weights.ndim == 4:
                weights.data = weights.data.contiguous(memory_format=torch.channels_last)
        self.optimiser = make_optimiser(self.network, plan)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.kind == torch.float16)
        self.backward = hardware.Replayed(self._backward, self.device, task.static)
        self.batch = min(plan.batch, len(task.training))
        self.pieces = 1
        self.per_epoch = len(task.training) // self.batch
        self.steps = self.per_epoch * plan.epochs
        options = {name: getattr(plan, name) for name in Plan.__annotations__}
        if plan.can_continue:
            del options["epochs"]
        self.key = fingerprint(
            LOOP_VERSION, task.identity, task.training, task.held_out, options, seed
        )
        self.done = self._resume()
        self.started = time.perf_counter() - self.done.seconds
        self.saved = time.perf_counter()

    @property
    def is_over(self) -> bool:
        return self.done.step == self.steps or 0 < self.plan.patience <= self.done.since_best

    def finish(self) -> Matrix:
        first = self.done.step
        if not self.is_over:
            with progress.task("Training", self.steps - first) as advance:
                while not self.is_over:
                    self._epoch(first, advance)
            self._save()
        if self.done.best:
            self.network.load_state_dict(self.done.best)
        return np.array(self.done.curves)

    def _epoch(self, first: int, advance: progress.Advance) -> None:
        done = self.done
        epoch, start = divmod(done.step, self.per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(self.task.training)
        batches = order[: self.per_epoch * self.batch].reshape(self.per_epoch, self.batch)
        self.network.train()
        for layer in _batch_norms(self.network, learning=False):
            layer.eval()
        # Summed on the device, since reading a number back would stall it.
        loss = torch.tensor(done.epoch_loss, device=self.device)
        for tensors in self._read(enumerate(batches[start:], 1 + done.step)):
            loss += self._step(tensors)
            done.step += 1
            advance(1)
            self._estimate(done.step - first, loss)
            is_due = time.perf_counter() - self.saved > CHECKPOINT_SECONDS
            if is_due and done.step % self.per_epoch:
                done.epoch_loss = float(loss)
                self._save()
        self._settle_statistics(order)
        row = [float(loss) / self.per_epoch, *self._evaluate()]
        if not np.isfinite(row).all():
            raise EosinError(
                f"Training diverged in epoch {epoch + 1}, at a rate of {self.plan.peak_rate:g}. "
                f"Give the step '{self.plan.name}' a lower rate."
            )
        done.epoch_loss = 0.0
        done.curves.append([*row, time.perf_counter() - self.started])
        if self.plan.patience and not done.since_best:
            done.best = {k: v.to("cpu", copy=True) for k, v in self.network.state_dict().items()}
        if time.perf_counter() - self.saved > CHECKPOINT_SECONDS:
            self._save()

    def _settle_statistics(self, order: Indices) -> None:
        """Measure batch normalisation's statistics on training examples as prediction sees them.

        Those of augmented batches can cost a network ten points of accuracy.
        """
        self.network.eval()
        momenta = {layer: layer.momentum for layer in _batch_norms(self.network, learning=True)}
        size = self.batch // self.pieces
        number = min(self.per_epoch, int(np.clip(self.per_epoch // 8, *SETTLING_BATCHES)))
        batches = order[: number * size * bool(momenta)].reshape(-1, size)
        with torch.no_grad(), hardware.mixed_precision(self.device, self.kind):
            for seen, tensors in enumerate(self._read(enumerate(batches)), 1):
                for layer in momenta:
                    layer.train().momentum = 1 / seen
                self.task.measure(*(tensor.to(self.device) for tensor in tensors))
        for layer, momentum in momenta.items():
            layer.eval().momentum = momentum

    def _read(self, batches: Iterable[tuple[int, Indices]]) -> Iterator[list[Any]]:
        """Batches, read ahead on other threads. Each one's number seeds what is random in it."""

        def read(batch: tuple[int, Indices]) -> list[Any]:
            rng = np.random.default_rng([self.seed, batch[0], 1])
            examples = [
                self.task.read(int(example), rng, self.network.training) for example in batch[1]
            ]
            tensors = [torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True)]
            return [t.pin_memory() for t in tensors] if self.device.type == "cuda" else tensors

        for tensors in parallel_map(read, batches, self.workers):
            if torch.get_num_threads() != self.workers:  # The map leaves libraries one thread.
                torch.set_num_threads(self.workers)
            yield tensors

    def _backward(self, *tensors: Any) -> Any:
        with hardware.mixed_precision(self.device, self.kind):
            loss = self.task.measure(*tensors)[0] * (len(tensors[0]) / self.batch)
        self.scaler.scale(loss).backward()
        return loss.detach()

    def _step(self, tensors: list[Any]) -> Any:
        on_gpu = self.device.type == "cuda"
        generators = torch.cuda.default_generators if on_gpu else [torch.default_generator]
        while True:
            # Seeding every step makes a resumed run the same as an unbroken one.
            generators[self.device.index or 0].manual_seed(self.seed << 32 | self.done.step)
            # A CUDA graph adds into the gradients that it was recorded with.
            self.optimiser.zero_grad(set_to_none=not on_gpu)
            try:
                pieces = zip(*(tensor.tensor_split(self.pieces) for tensor in tensors), strict=True)
                loss = sum(self.backward(*piece) for piece in pieces)
                break
            except RuntimeError as error:
                if not hardware.is_out_of_memory(error):
                    raise
            self._shrink()
        for group in self.optimiser.param_groups:
            group["lr"] = self.plan.rate_at(self.done.step, self.steps)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return loss

    def _shrink(self) -> None:
        self.pieces *= 2
        if self.batch < 2 * self.pieces:
            raise EosinError(
                f"There is too little memory on '{self.device}' to train '{self.plan.name}' on "
                "even a few examples. Choose a smaller network or size, or another --device."
            )
        log.warning("Out of memory: each batch now goes through in %d pieces.", self.pieces)
        self.backward.forget()

    def _evaluate(self) -> list[float]:
        held_out, size = self.task.held_out, self.batch // self.pieces
        totals = torch.zeros(2, device=self.device)
        # Numbered so that they are the same in every epoch.
        batches = ((at, held_out[at : at + size]) for at in range(0, len(held_out), size))
        with torch.no_grad(), hardware.mixed_precision(self.device, self.kind):
            for tensors in self._read(batches):
                means = self.task.measure(*(tensor.to(self.device) for tensor in tensors))
                totals += torch.stack(means) * (len(tensors[0]) / len(held_out))
        return list(totals.tolist())

    def _estimate(self, taken: int, loss: Any) -> None:
        if taken in (UNTIMED_STEPS, UNTIMED_STEPS + TIMED_STEPS):
            float(loss)  # Waits for the device.
            if taken == UNTIMED_STEPS:
                self.timed_from = time.perf_counter()
                return
            pace = (time.perf_counter() - self.timed_from) / TIMED_STEPS
            # Scoring an example takes about a third as long as learning from it.
            scoring = len(self.task.held_out) / len(self.task.training) / 3
            seconds = pace * (self.steps - self.done.step) * (1 + scoring)
            left = (
                count(math.ceil(seconds), "second")
                if seconds < 100
                else f"{seconds / 60:,.0f} minutes"
            )
            epochs, speed = count(self.plan.epochs, "epoch"), self.batch / pace
            log.info(
                "%s on %s, at %.0f examples a second: about %s.", epochs, self.device, speed, left
            )

    def _resume(self) -> _Progress:
        saved = load_checkpoint(self.key)
        if saved is None or saved["progress"]["step"] > self.steps:
            return _Progress()
        self.network.load_state_dict(saved["network"])
        if "optimiser" in saved:
            self.optimiser.load_state_dict(saved["optimiser"])
        if saved["scaler"]:
            self.scaler.load_state_dict(saved["scaler"])
        done = _Progress(**saved["progress"])
        log.info("Resuming from the cache, after %.3g epochs.", done.step / self.per_epoch)
        return done

    def _save(self) -> None:
        self.done.seconds = time.perf_counter() - self.started
        state = {
            "progress": vars(self.done),
            "network": self.network.state_dict(),
            "scaler": self.scaler.state_dict(),
            "optimiser": self.optimiser.state_dict(),
        }
        if self.is_over and not self.plan.can_continue:
            del state["optimiser"]
            state["network"] = self.done.best or state["network"]
        save_checkpoint(self.key, state)
        self.saved = time.perf_counter()
        self.started = self.saved - self.done.seconds
