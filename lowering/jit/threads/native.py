"""The native code with which several threads run the steps of one call.

The caller keeps a job on its stack and offers it to idle workers through their mailboxes. In each
step, a thread claims its own parts, then any that are still free, and waits until all are done.
At the end the caller takes back the offers that nobody took and sees the other workers out. So it
never waits for a worker to wake, and a late worker finds nothing to touch.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

RUN_STEPS, SERVE, MAILBOXES = "run_steps", "serve", "mailboxes"
YIELD, PARK, WAKE = "sched_yield", "PyThread_acquire_lock", "PyThread_release_lock"

UNSTAFFED = -2
"""The status of a call that did nothing, because its workers have yet to be started."""
OPEN_WORK = -1
"""In the table of each step's work: it depends on the sizes of the call."""

MAILBOX_WORDS = 8
"""A cache line. The first mailbox without a lock ends the list."""
LOCK, _OFFER, _IS_RUNG = range(3)
"""The offer is 0, the address of a job, or that plus 1 while the worker is in it."""

_PART_WORK = 4_000
"""Vector instructions that repay claiming a part and moving its data between cores."""
_TEAM_WORK = 60_000
"""Vector instructions that take longer than a parked thread takes to wake."""
_PARTS_EACH = 4
"""Enough for the others to relieve a thread that is late or slow."""
_SPINS = 200

_I32, _I64 = ir.IntType(32), ir.IntType(64)
RUN_PART_TYPE = ir.FunctionType(_I32, [_I64] * 5)
"""frame, step, part, parts, seat. For a step past the last, it only returns the status."""
RUN_STEPS_TYPE = ir.FunctionType(_I32, [_I64] * 6)
"""Its arguments are the first words of the job."""

_RUN_PART, _FRAME, _WORKS, _STEPS, _OPEN_WORK, _THREADS, _CLAIMS, _SEATS = range(8)
# The count of finished parts changes all the time, so it has a cache line to itself.
_DONE, _JOB_WORDS = 8, 16


def scheduler_source(triple: str) -> str:
    """LLVM IR for `run_steps`, which a caller runs, and `serve(mailbox)`, a worker's life."""
    module = ir.Module()
    take_part = _take_part(_Code(module, "take_part", ir.FunctionType(_I32, [_I64] * 2)), triple)
    _run_steps(_Code(module, RUN_STEPS, RUN_STEPS_TYPE), take_part, triple)
    _serve(_Code(module, SERVE, ir.FunctionType(_I32, [_I64])), take_part)
    return str(module)


