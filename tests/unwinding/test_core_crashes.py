"""What a crash engineer asks of cores: where it faulted, which threads are alike, and which crashes are."""

import re
import shutil
import signal
from collections import Counter

import pytest

from support.common import ROOT, connect, run, symlite
from support.stack import Programs, allow_core, need_kernel_cores, pcs, stack, started, states, wait_until

WAITERS = """
#include <pthread.h>
#include <unistd.h>
static void *wait_here(void *unused) { write(1, "r", 1); for (;;) pause(); }
static void *crash(void *where) { char go; read(0, &go, 1); *(volatile int *)where = 1; return 0; }
int main(void) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    for (int i = 0; i < 20; i++) pthread_create(&thread, &small, wait_here, 0);
    pthread_create(&thread, &small, crash, (void *)0x1234);
    pthread_join(thread, 0);
}
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return Programs(tmp_path_factory.mktemp("crashes"), "crash")


@pytest.mark.parametrize("is_sent", [False, True])
def test_fault_address_and_equal_threads(programs, tmp_path, is_sent):
    need_kernel_cores()
    run("gcc", "-g", "-pthread", "-xc", "-", "-o", tmp_path / "waiters", input=WAITERS)
    with started(tmp_path / "waiters", ready=20, cwd=tmp_path, preexec_fn=allow_core) as child:
        wait_until(lambda: list(states(child.pid).values()) == ["S"] * 22)
        child.send_signal(signal.SIGSEGV) if is_sent else child.stdin.close()
        child.wait()
    core, = tmp_path.glob("core*")
    threads, _ = stack(programs.archive, "--core", core)
    assert [thread["fault_address"] for thread in threads] == [None if is_sent else "0x1234"] + [None] * 21
    assert threads[0]["signal"] == signal.SIGSEGV
    if is_sent:
        return
    assert threads[0]["frames"][0]["function"] == "crash"
    groups, _ = stack(programs.archive, "--core", core, "--group")
    assert groups[0]["tids"] == [threads[0]["tid"]] and sorted(len(group["tids"])
                                                               for group in groups) == [1, 1, 20]
    assert {tid: pcs(group) for group in groups for tid in group["tids"]} == {thread["tid"]: pcs(thread)
                                                                              for thread in threads}
    text = symlite("stack", programs.archive, "--core", core, "--group").stdout
    assert text.count("(wait_here+") == 1 and "and 19 more threads with this stack:" in text


def test_the_cookbook_groups_a_folder_of_crashes(programs, tmp_path):
    need_kernel_cores()
    binaries, cores = programs.install(tmp_path / "bin"), tmp_path / "cores"
    cores.mkdir()
    for number, how in enumerate(["trap", "null", "trap", "overflow", "trap"]):
        run(binaries / "crash", how, cwd=binaries, preexec_fn=allow_core, status=-signal.SIGSEGV)
        next(binaries.glob("core*")).rename(cores / f"{number}.{how}")
    shutil.rmtree(binaries)
    symlite("import", programs.archive, tmp_path / "crashes.db", *sorted(cores.iterdir()))
    db = connect(tmp_path / "crashes.db")
    db.execute("SELECT sym_open(?)", (str(programs.archive),))
    query = re.search(r"### Crashes by.*?```sql\n(.*?)```", (ROOT / "docs/cookbook.md").read_text(), re.S)[1]
    assert db.execute(query).fetchall() == [("trap < choose < run", 3, str(cores / "0.trap")),
                                            ("[unknown] < choose < run", 1, str(cores / "1.null")),
                                            ("overflow < overflow < overflow", 1, str(cores / "3.overflow"))]
    labels = Counter(db.execute("SELECT key, iif(value < 4096, value, -1) FROM sample_labels"))
    assert labels == {("signal", signal.SIGSEGV): 5, ("fault_address", 0): 4, ("fault_address", -1): 1}
    assert Counter(db.execute("SELECT name FROM samples JOIN events AS e ON e.id = event_id")) == {
        ("crash",): 5, ("threads",): 10}
    assert symlite("report", "-f", "folded", programs.archive,
                   cores / "0.trap").stdout.endswith(";run;choose;trap 1\n")
