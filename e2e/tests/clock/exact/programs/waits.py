"""Waits of an hour, as Python programs make them."""

import asyncio
import os
import signal
import socket
import threading
import time

HOUR = 3600


def receive():
    near, _far = socket.socketpair()
    near.settimeout(HOUR)
    try:
        near.recv(1)
    except TimeoutError:
        pass


def report(name, wait):
    wait()
    os.write(1, f"{name}\n".encode())


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
signal.alarm(HOUR)
for name_and_wait in [
    ("alarm", lambda: signal.sigwait([signal.SIGALRM])),
    ("asyncio", lambda: asyncio.run(asyncio.sleep(HOUR))),
    ("event", lambda: threading.Event().wait(HOUR)),
    ("sleep", lambda: time.sleep(HOUR)),
    ("socket", receive),
]:
    threading.Thread(target=report, args=name_and_wait).start()
print("ready", flush=True)