class _Code(ir.IRBuilder):  # type: ignore[misc]
    """A function under construction, in which every value is a word."""

    def __init__(self, module: Any, name: str, type: Any) -> None:
        super().__init__(ir.Function(module, type, name).append_basic_block())

    def word(self, base: Any, index: Any) -> Any:
        offset = _I64(8 * index) if isinstance(index, int) else self.mul(index, _I64(8))
        return self.inttoptr(self.add(base, offset), _I64.as_pointer())

    def read(self, base: Any, index: Any) -> Any:
        return self.load_atomic(self.word(base, index), "seq_cst", 8)

    def update(self, how: str, base: Any, index: Any, value: Any) -> Any:
        """Changes a word atomically, and returns what it was."""
        return self.atomic_rmw(how, self.word(base, index), value, "seq_cst")

    def replace(self, base: Any, index: int, old: Any, new: Any) -> Any:
        """Whether the word was `old`, and so is now `new`."""
        return self.extract_value(self.cmpxchg(self.word(base, index), old, new, "seq_cst"), 1)

    def test(self, a: Any, relation: str, b: Any) -> Any:
        return self.icmp_signed(relation, a, _I64(b) if isinstance(b, int) else b)

    def variable(self) -> Any:
        with self.goto_entry_block():
            self.position_at_start(self.block)
            place = self.alloca(_I64)
        self.store(_I64(0), place)
        return place

    def increase(self, variable: Any, amount: Any) -> None:
        self.store(self.add(self.load(variable), amount), variable)

    def external(self, name: str, result: Any, *arguments: Any) -> None:
        type = ir.FunctionType(result, [argument.type for argument in arguments])
        self.call(self.module.globals.get(name) or ir.Function(self.module, type, name), arguments)

    @contextmanager
    def loop(self) -> Iterator[tuple[Any, Any]]:
        """Yields the number of the turn, and `go_on(condition)`, which leaves unless it holds."""
        turns, head, after = self.variable(), self.append_basic_block(), self.append_basic_block()

        def go_on(condition: Any) -> None:
            rest = self.append_basic_block()
            self.cbranch(condition, rest, after)
            self.position_at_end(rest)

        self.branch(head)
        self.position_at_end(head)
        yield self.load(turns), go_on
        self.increase(turns, _I64(1))
        self.branch(head)
        self.position_at_end(after)

    @contextmanager
    def count_to(self, stop: Any) -> Iterator[Any]:
        with self.loop() as (turn, go_on):
            go_on(self.test(turn, "<", stop))
            yield turn

    def wait_while(self, base: Any, index: int, relation: str, value: Any, triple: str) -> None:
        """Spins at first, then gives way: the awaited thread may need this very core."""
        with self.loop() as (turn, go_on):
            go_on(self.test(self.read(base, index), relation, value))
            with self.if_then(self.test(turn, ">", _SPINS)):
                self.external(YIELD, _I32)
            if triple.startswith("x86"):
                self.external("llvm.x86.sse2.pause", ir.VoidType())

    def work_of(self, job: Any, step: Any) -> Any:
        work = self.read(self.read(job, _WORKS), step)
        return self.select(self.test(work, "==", OPEN_WORK), self.read(job, _OPEN_WORK), work)

    def run_part(self, job: Any, step: Any, part: Any, parts: Any, seat: Any) -> Any:
        function = self.inttoptr(self.read(job, _RUN_PART), RUN_PART_TYPE.as_pointer())
        return self.call(function, [self.read(job, _FRAME), step, part, parts, seat])

    def mailbox(self, index: Any) -> Any:
        symbol = self.module.globals.get(MAILBOXES)
        first = self.ptrtoint(symbol or ir.GlobalVariable(self.module, _I64, MAILBOXES), _I64)
        return self.add(first, self.mul(index, _I64(8 * MAILBOX_WORDS)))


def _part_count(code: _Code, work: Any, threads: Any) -> Any:
    """At least one, and the same number for every thread if there are enough."""
    parts, most = code.udiv(work, _I64(_PART_WORK)), code.mul(threads, _I64(_PARTS_EACH))
    even = code.sub(parts, code.urem(parts, threads))
    parts = code.select(code.test(even, ">", 0), even, parts)
    parts = code.select(code.test(parts, ">", most), most, parts)
    return code.select(code.test(parts, ">", 0), parts, _I64(1))


def _take_part(code: _Code, triple: str) -> Any:
    """`take_part(job, seat)`. The caller has seat 0."""
    job, seat = code.function.args
    threads, claims, due = code.read(job, _THREADS), code.read(job, _CLAIMS), code.variable()
    with code.count_to(code.read(job, _STEPS)) as step:
        parts = _part_count(code, code.work_of(job, step), threads)
        # A seat begins at the same fraction of every step, where it left its last results.
        first = code.udiv(code.add(code.mul(seat, parts), code.sub(threads, _I64(1))), threads)
        # A claim is the number of the next step, so none is ever reset, and a late one fails.
        claim, finished = code.add(step, _I64(1)), code.variable()
        # Unsplit steps stay with the caller, and so in one cache.
        is_open = code.or_(code.test(parts, ">", 1), code.test(seat, "==", 0))
        with code.count_to(code.select(is_open, parts, _I64(0))) as turn:
            part = code.urem(code.add(first, turn), parts)
            with (
                code.if_then(code.test(code.read(claims, part), "<", claim)),
                code.if_then(code.test(code.update("max", claims, part, claim), "<", claim)),
            ):
                code.run_part(job, step, part, parts, seat)
                code.increase(finished, _I64(1))
        with code.if_then(code.test(code.load(finished), ">", 0)):
            code.update("add", job, _DONE, code.load(finished))
        code.increase(due, parts)
        code.wait_while(job, _DONE, "<", code.load(due), triple)
    code.ret(_I32(0))
    return code.function


