"""The native code with which a team of threads runs the steps of one call.

The caller keeps the team on its stack and runs the program. Once that has had enough work, it
offers the team to idle workers through their mailboxes. It then announces each step that is worth
sharing. A thread claims its own parts of that, then any that are still free, and the caller waits
until all are done. At the end it takes back the offers that nobody took and sees the other workers
out. So it never waits for a worker to wake, and a late worker finds nothing to touch.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

OPEN_TEAM, RUN_STEP, CLOSE_TEAM = "open_team", "run_step", "close_team"
SERVE, MAILBOXES, STEP_TIMES = "serve", "mailboxes", "step_times"
YIELD, PARK, WAKE = "sched_yield", "PyThread_acquire_lock", "PyThread_release_lock"

NEEDS_WORKERS = -2
"""The status of a call that succeeded alone, because its workers have yet to be started."""
MAILBOX_WORDS = 8
"""A cache line. The first mailbox without a lock ends the list."""
LOCK, _OFFER, _IS_RUNG = range(3)
"""The offer is 0, the address of a team, or that plus 1 while the worker is in it."""

_PART_WORK = 4_000
"""Vector instructions that repay claiming a part and moving its data between cores."""
_TEAM_WORK = 60_000
"""Vector instructions that take longer than a parked thread takes to wake."""
_PARTS_EACH = 4
"""Enough for the others to relieve a thread that is late or slow."""
_SPINS = 200

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_PART_TYPE = ir.FunctionType(ir.VoidType(), [_I64] * 4)
"""frame, part, parts, thread_index"""
_MAX_PARTS = 256
# The words of a team. Those that change all the time have cache lines to themselves.
_THREADS, _WORK_SO_FAR, _MAILBOXES_TRIED, _LACKS_WORKERS, _THREADS_JOINED, _RUN_PART, _FRAME = (
    range(7)
)
_ANNOUNCED, _DONE, _CLAIMS = 8, 16, 24
TEAM_WORDS = _CLAIMS + _MAX_PARTS
_PARTS_BITS, _CLOSED = 16, -1
"""An announcement is the number of the shared step, and in its low bits the number of parts."""


def scheduler_source(triple: str) -> str:
    """LLVM IR for the three functions that a caller runs, and `serve(mailbox)`, a worker's life."""
    module = ir.Module()
    take_parts = _take_parts(_Code(module, "take_parts", 3))
    _open_team(_Code(module, OPEN_TEAM, 2))
    _run_step(_Code(module, RUN_STEP, 5), take_parts, triple)
    _close_team(_Code(module, CLOSE_TEAM, 1, _I32), triple)
    _serve(_Code(module, SERVE, 1), take_parts, triple)
    return str(module)


def clock_source() -> str:
    """The same three functions for a team of one, which adds each step's nanoseconds to a table."""
    module = ir.Module()
    _Code(module, OPEN_TEAM, 2).ret_void()
    _Code(module, CLOSE_TEAM, 1, _I32).ret(_I32(0))
    code = _Code(module, RUN_STEP, 5)
    _, step, run_part, frame, _ = code.function.args
    moment = code.ptrtoint(code.alloca(_I64, 2), _I64)

    def now() -> Any:
        code.external("timespec_get", _I32, moment, _I32(1))
        nanoseconds = code.and_(code.read(moment, 1), _I64(2**32 - 1))  # A `long` may have 32 bits.
        return code.add(code.mul(code.read(moment, 0), _I64(10**9)), nanoseconds)

    start = now()
    code.run_part(run_part, frame, _I64(0), _I64(1), _I64(0))
    code.update("add", code.address_of(STEP_TIMES), step, code.sub(now(), start))
    code.ret_void()
    return str(module)


class _Code(ir.IRBuilder):  # type: ignore[misc]
    """A function under construction, in which every value is a word."""

    def __init__(self, module: Any, name: str, words: int, result: Any = None) -> None:
        type = ir.FunctionType(result or ir.VoidType(), [_I64] * words)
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

    def write(self, base: Any, index: Any, value: Any) -> None:
        """For a word that no other thread reads until the next atomic change."""
        self.store(value, self.word(base, index))

    def run_part(self, function: Any, *arguments: Any) -> None:
        self.call(self.inttoptr(function, _PART_TYPE.as_pointer()), arguments)

    def address_of(self, name: str) -> Any:
        symbol = self.module.globals.get(name) or ir.GlobalVariable(self.module, _I64, name)
        return self.ptrtoint(symbol, _I64)

    def mailbox(self, index: Any) -> Any:
        return self.add(self.address_of(MAILBOXES), self.mul(index, _I64(8 * MAILBOX_WORDS)))


def _part_count(code: _Code, work: Any, threads: Any) -> Any:
    """At least one, and the same number for every thread if there are enough."""
    parts, most = code.udiv(work, _I64(_PART_WORK)), code.mul(threads, _I64(_PARTS_EACH))
    even = code.sub(parts, code.urem(parts, threads))
    parts = code.select(code.test(even, ">", 0), even, parts)
    parts = code.select(code.test(parts, ">", most), most, parts)
    parts = code.select(code.test(parts, ">", _MAX_PARTS), _I64(_MAX_PARTS), parts)
    return code.select(code.test(parts, ">", 0), parts, _I64(1))


