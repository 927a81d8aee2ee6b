"""A process that symlite stack looks at goes on as it was. Only the tests' own children are traced."""

import os
import signal

import pytest

from support.stack import Programs, functions, need_ptrace, settle, stack, started, states
from support.common import SYMLITE, run, symlite

UNDISTURBED = 42


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    need_ptrace()
    return Programs(tmp_path_factory.mktemp("ptrace"), "tracee")


def tracee(programs, mode):
    return started(programs.built / "tracee", mode)


def finish(child):
    child.stdin.close()
    return child.wait(60)


@pytest.mark.parametrize("call", ["read", "epoll_wait", "poll", "sleep", "sigtimedwait", "recv"])
def test_waits_go_on(programs, call):
    with tracee(programs, call) as child:
        for _ in range(3):
            settle(child.pid)
            (thread,), _ = stack(programs.archive, "--pid", child.pid)
            assert "waiter" in functions(thread) and thread["end"] == "bottom"
        settle(child.pid)
        assert child.poll() is None
        if call in ("read", "epoll_wait", "poll"):
            assert finish(child) == UNDISTURBED


def test_stopped_process_stays_stopped(programs):
    with tracee(programs, "read") as child:
        child.send_signal(signal.SIGSTOP)
        settle(child.pid, "T")
        (thread,), _ = stack(programs.archive, "--pid", child.pid)
        assert "waiter" in functions(thread)
        settle(child.pid, "T")
        assert os.WSTOPSIG(os.waitpid(child.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
        child.send_signal(signal.SIGCONT)
        assert finish(child) == UNDISTURBED


def test_signals_in_flight_arrive(programs):
    with tracee(programs, "signals") as child:
        for _ in range(25):
            threads, _ = stack(programs.archive, "--pid", child.pid)
            assert len(threads) == 2
        assert finish(child) == UNDISTURBED


def test_threads_that_exit_are_no_failure(programs):
    with tracee(programs, "churn") as child:
        for _ in range(15):
            threads, _ = stack(programs.archive, "--pid", child.pid)
            assert "waiter" in functions(threads[0])
            assert all(thread["frames"] or thread["end"] == "exited" for thread in threads)
        assert finish(child) == UNDISTURBED


def test_exited_main_thread(programs):
    with tracee(programs, "headless") as child:
        settle(child.pid, "ZS")
        (main, other), _ = stack(programs.archive, "--pid", child.pid)
        assert (main["frames"], main["end"]) == ([], "exited") and "has exited" in main["message"]
        assert "waiter" in functions(other) and other["end"] == "bottom"
        _, messages = stack(programs.archive, "--pid", child.pid, "--tid", child.pid, status=1)
        assert messages == f"symlite: {main['message']}\n"
        assert finish(child) == UNDISTURBED


def test_zombie_keeps_its_status(programs):
    with tracee(programs, "read") as child:
        child.stdin.close()
        settle(child.pid, "Z")
        assert "has exited" in symlite("stack", programs.archive, "--pid", child.pid, status=1).stderr
        assert child.wait() == UNDISTURBED


def test_already_traced(programs):
    with tracee(programs, "traced") as child:
        (thread,), messages = stack(programs.archive, "--pid", child.pid, status=1)
        assert (thread["frames"], thread["end"]) == ([], "failed")
        assert "was refused" in messages and "traces it already" in messages
        assert stack(programs.archive, "--pid", child.pid, "--modules")[0]
        assert finish(child) == UNDISTURBED


def test_not_dumpable(programs):
    """Root gives up the capability with which it could trace the child anyway."""
    without = ("setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace") if os.geteuid() == 0 else ()
    with tracee(programs, "private") as child:
        settle(child.pid)
        messages = run(*without, SYMLITE, "stack", programs.archive, "--pid", child.pid, status=1).stderr
        assert str(child.pid) in messages and "ptrace" in messages
        assert states(child.pid) == {child.pid: "S"}
        assert finish(child) == UNDISTURBED
