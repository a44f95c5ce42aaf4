"""The command's failures and exit codes."""

from enum import IntEnum


class ExitCode(IntEnum):
    REJECTED = 1
    USAGE = 2
    UNAVAILABLE = 3
    # 128 plus the number of SIGINT or SIGPIPE, as a shell reports them.
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class CommandError(Exception):
    """Ends the command with a one-line message on standard error."""

    def __init__(self, message: str, exit_code: ExitCode = ExitCode.USAGE) -> None:
        super().__init__(message)
        self.exit_code = exit_code
