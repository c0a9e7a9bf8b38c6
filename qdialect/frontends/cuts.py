"""Parts of a model: the one between given tensors, and the largest one that avoids obstacles."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic

from qdialect.frontends.operators import KeyT, Operator


@dataclass(frozen=True)
class Part(Generic[KeyT]):
    """The operators that compute `outputs` from `inputs`."""

    inputs: Sequence[KeyT]
    outputs: Sequence[KeyT]
    operators: dict[int, Operator[KeyT]]
    """By their positions in the file, in that order."""

    def tensors_read(self) -> list[KeyT]:
        read = [key for op in self.operators.values() for key in op.reads()]
        return list(dict.fromkeys([*read, *self.outputs]))


def part_between(
    operators: Sequence[Operator[KeyT]], inputs: Sequence[KeyT], outputs: Sequence[KeyT]
) -> Part[KeyT]:
    """Goes back from `outputs` to `inputs`, and from each variable to those that write it."""
    writers: dict[KeyT, list[int]] = defaultdict(list)
    updaters: dict[Hashable, list[int]] = defaultdict(list)
    for position, op in enumerate(operators):
        for key in op.writes():
            writers[key].append(position)
        for variable in op.variables_written():
            updaters[variable].append(position)
    for key in inputs:
        writers.pop(key, None)

    needed: set[int] = set()
    pending = [position for key in outputs for position in writers.pop(key, ())]
    while pending:
        if (position := pending.pop()) not in needed:
            needed.add(position)
            op = operators[position]
            pending += [writer for key in op.reads() for writer in writers.pop(key, ())]
            pending += [writer for name in op.variables_read() for writer in updaters.pop(name, ())]
    return Part(inputs, outputs, {position: operators[position] for position in sorted(needed)})


def largest_part_without(whole: Part[KeyT], obstacles: Collection[int]) -> Part[KeyT] | None:
    """The most operators of `whole` that no operator at one of these positions separates.

    A tensor's stage is the greatest number of obstacles on a way from the inputs to it. No
    obstacle lies between two operators of one stage. Tensors that come from constants alone have
    no stage, as each part can compute them.
    """
    stages = dict.fromkeys(whole.inputs, 0)
    members: dict[int, dict[int, Operator[KeyT]]] = defaultdict(dict)
    for position, op in whole.operators.items():
        earlier = [stages[key] for key in op.reads() if key in stages]
        if position in obstacles:
            stages.update(dict.fromkeys(op.writes(), max(earlier, default=0) + 1))
        elif earlier:
            stages.update(dict.fromkeys(op.writes(), max(earlier)))
            members[max(earlier)][position] = op
    if not members:
        return None

    stage = max(members, key=lambda stage: len(members[stage]))
    operators = members[stage]
    written = dict.fromkeys(key for op in operators.values() for key in op.writes())
    read_within = Counter(key for op in operators.values() for key in op.reads())
    read_at_all = Counter(key for op in whole.operators.values() for key in op.reads())
    # An obstacle's own order of inputs is the one that a user who replaces it will expect.
    wanted = [key for p in sorted(obstacles) for key in whole.operators[p].reads()]
    leaving = [key for key in written if read_at_all[key] > read_within[key]]
    outputs = [key for key in dict.fromkeys([*whole.outputs, *wanted, *leaving]) if key in written]
    entering = [key for key in read_within if key in stages and key not in written]
    return Part(entering if stage else whole.inputs, outputs, operators) if outputs else None
