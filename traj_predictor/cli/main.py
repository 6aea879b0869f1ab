"""The `traj-predictor` entry point. Subcommands are imported lazily."""

import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from traj_predictor.core.errors import TrajPredictorError
from traj_predictor.core.imports import import_optional

COMMANDS = {
    "demo": "Forecast and score a simulated workshop. Needs no data.",
    "predict": "Write a recording's forecasts as a table, a bag or an animation.",
    "evaluate": "Score models and baselines on recordings.",
    "train": "Train a model on recordings.",
    "convert": "Convert a recording to a table or a bag.",
    "inspect": "Check a recording or a live topic, or describe a model.",
    "models": "List the available models.",
    "benchmark": "Run one of the studies.",
    "data": "Fetch the public data sets that the studies use.",
    "site": "Build and merge site memory.",
    "classes": "Fit and draw data-driven classes.",
    "map": "Fit, draw and transfer navigation maps.",
    "nav2": "Connect this package's nodes in a Nav2 parameter file.",
}
_EXIT_SIGNAL_BASE = 128
_TERMINATION_SIGNALS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP")]


class _Terminated(KeyboardInterrupt):
    """Unwinds the stack like Ctrl-C, so that partial output is removed. `args[0]` is the signal."""


@contextmanager
def _raise_on_termination() -> Iterator[None]:
    def raise_terminated(signal_number: int, _frame: object) -> None:
        raise _Terminated(signal.Signals(signal_number))

    # Only the main thread may set handlers. A signal that `nohup` ignores stays ignored.
    is_main_thread = threading.current_thread() is threading.main_thread()
    signals = [
        s for s in _TERMINATION_SIGNALS if is_main_thread and signal.getsignal(s) == signal.SIG_DFL
    ]
    for signal_number in signals:
        signal.signal(signal_number, raise_terminated)
    try:
        yield
    finally:
        for signal_number in signals:
            signal.signal(signal_number, signal.SIG_DFL)


class _CommandError(click.ClickException):
    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(" ".join(message.splitlines()))
        self.exit_code = exit_code  # type: ignore[misc, unused-ignore]


class _LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:  # noqa: ARG002
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:  # noqa: ARG002
        if cmd_name not in COMMANDS:
            raise click.UsageError(
                f"unknown command {cmd_name!r}; expected one of: {', '.join(COMMANDS)}."
            )
        reference = f"traj_predictor.cli.commands.{cmd_name}:command"
        command: click.Command = import_optional(cmd_name, reference, extra="train")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:  # noqa: ARG002
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _raise_on_termination():
                return super().invoke(ctx)
        except click.UsageError as error:
            if "\n" in error.format_message():  # Help text of a group called without arguments.
                raise
            hint = f" See `{(error.ctx or ctx).command_path} --help`."
            raise _CommandError(error.format_message() + hint, error.exit_code) from error
        except TrajPredictorError as error:
            raise _CommandError(str(error)) from error
        except BrokenPipeError:
            raise  # Click exits silently, as `| head` expects.
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise _CommandError(message) from error
        except MemoryError:
            raise _CommandError("out of memory") from None
        except _Terminated as error:
            (cause,) = error.args
            raise _CommandError(f"terminated by {cause.name}", _EXIT_SIGNAL_BASE + cause) from None
        except KeyboardInterrupt:
            raise _CommandError("interrupted", _EXIT_SIGNAL_BASE + signal.SIGINT) from None


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="traj_predictor")
def main() -> None:
    """Multimodal trajectory prediction for people around a robot."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Labels may be non-ASCII.
