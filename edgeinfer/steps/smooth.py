"""`smooth`: a moving average of each place's scores."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from edgeinfer.errors import ConfigError
from edgeinfer.steps.places import Places, clock_of
from edgeinfer.stream import Stream, stage
from edgeinfer.vision import Prediction, top_k
from edgeinfer.vision.scores import Scores


def smooth(predictions: Stream[Prediction], *, half_life: float = 0.5) -> Stream[Prediction]:
    """Average all the scores over capture time, so the frame rate does not change the effect."""
    if not half_life > 0:
        raise ConfigError(f"half_life is seconds, and must be above 0, not {half_life}")
    return predictions.map(_average(half_life), name="smooth")


@stage
def _average(half_life: float) -> Iterator[Callable[[Prediction], Prediction]]:
    averages = Places[tuple[float, Scores]]()

    def blend(new: Prediction) -> Prediction:
        if new.origin.folder and new.captured_at is None:  # separate photos
            return new
        now, scores = clock_of(new.origin), new.scores
        then, old = averages.get(new.origin) or (now, scores)
        if now >= then:  # else a video has started again
            scores = scores + (old - scores) * 0.5 ** ((now - then) / half_life)
        averages.set(new.origin, (now, scores))
        ranked = top_k(scores, new.labels, new.origin, len(new.top))
        return replace(new, scores=ranked.scores, top=ranked.top)

    yield blend