def _run_steps(code: _Code, take_part: Any, triple: str) -> None:
    given = code.function.args
    steps, threads = given[_STEPS], given[_THREADS]
    claim_count = code.mul(threads, _I64(_PARTS_EACH))
    memory = code.alloca(_I64, code.add(claim_count, _I64(_JOB_WORDS)))
    memory.align = 64
    job = code.ptrtoint(memory, _I64)
    claims = code.add(job, _I64(8 * _JOB_WORDS))
    for index, value in enumerate([*given, claims, _I64(1), _I64(0)]):
        code.store(value, code.word(job, index))

    total = code.variable()
    with code.count_to(steps) as step:
        work = code.work_of(job, step)
        code.increase(total, code.select(code.test(work, "<", 2 * _PART_WORK), _I64(0), work))
    with code.if_then(code.test(code.load(total), "<", _TEAM_WORK)):
        with code.count_to(steps) as step:
            code.run_part(job, step, _I64(0), _I64(1), _I64(0))
        code.ret(code.run_part(job, steps, _I64(0), _I64(1), _I64(0)))
    last_needed = code.mailbox(code.sub(threads, _I64(2)))
    with code.if_then(code.test(code.read(last_needed, LOCK), "==", 0)):
        code.ret(_I32(UNSTAFFED))

    with code.count_to(claim_count) as part:
        code.store(_I64(0), code.word(claims, part))
    reach = _offer(code, job, code.sub(threads, _I64(1)))
    code.call(take_part, [job, _I64(0)])
    with code.count_to(reach) as index:
        mailbox = code.mailbox(index)
        code.replace(mailbox, _OFFER, job, _I64(0))
        code.wait_while(mailbox, _OFFER, "==", code.add(job, _I64(1)), triple)
    code.ret(code.run_part(job, steps, _I64(0), _I64(1), _I64(0)))


def _offer(code: _Code, job: Any, wanted: Any) -> Any:
    """Offers the job to at most `wanted` idle workers. Returns how many mailboxes it tried."""
    offers, reach = code.variable(), code.variable()
    with code.loop() as (index, go_on):
        go_on(code.test(code.load(offers), "<", wanted))
        mailbox = code.mailbox(index)
        lock = code.read(mailbox, LOCK)
        go_on(code.test(lock, "!=", 0))
        code.increase(reach, _I64(1))
        with code.if_then(code.replace(mailbox, _OFFER, _I64(0), job)):
            code.increase(offers, _I64(1))
            # The worker may not have answered the last ring, and a lock can't be released twice.
            with code.if_then(code.test(code.update("xchg", mailbox, _IS_RUNG, _I64(1)), "==", 0)):
                code.external(WAKE, ir.VoidType(), lock)
    return code.load(reach)


def _serve(code: _Code, take_part: Any) -> None:
    (mailbox,) = code.function.args
    with code.loop():
        code.external(PARK, _I32, code.read(mailbox, LOCK), _I32(1))
        code.update("xchg", mailbox, _IS_RUNG, _I64(0))
        job = code.read(mailbox, _OFFER)
        with (
            code.if_then(code.test(job, "!=", 0)),
            code.if_then(code.replace(mailbox, _OFFER, job, code.add(job, _I64(1)))),
        ):
            code.call(take_part, [job, code.update("add", job, _SEATS, _I64(1))])
            code.update("xchg", mailbox, _OFFER, _I64(0))
    code.unreachable()
