"""`Stream`: the immutable description of a pipeline, and its verbs."""

import math
from collections.abc import AsyncIterable, Awaitable, Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Concatenate, Generic, NoReturn, ParamSpec, TypeAlias, TypeVar, overload

from edgeinfer import log
from edgeinfer.errors import ConfigError
from edgeinfer.stream.fork import Fork
from edgeinfer.stream.host import is_async
from edgeinfer.stream.item import Notice
from edgeinfer.stream.nodes import (
    Batch,
    Errors,
    FlatMap,
    Relay,
    Source,
    Step,
    Steps,
    Verb,
    WithNotices,
)
from edgeinfer.stream.queues import Drain, LatestQueue, Queue
from edgeinfer.stream.routes import OneChainPerState, carries_routes
from edgeinfer.stream.run import Run
from edgeinfer.stream.stages import Stage, name_of
from edgeinfer.stream.station import Node
from edgeinfer.stream.stats import StageStats

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")
E = TypeVar("E", bound=Exception)
P = ParamSpec("P")

Function: TypeAlias = Callable[[T], U] | Stage[Callable[[T], U]]
Many: TypeAlias = Iterable[T] | AsyncIterable[T]


class Stream(WithNotices, Generic[T_co]):
    """A source and the steps after it. Nothing happens until it is iterated, opened or run.

    Every verb returns a new stream. Sync functions run on worker threads and async ones on the
    event loop. Wherever a verb takes a function, it also takes a `Stage`.

    Args:
        source: An iterable, an async iterable, or a function that makes one afresh for each run.
        name: The source's name in stats and errors.
    """

    _node: Node

    def __init__(
        self,
        source: Many[T_co | Notice] | Callable[[], Many[T_co | Notice]],
        *,
        name: str | None = None,
    ) -> None:
        if isinstance(source, Stream):
            self._node = source._node
        else:
            self._node = _source_node(source, name)

    @staticmethod
    def labelled(
        source: Callable[[str], Iterable[U | Notice]], label: str, *, name: str | None = None
    ) -> "Stream[U]":
        """Make a stream whose source is told apart from others by a label, as a camera is.

        Args:
            source: Called with the label in each run, and gives the values.
            label: If merged sources share a label, all but the first get a number added to it.
            name: The source's name in stats and errors.
        """
        names = (name or name_of(source),)
        return _of(Source(names=names, on_loop=False, stage=Stage.of(source), label=label))

    @overload
    def map(
        self,
        step: Function[T_co, Awaitable[U]],
        *,
        workers: int = 1,
        inline: bool = False,
        name: str | None = None,
    ) -> "Stream[U]": ...
    @overload
    def map(
        self,
        step: Function[T_co, U],
        *,
        workers: int = 1,
        inline: bool = False,
        name: str | None = None,
    ) -> "Stream[U]": ...
    def map(
        self, step: Any, *, workers: int = 1, inline: bool = False, name: str | None = None
    ) -> "Stream[Any]":
        """Replace each value with what `step` returns for it.

        Args:
            step: A sync or async function of one value.
            workers: How many values are handled at once. The output keeps the input's order.
            inline: Run on the workers of the step before, where that is possible, to save a queue.
            name: The step's name in stats and errors. The default is the function's.
        """
        return self._step("map", step, workers, inline, name)

    def filter(
        self,
        step: Function[T_co, object],
        *,
        workers: int = 1,
        inline: bool = False,
        name: str | None = None,
    ) -> "Stream[T_co]":
        """Keep the values for which `step` returns something true.

        Args:
            step: A sync or async function of one value.
            workers: How many values are handled at once. The output keeps the input's order.
            inline: Run on the workers of the step before, where that is possible, to save a queue.
            name: The step's name in stats and errors. The default is the function's.
        """
        return self._step("filter", step, workers, inline, name)

    def tap(
        self,
        step: Function[T_co, object],
        *,
        workers: int = 1,
        inline: bool = False,
        name: str | None = None,
    ) -> "Stream[T_co]":
        """Show each value to `step`, and pass it on unchanged.

        Args:
            step: A sync or async function of one value, or a sink. Its answer is ignored.
            workers: How many values are handled at once. The output keeps the input's order.
            inline: Run on the workers of the step before, where that is possible, to save a queue.
            name: The step's name in stats and errors. The default is the function's.
        """
        return self._step("tap", step, workers, inline, name)

    def flat_map(
        self, step: Function[T_co, Many[U] | Awaitable[Iterable[U]]], *, name: str | None = None
    ) -> "Stream[U]":
        """Replace each value with all that `step` yields for it, taken only as there is room.

        Args:
            step: A sync or async function of one value that yields values, or returns an
                iterable or a stream of them.
            name: The step's name in stats and errors. The default is the function's.
        """
        stage = Stage.of(step)
        name = name or stage.name
        before = self._guard_states(stage, name)
        return _of(FlatMap(names=(name,), on_loop=stage.on_loop, upstream=(before,), stage=stage))

    @overload
    def catch(
        self,
        errors: type[E] | tuple[type[E], ...],
        *,
        do: Function[E, object] | None = None,
        inline: bool = False,
    ) -> "Stream[T_co]": ...
    @overload
    def catch(
        self,
        errors: type[E] | tuple[type[E], ...],
        *,
        replace: Function[E, U],
        inline: bool = False,
    ) -> "Stream[T_co | U]": ...
    def catch(
        self, errors: Errors, *, do: Any = None, replace: Any = None, inline: bool = False
    ) -> "Stream[Any]":
        """Handle the items that failed with one of `errors` in any step before this one.

        With neither `do` nor `replace`, the error is logged and the item is left out.

        Args:
            errors: An exception class, or a tuple of them.
            do: Called with the error. The item is then left out.
            replace: Called with the error. What it returns takes the item's place.
            inline: Run on the workers of the step before, where that is possible, to save a queue.
        """
        if do and replace:
            raise ConfigError("catch takes `do` or `replace`, not both")
        kinds = errors if isinstance(errors, tuple) else (errors,)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
            raise ConfigError(f"catch takes an exception class or a tuple of them, not {errors!r}")
        if replace is not None:
            return self._step("replace", replace, 1, inline, "catch", errors)
        if do is None:
            do = _log_on_loop if self._node.on_loop else _log
        return self._step("skip", do, 1, inline, "catch", errors)

    def batch(self, size: int, *, within: float = math.inf) -> "Stream[list[T_co]]":
        """Group values into lists.

        Args:
            size: The most values in a list. The last list may have fewer.
            within: The seconds after which a list goes on even though it is not full.
        """
        _require_at_least(1, size=size)
        _require_at_least(0, within=within)
        return _of(Batch(**self._next("batch"), size=size, within=within))

    def take(self, count: int) -> "Stream[T_co]":
        """End early, and stop everything before this step.

        Args:
            count: How many values to pass on.
        """
        _require_at_least(0, count=count)
        return _of(Relay(**self._next("take"), limit=count))

    def buffer(self, size: int) -> "Stream[T_co]":
        """Set how far the step before may run ahead, instead of the usual eight items or 16 MiB.

        Args:
            size: The length of the queue, in items of any size.
        """
        _require_at_least(1, size=size)
        return self._queue("buffer", partial(Queue, size, math.inf))

    def latest(
        self, in_flight: int = 2, *, key: Callable[[T_co], Hashable] | None = None
    ) -> "Stream[T_co]":
        """Keep results fresh: while later steps are busy, drop all but the newest value.

        Args:
            in_flight: How many values may be in all the later steps at a time.
            key: A function of a value. The newest value of each key is kept, and keys take turns.
        """
        _require_at_least(1, in_flight=in_flight)
        return self._queue("latest", partial(LatestQueue, in_flight, key))

    def fork(self, *chains: Callable[["Stream[T_co]"], "Stream[U]"]) -> "Stream[U]":
        """Give each value to several chains of steps, and merge what they make as it comes.

        The source is opened once, and goes at the pace of the slowest chain. Each chain's steps
        hear every notice. A notice, or a failure from before the fork, leaves it once and in its
        place. The chains get the same object, so they must not change it.

        Args:
            chains: Functions that each take a stream and return it with steps added.
        """
        if not chains:
            raise ConfigError("fork needs at least one chain")
        return _of(Fork.of(self._node, [partial(_build_chain, chain) for chain in chains]))

    def pipe(
        self,
        chain: Callable[Concatenate["Stream[T_co]", P], U],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> U:
        """Apply a reusable chain of steps: `chain(self, *args, **kwargs)`.

        Args:
            chain: A function whose first argument is a stream, such as `ei.classify`.
            args: Its further arguments.
            kwargs: Its keyword arguments.
        """
        return chain(self, *args, **kwargs)

    def declare(self, **facts: object) -> "Stream[T_co]":
        """Note what the values are like, so that a later chain can check its settings.

        Args:
            facts: Any values by name, for `declared` to give back.
        """
        return _of(replace(self._node, facts=(*self._node.facts, *facts.items())))

    def declared(self, name: str) -> list[Any]:
        """List what was last declared under a name, on each merged branch that has it.

        Args:
            name: A keyword that was given to `declare`.
        """
        return self._node.declared(name)

    def open(self) -> Run[T_co]:
        """Make a run to enter with `async with` or `with`, which gives the values and the stats."""
        return Run(self._node)

    def run(self) -> list[StageStats]:
        """Run to the end for the steps' effects, and return the stats."""
        node = self._node if self._node.queue else replace(self._node, queue=Drain)
        with Run[T_co](node) as run:
            for _ in run:
                pass
        return run.stats

    def with_notices(self) -> Iterator[T_co | Notice]:
        """Iterate the values with the notices among them, as a source of another stream does."""
        with Run[T_co | Notice](self._node, notices=True) as run:
            yield from run

    def __iter__(self) -> Iterator[T_co]:
        with self.open() as run:
            yield from run

    def __aiter__(self) -> NoReturn:
        # An async generator cannot own tasks safely (PEP 789).
        raise TypeError("use `async with stream.open() as run:` and then `async for ... in run:`")

    def __repr__(self) -> str:
        return f"<Stream {self._node.describe()}>"

    def _step(
        self,
        verb: Verb,
        function: Any,
        workers: int,
        inline: bool,
        name: str | None,
        catches: Errors = (),
    ) -> "Stream[Any]":
        _require_at_least(1, workers=workers)
        stage = Stage.of(function)
        step = Step(name or stage.name, verb, stage, catches)
        node = self._guard_states(stage, step.name)
        if inline and isinstance(node, Steps) and node.on_loop == stage.on_loop and not node.queue:
            return _of(replace(node, names=(*node.names, step.name), steps=(*node.steps, step)))
        return _of(
            Steps(
                names=(step.name,),
                on_loop=stage.on_loop,
                upstream=(node,),
                workers=workers,
                steps=(step,),
            )
        )

    def _guard_states(self, stage: Stage[Any], name: str) -> Node:
        """The node to feed `stage` from: this one, or after a fork a check of its `state_key`."""
        if stage.state_key is None or not carries_routes(self._node):
            return self._node
        return OneChainPerState(**self._next("check chains"), step=name, state_key=stage.state_key)

    def _queue(self, name: str, queue: Callable[[], Queue]) -> "Stream[T_co]":
        if self._node.queue or self._node.workers > 1:  # that queue is taken, or restores the order
            return _of(Relay(**self._next(name), queue=queue))
        return _of(replace(self._node, queue=queue))

    def _next(self, name: str) -> dict[str, Any]:
        """What any node after this one starts from. Staying on the same side is the cheaper hop."""
        return {"names": (name,), "on_loop": self._node.on_loop, "upstream": (self._node,)}


def merge(*streams: Stream[T]) -> Stream[T]:
    """Join streams into one, which has their values as they come and ends when all have ended.

    Args:
        streams: Any number of streams. While later steps are slow, they take turns.
    """
    if len(streams) < 2:
        return streams[0] if streams else Stream(())
    labels: set[str] = set()
    nodes = tuple(_told_apart(stream._node, labels) for stream in streams)
    on_loop = any(node.on_loop for node in nodes)
    return _of(Relay(names=("merge",), on_loop=on_loop, upstream=nodes))


def _told_apart(node: Node, labels: set[str]) -> Node:
    """Number the labels of its sources that are already in `labels`, and add them there."""
    if not (isinstance(node, Source) and node.label):
        return replace(node, upstream=tuple(_told_apart(one, labels) for one in node.upstream))
    label = node.label
    number = 1
    while label in labels:
        number += 1
        label = f"{node.label} ({number})"
    labels.add(label)
    return replace(node, label=label)


def _source_node(source: Any, name: str | None) -> Source:
    is_iterable = isinstance(source, Iterable | AsyncIterable)
    if is_iterable:
        default_name = "source"
        on_loop = isinstance(source, AsyncIterable)
    elif callable(source):
        default_name = name_of(source)
        on_loop = is_async(source)
    else:
        raise ConfigError(f"a source must be an iterable or a function, not {source!r}")

    def start(_: None) -> object:
        return source if is_iterable else source()

    async def start_on_loop(_: None) -> object:
        values = start(None)
        return await values if isinstance(values, Awaitable) else values

    stage = Stage.of(start_on_loop if on_loop else start)
    return Source(names=(name or default_name,), on_loop=on_loop, stage=stage)


def _build_chain(chain: Callable[[Stream[Any]], Stream[Any]], inlet: Node) -> Node:
    if not callable(chain):
        example = "lambda frames: frames.pipe(ei.classify)"
        raise ConfigError(f"fork takes functions such as `{example}`, not {chain!r}")
    end = chain(_of(inlet))
    if not isinstance(end, Stream):
        raise ConfigError(f"a chain of a fork must return a stream, not {end!r}")
    return end._node


def _of(node: Node) -> Stream[Any]:
    stream: Stream[Any] = Stream.__new__(Stream)
    stream._node = node
    return stream


def _require_at_least(least: int, **settings: float) -> None:
    for name, value in settings.items():
        if not value >= least:
            raise ConfigError(f"{name} must be at least {least}, not {value}")


def _log(error: Exception) -> None:
    log.warning("item skipped", error=str(error), kind=type(error).__name__)


async def _log_on_loop(error: Exception) -> None:
    _log(error)
