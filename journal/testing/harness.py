"""`crash_test`: one trial for each fault at each cut point."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from journal.model.errors import Duration, InvalidInput, check_seconds
from journal.testing.child import Run
from journal.testing.faults import Fault, Injection, check_faults, parse_trial_name
from journal.testing.trial import RERUN_VARIABLE, Trial, TrialConfig
from journal.testing.warm import warm_up
from journal.testing.watcher import Function

_TRIES_IF_IT_VARIES = 5
# A scenario that keeps state may grow longer with every run.
_MAX_GROWTH = 4


def crash_test(
    scenario: Function,
    recover: Function,
    check: Function,
    *,
    faults: Iterable[Fault] = ("kill",),
    recovery_faults: Iterable[Fault] = (),
    setup: Function | None = None,
    where: Callable[[str], object] | None = None,
    only: str | None = None,
    timeout: Duration = 60.0,
    directory: str | os.PathLike[str] | None = None,
) -> list[str]:
    """Crash a scenario at each of its cut points in turn, then recover and check the outcome.

    Each trial gives its functions, plain or async, one fresh directory. All but `check` run in
    processes of their own.

    Args:
        scenario: The work to interrupt.
        recover: What your program does at start-up. It runs again after each backoff.
        check: Judges the outcome. It fails by raising, or by returning False.
        faults: Any of "kill" (SIGKILL), "error" (one I/O error) and "full" (a disk that stays full
            until the process ends).
        recovery_faults: The faults that then strike each cut point of `recover`.
        setup: Runs before the scenario, and is never cut.
        where: A function of a cut point's label, true for those to cut.
        only: The name of the one cut to make. By default, the variable JOURNAL_CUT.
        timeout: How long each process may run.
        directory: Where the trials' directories go. By default, the system's temporary one.

    Returns:
        The names of the cuts that were made.

    Raises:
        AssertionError: A trial failed, or there was nothing to cut.
        InvalidInput: An argument is wrong.
    """
    __tracebackhide__ = True
    functions = {"scenario": scenario, "recover": recover, "check": check}
    for role, function in (functions | {"setup": setup, "where": where}).items():
        if not callable(function) and (function is not None or role in functions):
            raise InvalidInput(f"{role} must be a function, not {function!r:.80}")
    if not (faults := check_faults(faults, "faults")):
        raise InvalidInput("faults is empty, so nothing would be tested")
    recovery_faults = check_faults(recovery_faults, "recovery_faults")
    if not (timeout := check_seconds(timeout, "timeout")):
        raise InvalidInput("timeout must be more than 0 seconds")
    if directory is not None and not os.path.isdir(directory):
        raise InvalidInput(f"directory must be a directory that exists, not {directory!r}")
    config = TrialConfig(scenario, recover, check, setup, where, timeout, directory)
    only = only or os.environ.get(RERUN_VARIABLE)
    warm_up()
    return (
        [_run_one_trial(config, only)] if only else _run_all_trials(config, faults, recovery_faults)
    )


def _run_one_trial(config: TrialConfig, name: str) -> str:
    __tracebackhide__ = True
    injections = parse_trial_name(name)
    for injection, run in zip(injections, Trial(config).run(*injections), strict=False):
        if not run.injected:
            reached = "".join(f"\n  {each}" for each in run.passed) or " none"
            raise AssertionError(
                f"The cut point {injection.at!r} was not reached. These were:{reached}"
            )
    return name


def _run_all_trials(
    config: TrialConfig, faults: Iterable[Fault], recovery_faults: tuple[Fault, ...]
) -> list[str]:
    __tracebackhide__ = True
    whole, _ = Trial(config).run()
    if any("://" in target for target in whole.journals):
        warm_up("postgresql")
    if not whole.passed:
        raise AssertionError(_nothing_tested("scenario", config))
    made, tested_recovery = [], False
    for fault in faults:
        for name, injection, recovery in _sweep(config, fault, whole.passed):
            made.append(name)
            for recovery_fault in recovery_faults:
                for second_name, _, _ in _sweep(config, recovery_fault, recovery.passed, injection):
                    made.append(second_name)
                    tested_recovery = True
    if not made:
        raise AssertionError("Only the first run of scenario reached a cut point; it keeps state")
    if recovery_faults and not tested_recovery:
        raise AssertionError(_nothing_tested("recover", config))
    return made


def _sweep(
    config: TrialConfig, fault: Fault, sample: list[str], earlier: Injection | None = None
) -> Iterator[tuple[str, Injection, Run]]:
    """Inject a fault at each crash point of the scenario or, after `earlier`, of its recovery.

    Yields each trial's name, its injection and the recovery's run. Points are chosen by position,
    because threads, timing or a random file name change their names. Those change their number too,
    as when callers share a commit, so the last position is found by trying: `sample` is only one
    run's points. A point whose position varies can be missed that way, so any untested point that
    two runs passed is then chosen by name.
    """
    __tracebackhide__ = True
    passed, tested, varies = Counter(sample), set[str](), False

    def inject(injection: Injection, expected: list[str]) -> tuple[str, Injection, Run] | None:
        nonlocal varies
        __tracebackhide__ = True
        for _ in range(_TRIES_IF_IT_VARIES):
            trial = Trial(config)
            scenario, recovery = trial.run(earlier, injection) if earlier else trial.run(injection)
            if earlier and scenario.injected is None:
                varies = True
                continue
            run = recovery if earlier else scenario
            passed.update(run.passed)
            varies = varies or run.passed != expected
            if run.injected:
                tested.add(run.passed[-1])
                return trial.name, injection, recovery
            if not varies:
                break
        return None

    for position in range(1, _MAX_GROWTH * len(sample) + 1):
        if not (result := inject(Injection(fault, position), sample[:position])):
            break
        yield result
    for name in [name for name, runs in passed.items() if runs > 1 and name not in tested]:
        if result := inject(Injection(fault, name), sample):
            yield result


def _nothing_tested(role: str, config: TrialConfig) -> str:
    advice = "check `where`, and " if config.where else ""
    return (
        f"Nothing was tested: {role} reached no cut point; {advice}"
        "have it use a Journal in its own process, or call cut_point()"
    )
