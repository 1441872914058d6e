"""Comparing the journals, the receiver's copies and what loads from them with the witnesses."""

import itertools
import math
import warnings
from collections import defaultdict
from signal import SIGINT, SIGKILL, SIGTERM

import rollscope
from tests.soak.witness import STEPS_COUNTED, value

_REPORT_SECONDS = 0.6  # a worker may have one report under way, and the next one gathering
_AFTER_A_KILL = ("the file is empty", "it is cut off in a record")


class Verdict:
    """`allowed_loss` is in seconds: how far back a kill may reach."""

    def __init__(self, chaos, allowed_loss):
        self.faults = []
        self.points = 0
        self.worst_loss = 0.0
        self._chaos, self._allowed_loss = chaos, allowed_loss

    def judge(self):
        self._judge_exits()
        runs, copies = self._load("runs"), self._load("copies")
        self.compare_copies(runs.keys())
        for name in self._chaos.names:
            lives = [x for x in self._chaos.lives if x.name == name and x.testimony().time("began")]
            lives.sort(key=lambda life: life.testimony().time("began"))
            if lives and self._expect(name in runs and name in copies, f"{name} is missing"):
                self._judge_run(runs[name], lives)
                for life in lives:
                    self._judge_values(copies[name], life, "the copy of ")

    def compare_copies(self, ids):
        runs, copies = self._load("runs"), self._load("copies")
        killed = {
            (life.name, life.testimony().last("began"))
            for life in self._chaos.lives
            if not _could_save(life)
        }
        for id_ in ids:
            if not self._expect(id_ in copies, f"the receiver has no copy of {id_}"):
                continue
            own, copied = runs[id_].journal, copies[id_].journal
            for index in own.keys() | copied.keys():
                ours, theirs = own.get(index, b""), copied.get(index, b"")
                # The link may be quicker than the disk, and so keep what a kill takes from that.
                is_ahead = {(id_, index), (id_, None)} & killed or id_ not in self._chaos.names
                self._expect(
                    theirs.startswith(ours) if is_ahead else theirs == ours,
                    f"segment {index} of {id_} has {len(ours):,} bytes, and its copy differs, "
                    f"with {len(theirs):,}",
                )

    def _expect(self, condition, fault):
        if not condition:
            self.faults.append(fault)
        return condition

    def _load(self, parent):
        found = {}
        for folder in sorted((self._chaos.folder / parent).iterdir()):
            try:
                stored = _Stored(folder)
            except rollscope.LoadError as error:
                size = sum(path.stat().st_size for path in folder.glob("*.journal"))
                self._expect(not size, f"{folder} does not load: {error}")
                continue
            self._expect(stored.run.id not in found, f"{parent} has {stored.run.id} twice")
            found[stored.run.id] = stored
            for problem in stored.problems:
                self._expect(any(cause in problem for cause in _AFTER_A_KILL), problem)
        return found

    def _judge_exits(self):
        for life in self._chaos.lives:
            codes = {0} | {-number for number in life.signals} | {143} if life.signals else {0}
            # Ctrl-C while Python starts, or while it imports a library, ends as that sees fit.
            if life.testimony().time("began") or SIGINT not in life.signals:
                self._expect(life.code in codes, f"{life.label} ended with code {life.code}")
            if life.on_sigterm != "default" and SIGTERM in life.signals and _could_save(life):
                self._expect(life.testimony().time("handled"), f"{life.label}'s handler never ran")
        for receiver in self._chaos.receivers:
            is_fair = SIGKILL in receiver.signals or "Listening" not in receiver.output
            self._expect(
                receiver.signals.keys() & {SIGKILL, SIGTERM, SIGINT}
                and (is_fair or not receiver.code),
                f"{receiver.label} ended with code {receiver.code}: {receiver.output[-300:]}",
            )

    def _judge_run(self, stored, lives):
        for one, other in itertools.pairwise(lives):
            self._expect(
                one.testimony().last("began") < other.testimony().last("began")
                and one.testimony().last("logged")
                == one.testimony().last("logged", before=other.testimony().time("began")),
                f"{one.label} and {other.label} had the run at once",
            )
        totals = []
        for life in lives:
            self._judge_values(stored, life, "")
            self._judge_state(stored, life)
            self._judge_workers(stored, life)
            totals = self._judge_counter(stored, life, totals)
        for key in ("y", "row", "env_steps"):
            shown = []
            for own in filter(None, (stored.points(life, key) for life in lives)):
                shown = [point for point in shown if point[0] < own[0][0]] + own
            loaded = stored.curve(key)
            self._expect(loaded == shown, f"{stored.run.id}: {key} does not load as one curve")
            self.points += len(shown)

    def _judge_values(self, stored, life, whose):
        """Each value once and in order, at its step, with no hole and nothing made up."""
        testimony, label = life.testimony(), whose + life.label
        for key, word in (("y", "logged"), ("row", "published")):
            found = stored.points(life, key)
            steps = range(life.first, life.first + len(found))
            self._expect(
                [v for _, v in found] == [value(life.number, step) for step in steps],
                f"{label}: the values of {key} are not those logged",
            )
            # What a signal finds pending is published at the last step instead of its own.
            astray = sum(at != step for (at, _), step in zip(found, steps, strict=True))
            self._expect(astray <= _was_signalled(life), f"{label}: {key} has wrong steps")
            said, last = testimony.last(word, life.first - 1), steps.stop - 1
            self._expect(last <= said + 1, f"{label}: {key} goes on beyond what was logged")
            if _could_save(life):
                self._expect(last >= said, f"{label} lost {key} from step {last + 1} to {said}")
            elif lost := [at for step, at in testimony.all("published") if step > last]:
                seconds = life.awake(lost[0], life.signals.get(SIGKILL, life.ended_at))
                self.worst_loss = max(self.worst_loss, seconds)
                self._expect(seconds <= self._allowed_loss, f"{label} lost {seconds:.2f} s")

    def _judge_state(self, stored, life):
        segment = life.testimony().last("began")
        endings = [
            event.kind
            for event in stored.run.events
            if event.segment == segment and event.kind in ("finished", "stopped", "failed")
        ]
        if not _could_save(life):
            self._expect(endings in ([], ["stopped"], ["finished"]), f"{life.label}: {endings}")
        else:
            wanted = ["stopped" if _was_signalled(life) else "finished"]
            self._expect(endings == wanted, f"{life.label} ended as {endings}, not {wanted}")

    def _judge_counter(self, stored, life, totals):
        """`totals` are those of earlier lives' whole steps. Returns them with this life's.

        Each is a step, its total, and whether its publish was interrupted.
        """
        found = stored.points(life, "env_steps")
        if not found:
            return totals
        # A life that is cut short before its first publish has only the step after the last.
        totals = [point for point in totals if point[0] < found[0][0]]
        # A publish that a signal has interrupted may count as made or as cut short.
        while totals and totals[-1][2] and totals[-1][1] + STEPS_COUNTED != found[0][1]:
            totals.pop()
        start = totals[-1][1] if totals else 0
        wanted = [start + STEPS_COUNTED * n for n in range(1, len(found) + 1)]
        counted = list(dict.fromkeys(total for _, total in found))
        self._expect(
            counted == wanted[: len(counted)],
            f"{life.label}: env_steps should go on from {start}, and goes {counted[:3]}",
        )
        done = life.testimony().last("published", 0)
        if _could_save(life) and done:
            self._expect(len(counted) > done - life.first, f"{life.label} lost some env_steps")
        whole = {(life.first + n, total) for n, total in enumerate(counted)}
        return totals + [
            (step, total, _was_signalled(life) and step > done)
            for step, total in found
            if (step, total) in whole
        ]

    def _judge_workers(self, stored, life):
        def total(key):
            found = [v for _, v in stored.points(life, f"work/{life.number}/{key}")]
            self._expect(found == sorted(found), f"{life.label}: the count of {key} falls")
            return found[-1] if found else 0

        numbers = life.worker_numbers()
        merged = {number: total(f"own/{number}") for number in numbers}
        # A worker may have been cut off between its two counts.
        self._expect(
            0 <= sum(merged.values()) - total("all") <= len(numbers),
            f"{life.label}: its workers' counts do not add up",
        )
        for number in numbers:
            said = life.testimony(number)
            most, least = said.last("counted", 0) + 1, self._surely_merged(stored, life, number)
            self._expect(
                least <= merged[number] <= most,
                f"{life.label}'s worker {number} counted {least} to {most}, not {merged[number]}",
            )

    def _surely_merged(self, stored, life, number):
        said, worker, own = life.testimony(number), life.workers.get(number), life.testimony()
        rows = stored.points(life, "row")
        # Until when the trainer took reports, and published them for good.
        until = max(
            (at for step, at in own.all("logged") if rows and step <= rows[-1][0]), default=0
        )
        until = math.inf if own.time("finished") and not _was_signalled(life) else until
        if said.time("closed") and said.time("closed") < until:
            return said.last("counted", 0)
        if not said.all("counted"):
            return 0
        until = min(until, said.all("counted")[-1][1])
        naps = [nap for victim in filter(None, (life, worker)) for nap in victim.naps]
        wait = _REPORT_SECONDS + 2 * self._allowed_loss
        for start, end in sorted(naps, reverse=True):  # a report needs both awake for that long
            if start < until and end > until - wait:
                until = start
        return said.last("counted", 0, before=until - wait)


