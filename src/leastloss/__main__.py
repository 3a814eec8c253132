"""Starts the command line."""

import os
import signal


def _leave(*_: object) -> None:
    os.write(2, b"Interrupted.\n")
    os._exit(130)


def main() -> None:
    # Until a command runs there is nothing to keep, and an exception raised while a compiled
    # library loads would come out as a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _leave)
    from leastloss import _cli

    _cli.main(on_start=_restore_interrupts)


def _restore_interrupts() -> None:
    if signal.getsignal(signal.SIGINT) is _leave:
        signal.signal(signal.SIGINT, signal.default_int_handler)


if __name__ == "__main__":
    main()
