"""The definition of a benchmark suite, and the rules for timing jaxreg against its peers."""

import sys
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, field, replace

from benchmarks.timing import Timer, Timing
from benchmarks.worker import Contender

JAXREG = Contender("jaxreg")
SLOW_PEER_SECONDS = 3  # a slower peer is timed once, and in one variant


@dataclass(frozen=True, kw_only=True)
class Suite:
    """One table of measurements.

    Attributes:
        name: The name on the command line and in the table's marker comment.
        method: The description that is written above the table.
        run_case: `run_case(harness, case)` returns a list of rows, as dicts from heading to value.
        cases: The cases of a full run.
        untuned_cases: More cases of a full run, which were not used to tune jaxreg.
        quick_cases: The cases of `--quick`.
        unpublished_columns: Columns that are printed and saved, but not written to the docs.
        timer: The repeat count and the time budget of each measurement.
        timeout_factor: A peer times out at this multiple of the fastest peer's warm time, plus
            `startup_seconds`.
        startup_seconds: The allowance for work that only a peer's first call does.
        has_speedup_summary: Whether the minimum and mean speed-up are written below the table.
    """

    name: str
    method: str
    run_case: Callable
    cases: Sequence[str]
    untuned_cases: Sequence[str] = ()
    quick_cases: Sequence[str]
    unpublished_columns: Collection[str] = ()
    timer: Timer = field(default_factory=lambda: Timer(budget_seconds=0.5))
    timeout_factor: float = 2
    startup_seconds: float = 0.5
    has_speedup_summary: bool = False


@dataclass(frozen=True)
class CaseTimings:
    """The timing of jaxreg, and that of each peer library's fastest variant."""

    jaxreg: Timing
    peers: dict[Contender, Timing]

    @property
    def fastest_peer(self):
        """The fastest peer that did not time out, or None."""
        finished = [peer for peer, timing in self.peers.items() if not timing.timed_out]
        return min(finished, key=lambda peer: self.peers[peer].warm_seconds, default=None)

    @property
    def pair(self):
        """The timings of jaxreg and, if there is one, of the fastest peer."""
        if self.fastest_peer is None:
            return [self.jaxreg]
        return [self.jaxreg, self.peers[self.fastest_peer]]


class Harness:
    """Runs the contenders of one suite, and records which peers ran.

    Attributes:
        args: The runner's parsed arguments.
        timer: The suite's timer, with no repeats under `--quick`.
        measured_peers: The peer libraries that ran, in order of first use.
        missing_peers: The requested peer libraries that are not installed.
        records: Every measurement, for the JSON output.
    """

    def __init__(self, suite, args, environment, worker_pool):
        self.args = args
        self.timer = Timer(max_repeats=0) if args.quick else suite.timer
        self.measured_peers = []
        self.missing_peers = []
        self.records = []
        self._suite = suite
        self._environment = environment
        self._worker_pool = worker_pool

    def is_available(self, library):
        """Return whether `library` is requested and installed. Report a missing one once."""
        if self.args.peers is not None and library not in self.args.peers:
            return False
        if self._environment.get_version(library) is not None:
            return True
        if library not in self.missing_peers:
            self.missing_peers.append(library)
            requirement = "R with glmnet and doParallel" if library == "glmnet" else library
            print(f"Skipping peer {library}: {requirement} is not installed.", file=sys.stderr)
        return False

    def measure(self, function, case, contender, **timer_fields):
        """Return the `Timing` from `function(case, contender, timer)`.

        The call runs in a new process. Under `--quick` it runs in this process where possible,
        with no timeout, so that the suites share imports and compiled code.
        """
        interpreter = self._environment.get_interpreter(contender.library)
        if self.args.quick and interpreter == sys.executable:
            with warnings.catch_warnings():  # restores the filters that `function` sets
                timing = function(case, contender, self.timer)
        else:
            timer = replace(self.timer, **timer_fields)
            timing = self._worker_pool.run(function, case, contender, timer)
        if contender.library not in ["jaxreg", *self.measured_peers]:
            self.measured_peers.append(contender.library)
        self.records.append({"contender": str(contender), **asdict(timing.with_result(None))})
        return timing

    def measure_against_peers(self, function, case, peers):
        """Time jaxreg and then `peers`, which should be ordered by expected speed, fastest first.

        Returns:
            A `CaseTimings`.
        """
        timings = CaseTimings(self.measure(function, case, JAXREG), peers={})
        for peer in peers:
            is_parallel = isinstance(peer.variant, int) and peer.variant > 1
            if self.args.quick and is_parallel:
                continue  # forking is unsafe once this process has started JAX's threads
            if self.is_available(peer.library):
                self._measure_peer(function, case, peer, timings)
        return timings

    def _measure_peer(self, function, case, peer, timings):
        """Add `peer` to `timings`, unless another variant of its library is faster."""
        previous = next((other for other in timings.peers if other.library == peer.library), None)
        fastest = timings.peers.get(timings.fastest_peer)
        if previous is None:
            timeout_factor = self.args.timeout_factor or self._suite.timeout_factor
        elif _is_far_behind(timings.peers[previous], fastest):
            return
        else:
            timeout_factor = 1  # a second variant matters only if it is the fastest of all

        timeout_seconds = None
        if fastest is not None:
            timeout_seconds = timeout_factor * fastest.warm_seconds + self._suite.startup_seconds
        timing = self.measure(
            function,
            case,
            peer,
            single_call_seconds=SLOW_PEER_SECONDS + self._suite.startup_seconds,
            timeout_seconds=timeout_seconds,
        )
        if previous is not None:
            if timing.timed_out or timing.warm_seconds >= timings.peers[previous].warm_seconds:
                return
            del timings.peers[previous]
        timings.peers[peer] = timing


def _is_far_behind(timing, fastest):
    return timing.timed_out or timing.warm_seconds > max(SLOW_PEER_SECONDS, fastest.warm_seconds)


def list_worker_variants(libraries, *, parallel_first=False):
    """Return a contender for each of `libraries` on 1 worker and on 2."""
    worker_counts = [2, 1] if parallel_first else [1, 2]
    return [Contender(library, count) for library in libraries for count in worker_counts]