class _Stored:
    """A run's folder: its bytes, and all its points, also those that a resume superseded."""

    def __init__(self, folder):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            session = rollscope.load(folder)
        (self.run,), self.problems = session.runs, session.problems
        self.journal = {int(p.stem[-4:]): p.read_bytes() for p in folder.glob("*.journal")}
        self._session, self._points = session, None

    def curve(self, key):
        if key not in self.run:
            return []
        return list(zip(self.run[key].step.tolist(), self.run[key].value.tolist(), strict=True))

    def points(self, life, key):
        if self._points is None:
            self._points = defaultdict(list)
            names = ["kind", "segment", "key", "step", "value"]
            columns = self._session.to_arrow().select(names).to_pydict().values()
            for kind, segment, name, step, number in zip(*columns, strict=True):
                if kind in ("scalar", "counter"):
                    self._points[segment, name].append((step, number))
        return self._points[life.testimony().last("began"), key]


def _was_signalled(life):
    return bool(life.signals.keys() & {SIGTERM, SIGINT})


def _could_save(life):
    """Whether it was started, not killed, and not suspended while its end was timed."""
    told = min(life.signals.get(number, math.inf) for number in (SIGTERM, SIGINT))
    return (
        SIGKILL not in life.signals
        and (life.testimony().time("began") or math.inf) < told
        and not any(start > told for start, _ in life.naps)
    )
