"""Where the command starts. It imports nothing slow before it is ready for Ctrl-C."""

import signal
import sys


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
        signal.signal(signal.SIGINT, _interrupt)
    from askless.cli.main import run

    run()


def _interrupt(*_: object) -> None:
    """Show no traceback, even if an import or a kernel turns the interruption into another error."""
    sys.excepthook = lambda *_: None
    sys.unraisablehook = lambda _: None
    raise KeyboardInterrupt


if __name__ == "__main__":
    main()
