"""The errors that tuwen reports without a traceback. Each says what is wrong and what to do."""


class TuwenError(Exception):
    exit_code = 1

    def __str__(self) -> str:
        """A path need not be UTF-8, and Prefect's record of a failure must be."""
        return super().__str__().encode(errors="backslashreplace").decode()


class InputError(TuwenError):
    """A setting, an argument or a file of the user's cannot be used."""

    exit_code = 2


class ModelUnavailableError(InputError):
    """Pretrained weights can be neither found nor fetched."""


class UnreadableError(InputError):
    """One record cannot be read. Steps set it aside and go on."""


class CrashError(TuwenError):
    """Its arguments are records that crash a worker. A writer sets them aside, and goes on."""

    def __str__(self) -> str:
        return f"{len(self.args)} record(s) crash a worker; `tuwen run` sets them aside"


class WorkspaceError(TuwenError):
    """The workspace is out of reach, damaged or in another writer's hands."""


class BusyError(WorkspaceError):
    """Another process holds the workspace."""


class DamagedError(WorkspaceError):
    """A unit is not as it was committed."""

    def __init__(self, unit: str, fault: str) -> None:
        super().__init__(unit, fault)
        self.unit = unit
        self.fault = fault

    def __str__(self) -> str:
        return f"{self.fault}; the next `tuwen run` repairs it"