def _take_parts(code: _Code) -> Any:
    """`take_parts(team, announcement, thread_index)`. The caller is thread 0."""
    team, announcement, thread_index = code.function.args
    parts = code.and_(announcement, _I64((1 << _PARTS_BITS) - 1))
    threads = code.read(team, _THREADS)
    claims, finished = code.add(team, _I64(8 * _CLAIMS)), code.variable()
    # A thread begins at the same fraction of every step, where it left its last results.
    first = code.udiv(code.add(code.mul(thread_index, parts), code.sub(threads, _I64(1))), threads)
    with code.count_to(parts) as turn:
        part = code.urem(code.add(first, turn), parts)
        # A claim is the announcement itself. Those only grow, so none is reset and a late one
        # fails.
        with (
            code.if_then(code.test(code.read(claims, part), "<", announcement)),
            code.if_then(
                code.test(code.update("max", claims, part, announcement), "<", announcement)
            ),
        ):
            code.run_part(
                code.read(team, _RUN_PART), code.read(team, _FRAME), part, parts, thread_index
            )
            code.increase(finished, _I64(1))
    with code.if_then(code.test(code.load(finished), ">", 0)):
        code.update("add", team, _DONE, code.load(finished))
    code.ret_void()
    return code.function


def _open_team(code: _Code) -> None:
    team, threads = code.function.args
    for word in (_WORK_SO_FAR, _MAILBOXES_TRIED, _LACKS_WORKERS, _ANNOUNCED):
        code.write(team, word, _I64(0))
    code.write(team, _THREADS, threads)
    code.write(team, _THREADS_JOINED, _I64(1))
    code.ret_void()


def _run_step(code: _Code, take_parts: Any, triple: str) -> None:
    team, _, run_part, frame, work = code.function.args
    threads, before = code.read(team, _THREADS), code.read(team, _WORK_SO_FAR)
    parts = _part_count(code, work, threads)
    is_split = code.test(parts, ">", 1)
    so_far = code.add(before, code.select(is_split, work, _I64(0)))
    code.write(team, _WORK_SO_FAR, so_far)
    with code.if_then(code.or_(code.not_(is_split), code.test(so_far, "<", _TEAM_WORK))):
        code.run_part(run_part, frame, _I64(0), _I64(1), _I64(0))
        code.ret_void()
    with code.if_then(code.test(before, "<", _TEAM_WORK)):
        with code.count_to(_I64(_MAX_PARTS)) as part:
            code.write(team, code.add(part, _I64(_CLAIMS)), _I64(0))
        last_needed = code.mailbox(code.sub(threads, _I64(2)))
        is_missing = code.test(code.read(last_needed, LOCK), "==", 0)
        code.write(team, _LACKS_WORKERS, code.zext(is_missing, _I64))
        code.write(team, _MAILBOXES_TRIED, _offer(code, team, code.sub(threads, _I64(1))))
    for word, value in ((_RUN_PART, run_part), (_FRAME, frame), (_DONE, _I64(0))):
        code.write(team, word, value)
    number = code.add(code.lshr(code.read(team, _ANNOUNCED), _I64(_PARTS_BITS)), _I64(1))
    announcement = code.or_(code.shl(number, _I64(_PARTS_BITS)), parts)
    code.update("xchg", team, _ANNOUNCED, announcement)
    code.call(take_parts, [team, announcement, _I64(0)])
    code.wait_while(team, _DONE, "<", parts, triple)
    code.ret_void()


def _close_team(code: _Code, triple: str) -> None:
    """Returns `NEEDS_WORKERS` or 0."""
    (team,) = code.function.args
    code.update("xchg", team, _ANNOUNCED, _I64(_CLOSED))
    with code.count_to(code.read(team, _MAILBOXES_TRIED)) as index:
        mailbox = code.mailbox(index)
        code.replace(mailbox, _OFFER, team, _I64(0))
        code.wait_while(mailbox, _OFFER, "==", code.add(team, _I64(1)), triple)
    lacks_workers = code.test(code.read(team, _LACKS_WORKERS), "!=", 0)
    code.ret(code.select(lacks_workers, _I32(NEEDS_WORKERS), _I32(0)))


def _offer(code: _Code, team: Any, wanted: Any) -> Any:
    """Offers the team to at most `wanted` idle workers. Returns how many mailboxes it tried."""
    offers, reach = code.variable(), code.variable()
    with code.loop() as (index, go_on):
        go_on(code.test(code.load(offers), "<", wanted))
        mailbox = code.mailbox(index)
        lock = code.read(mailbox, LOCK)
        go_on(code.test(lock, "!=", 0))
        code.increase(reach, _I64(1))
        with code.if_then(code.replace(mailbox, _OFFER, _I64(0), team)):
            code.increase(offers, _I64(1))
            # The worker may not have answered the last ring, and a lock can't be released twice.
            with code.if_then(code.test(code.update("xchg", mailbox, _IS_RUNG, _I64(1)), "==", 0)):
                code.external(WAKE, ir.VoidType(), lock)
    return code.load(reach)


def _serve(code: _Code, take_parts: Any, triple: str) -> None:
    (mailbox,) = code.function.args
    with code.loop():
        code.external(PARK, _I32, code.read(mailbox, LOCK), _I32(1))
        code.update("xchg", mailbox, _IS_RUNG, _I64(0))
        team = code.read(mailbox, _OFFER)
        with (
            code.if_then(code.test(team, "!=", 0)),
            code.if_then(code.replace(mailbox, _OFFER, team, code.add(team, _I64(1)))),
        ):
            thread_index, seen = code.update("add", team, _THREADS_JOINED, _I64(1)), code.variable()
            with code.loop() as (_, go_on):
                code.wait_while(team, _ANNOUNCED, "==", code.load(seen), triple)
                code.store(announcement := code.read(team, _ANNOUNCED), seen)
                go_on(code.test(announcement, "!=", _CLOSED))
                code.call(take_parts, [team, announcement, thread_index])
            code.update("xchg", mailbox, _OFFER, _I64(0))
    code.unreachable()
