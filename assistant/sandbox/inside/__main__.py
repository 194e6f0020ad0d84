"""The fork server: for each pipe that the host hands over it forks a worker, and kills it when the host hangs up."""

import gc
import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress

from . import confine, libraries, runtime


def main() -> None:
    control = socket.socket(fileno=0)
    settings = json.loads(control.recv(1 << 16))
    program = bytes.fromhex(settings["filter"])
    os.environ.clear()
    libraries.load(settings["modules"])
    gc.freeze()  # or a worker's first collection would copy every page
    if not confine.locks(program):
        sys.exit("the kernel does not filter system calls")
    control.send(b"ready")
    serve(control, program)
    os._exit(0)


def serve(control: socket.socket, program: bytes) -> None:
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # A pipe outlasts its worker, and is closed only after the host's end. So a host that finds it closed knows that
    # the fork server has died, which no skill can feign.
    pipes: dict[int, socket.socket] = {}  # by descriptor
    workers: dict[int, socket.socket] = {}  # by process id
    while True:
        poll = select.poll()
        poll.register(woken, select.POLLIN)
        poll.register(control, select.POLLIN)
        for descriptor in pipes:
            poll.register(descriptor, 0)  # a hang-up is always reported
        events = dict(poll.poll())
        if events.get(control.fileno(), 0) & (select.POLLHUP | select.POLLERR):
            return
        for pid, pipe in workers.items():
            if pipe.fileno() in events:
                os.kill(pid, signal.SIGKILL)
        for descriptor in pipes.keys() & events.keys():
            pipes.pop(descriptor).close()
        if woken.fileno() in events:
            woken.recv(4096)
            _reap(workers)
        if control.fileno() in events:
            for descriptor in socket.recv_fds(control, 16, 1)[1]:
                pipe = socket.socket(fileno=descriptor)
                try:
                    workers[_fork(pipe, program)] = pipes[descriptor] = pipe
                except OSError:  # no process can be had just now, which the host learns from the closed pipe
                    pipe.close()


def _fork(pipe: socket.socket, program: bytes) -> int:
    if pid := os.fork():
        return pid
    status = 1
    try:
        confine.keep_only(pipe.fileno())
        job = runtime.receive()
        confine.limit(job.cpu_seconds, job.memory_bytes)
        confine.lock(program)
        os.write(0, b"ready\n")
        runtime.run(vars(job.sources))
    except MemoryError:
        status = confine.OUT_OF_MEMORY
    finally:
        os._exit(status)


def _reap(workers: dict[int, socket.socket]) -> None:
    while workers and (ended := os.waitpid(-1, os.WNOHANG))[0]:
        pipe = workers.pop(ended[0])
        with suppress(OSError):
            pipe.send(b'{"ended": %d}\n' % os.waitstatus_to_exitcode(ended[1]), socket.MSG_DONTWAIT)


if __name__ == "__main__":
    main()
