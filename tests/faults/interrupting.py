"""Running a signal handler at each point at which the interpreter could run one."""

import dis
import functools
import gc
import itertools
import sys


@functools.cache
def _layout(code):
    """The offsets of the calls, and for each instruction the handler of its exceptions."""
    bytecode = dis.Bytecode(code)
    calls = {i.offset for i in bytecode if i.opname.startswith("CALL") and "INTR" not in i.opname}
    entries = getattr(bytecode, "exception_entries", ())
    return calls, {at: e.target for e in entries for at in range(e.start, e.end)}


class Interruption:
    """In its block, `handler(frame)` runs once, at the chance with this number.

    A chance is the start of a function, the end of a call or the turn of a loop. Frames outside
    the files whose path holds `within` have none.
    """

    def __init__(self, number, handler, within=""):
        self.has_come = False
        self._left, self._handler, self._within = number, handler, within

    def __enter__(self):
        gc.disable()  # an exception in one of the collector's callbacks would go nowhere
        self._tracer = sys.gettrace()
        sys._getframe(1).f_trace_opcodes = True  # Python 3.12 otherwise reports no instruction
        sys.settrace(self._enter)
        return self

    def __exit__(self, *_):
        sys.settrace(self._tracer)
        gc.enable()

    def _enter(self, frame, event, argument):
        name = frame.f_code.co_filename
        if self.has_come or name == __file__ or self._within not in name:
            return None
        calls, handlers = _layout(frame.f_code)
        before = None

        def step(frame, event, argument):
            nonlocal before
            if event != "opcode" or self.has_come:
                return step
            last, before = before, frame.f_lasti
            # A real exception would count as the call's, so a block must not end in between.
            is_in_block = last is None or handlers.get(last) == handlers.get(before)
            if is_in_block and (last is None or last in calls or before < last):
                self._left -= 1
                if self._left < 0:
                    self.has_come = True
                    self._handler(frame)
            return step

        frame.f_trace = step  # first, or Python 3.13 reports no instruction
        frame.f_trace_opcodes, frame.f_trace_lines = True, False
        return step


def each_chance(handler, within=""):
    """Interruptions at ever later chances, until one no longer comes."""
    for number in itertools.count():
        yield (interruption := Interruption(number, handler, within))
        if not interruption.has_come:
            assert number > 10, "nothing was traced"
            return
