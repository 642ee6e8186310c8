"""Measures set-ups one after another, and keeps the fastest that is accurate enough."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from edgeinfer.errors import DeviceError, InputError, ModelError
from edgeinfer.models.classifier import Classifier
from edgeinfer.runtime.hardware import HardwareSettings
from edgeinfer.tuning.accuracy import Sample, Verdict, scores_of
from edgeinfer.tuning.candidates import Setup
from edgeinfer.tuning.timing import MIN_SPEEDUP, Timer
from edgeinfer.vision.scores import Scores


@dataclass(frozen=True)
class Candidate:
    """One row of the report. What could not be measured is None."""

    name: str
    runs_on: str = ""
    rate: float | None = None  # images a second
    agreement: float | None = None  # with the original, on the best class
    kept: float | None = None  # the share of the original's accuracy
    size: int | None = None  # bytes
    lost_because: str | None = None


@dataclass(frozen=True)
class Best:
    """The best set-up so far, which stays loaded so that others can be timed against it."""

    setup: Setup
    model: Classifier
    scores: Scores  # on the validation images
    rate: float
    row: int  # its place in the report


class Ranking:
    """The rows of the report. At most two set-ups are loaded at a time, which bounds the memory."""

    def __init__(
        self,
        validation: Sample,
        keep: float,
        timer: Timer,
        hardware: HardwareSettings,
        progress: Callable[[str], None],
    ) -> None:
        self.validation = validation
        self.keep = keep
        self.rows: list[Candidate] = []
        self._timer = timer
        self._hardware = hardware
        self._progress = progress
        self._best: Best | None = None

    @property
    def best(self) -> Best:
        """Raises `ModelError` if no set-up has been accurate enough."""
        if self._best is None:
            first = self.rows[0]
            raise ModelError(f"nothing holds on this device; {first.name}: {first.lost_because}")
        return self._best

    def measure(
        self, setup: Setup, scores: Scores | None = None, *, ignore_speed: bool = False
    ) -> bool:
        """Add a row for `setup`, and say whether it is accurate enough.

        Args:
            scores: Its scores on the validation images, if they are known already.
            ignore_speed: It becomes the best if it is accurate enough, however slow.
        """
        try:
            with ExitStack() as cleanup:
                model = cleanup.enter_context(setup.load(self._hardware))
                self._progress(f"measuring {setup} on {_runs_on(model)}")
                if scores is None:
                    scores = scores_of(model, self.validation.paths)
                verdict = self.validation.judge(scores, self.keep, same_model=not setup.is_cascade)
                is_best = self._rank(setup, model, scores, verdict, ignore_speed)
                if is_best:
                    cleanup.pop_all()
        except (DeviceError, InputError, ModelError) as error:
            self.rows.append(Candidate(str(setup), size=setup.size, lost_because=str(error)))
            return False
        return verdict.fault is None

    def is_as_fast(self, row: Candidate) -> bool:
        """Whether `row` is the best, or slower by no more than may be noise."""
        return row.rate is not None and row.rate * MIN_SPEEDUP >= self.best.rate

    def refuse(self, name: str, reason: str) -> None:
        """Add a row for a candidate that could not be made."""
        self.rows.append(Candidate(name, lost_because=reason))

    def close(self) -> None:
        if self._best is not None:
            self._best.model.close()

    def _rank(
        self, setup: Setup, model: Classifier, scores: Scores, verdict: Verdict, ignore_speed: bool
    ) -> bool:
        """Adds its row, and says whether it is now the best."""
        previous = self._best
        lost_because = verdict.fault
        if previous is None:
            rate = self._timer.rate(model)
        else:
            speed_decides = verdict.fault is None and not ignore_speed
            speedup = self._timer.speedup(model, previous.model, rough=not speed_decides)
            rate = previous.rate * speedup
            if speed_decides and speedup < MIN_SPEEDUP:
                lost_because = "slower" if speedup < 1 / MIN_SPEEDUP else "no faster"
        self.rows.append(
            Candidate(
                name=str(setup),
                runs_on=_runs_on(model),
                rate=rate,
                agreement=verdict.agreement,
                kept=verdict.kept,
                size=setup.size,
                lost_because=lost_because,
            )
        )
        if lost_because is not None:
            return False
        if previous is not None:
            reason = "the device is made for int8" if ignore_speed else "slower"
            self.rows[previous.row] = replace(self.rows[previous.row], lost_because=reason)
            previous.model.close()
        self._best = Best(setup, model, scores, rate, row=len(self.rows) - 1)
        return True


def _runs_on(model: Classifier) -> str:
    predictor = model.predictor
    streams = f"streams {predictor.streams}"
    if predictor.device.is_cpu:
        streams += f" x {max(1, predictor.threads // predictor.streams)}"
    return f"{predictor.placement}, {streams}, batch {model.batch_size}"
