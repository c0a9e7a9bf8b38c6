"""The base of the passes that need to know the CPU."""

from abc import ABC
from dataclasses import dataclass

from xdsl.passes import ModulePass

from qdialect.lowering.targets import Target, find_target


@dataclass(frozen=True)
class TargetPass(ModulePass, ABC):
    cpu: str = "host"
    triple: str = ""

    @property
    def target(self) -> Target:
        return find_target(self.cpu, self.triple)
