"""What the harness and a warden tell each other."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

ORDER, ENDING = "order.json", "ending.json"


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Fault(Frozen):
    kind: Literal["group", "parent", "worker", "crawler", "disk"]
    measure: Literal["op", "ms", "room"]
    """Before that storage operation, that long after the start, or with that many bytes free."""
    amount: int

    @property
    def role(self):
        """That of the victim, where it is not the command itself."""
        return self.kind if self.kind in ("worker", "crawler") else None

    def __str__(self):
        return f"{self.kind}:{self.measure}={self.amount}"


class Order(Frozen):
    arguments: list[str]
    workspace: str
    cold: bool = False
    """The arguments are then a new interpreter's, and otherwise tuwen's."""
    fault: Fault | None = None
    may_mount: bool = True
    deadline: float = 180
    grace: float = 15
    """How long the command's processes may outlive it."""


class Operation(Frozen):
    action: Literal["put", "remove"]
    path: str
    role: str
    thread: int
    seconds: float
    growth: int
    entries: int


class Ending(Frozen):
    code: int
    seconds: float
    stdout: str
    stderr: str
    operations: list[Operation]
    struck: bool
    hung: bool
    survivors: list[str]
    disk: Literal["tmpfs", "simulated"] | None
