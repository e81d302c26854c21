"""Run the service as a process: signals, readiness, and what listens beside the loop."""

import gc
import signal
import sys
from collections.abc import Callable

from threadpoolctl import threadpool_limits

from softsensor.logs import log
from softsensor.service.config import Config
from softsensor.service.runtime import Runtime
from softsensor.service.systemd import Notifier
from softsensor.service.web.site import listening


def serve(load: Callable[[], Config], install_bundles: bool = False) -> None:
    # Until the loop runs nothing is unsaved, so a stop can simply end the process.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    threadpool_limits(1)  # the matrices are small, and idle BLAS threads spin
    notifier = Notifier(load)
    runtime = Runtime(notifier.load, install_bundles)
    notifier.follow(runtime)
    for name, flag in (
        ("SIGTERM", "stopping"),
        ("SIGINT", "stopping"),
        ("SIGBREAK", "stopping"),
        ("SIGHUP", "reload_wanted"),
    ):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_, flag=flag: setattr(runtime, flag, True))
    gc.freeze()  # later collections then skip the libraries' objects, and pause far less
    gc.set_threshold(2000)  # and each is small
    with listening(runtime):
        log.info("ready", **runtime.addresses, sensors=len(runtime.fleet.sensors))
        runtime.run()
