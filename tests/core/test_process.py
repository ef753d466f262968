"""How the library lives in a process: imports, threads, fork and Ctrl-C."""

import ast
import importlib.util
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import synthetic

import sameid
from sameid.core.parallel import thread_count


def python(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | variables, timeout=120
    )


def test_importing_loads_nothing_heavy():
    code = "import sys, sameid.cli; print({'numpy', 'sklearn', 'polars'} & set(sys.modules))"
    assert python(code).stdout.strip() == "set()"


def test_every_public_name_loads_and_has_a_docstring():
    assert all(getattr(sameid, name).__doc__ for name in sameid.__all__)


def test_the_stub_lists_the_native_functions():
    stub = ast.parse((Path(sameid.core.__file__).parent / "_native.pyi").read_text())
    listed = {node.name for node in stub.body if isinstance(node, ast.FunctionDef)}
    assert listed == {name for name in dir(sameid.core.native) if name[0].islower()}


def test_the_instruction_set_can_be_chosen():
    code = "from sameid.core import native; print(native.__name__)"
    assert python(code, SAMEID_ISA="baseline").stdout.strip() == "sameid.core._baseline"
    assert "choose from baseline" in python(code, SAMEID_ISA="mmx").stderr


@pytest.mark.kernels
def test_instruction_sets_are_detected_as_numpy_does():
    found = np._core._multiarray_umath.__cpu_features__
    wider = {"avx2": found["AVX2"] and found["FMA3"], "avx512": found["AVX512_SKX"]}
    supported = sameid.core.native.supported_isas()
    if sys.platform == "darwin":  # it saves AVX-512 registers only once they have been used
        wider["avx512"] &= "avx512" in supported
    assert supported == ["baseline", *(name for name in wider if wider[name])]


def test_thread_count(monkeypatch):
    monkeypatch.setenv("SAMEID_THREADS", "5")
    with sameid.threads(3):
        assert thread_count() == 3
    assert thread_count() == 5
    monkeypatch.setenv("SAMEID_THREADS", "many")
    with pytest.raises(sameid.SameIdError, match="SAMEID_THREADS"):
        thread_count()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity on this system")
def test_the_default_follows_affinity():
    code = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from sameid.core.parallel import thread_count
print(thread_count())"""
    assert python(code, SAMEID_THREADS="").stdout.strip() == "1"


@pytest.mark.kernels
def test_same_bits_for_any_thread_count(rng):
    _, recordings, identities = synthetic.speakers(rng, people=70, frames=1000, width=13)
    recordings[0] = np.concatenate(recordings[:80])  # long enough for threads to share it

    def results(threads):
        with sameid.threads(threads):
            system = sameid.System(
                sameid.GMM(24, max_iter=3), sameid.MAP(), norm=sameid.ScoreNorm()
            )
            gallery = system.fit(recordings, identities).enroll(recordings, identities)
            return system.steps[0].variances_, gallery.score(recordings)

    expected = results(1)
    for threads in 2, 7:
        np.testing.assert_equal(results(threads), expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
def test_works_in_a_forked_child(voices):
    code = f"""
import os, pathlib, sameid
files = sorted(pathlib.Path({str(voices)!r}).glob("*/*.wav"))
def fit():
    return sameid.GMM(8).fit(sameid.MFCC().transform(files)).means_
parent = fit()
if (child := os.fork()) == 0:
    os._exit(7 if (fit() == parent).all() else 1)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))"""
    assert python(code, SAMEID_THREADS="3").stdout.strip() == "7"


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="`make test-torch` runs this")
@pytest.mark.parametrize("imports", ["torch, sameid.core", "sameid.core, torch"])
def test_shares_a_process_with_torch(imports):
    """Both work at once, on threads of their own, and get what they got in turn."""
    code = f"""
import {imports}
from concurrent.futures import ThreadPoolExecutor
torch.set_num_threads(3)
torch.manual_seed(0)
network, inputs = torch.nn.Linear(200, 20).requires_grad_(False), torch.randn(20_000, 200)
frames = network(inputs)
def fit():
    return sameid.GMM(16, max_iter=5).fit(frames.numpy()).means_
means = fit()
with ThreadPoolExecutor(1) as pool:
    fits = [pool.submit(fit) for _ in range(3)]
    while not fits[-1].done():
        torch.testing.assert_close(network(inputs), frames)
print(all((again.result() == means).all() for again in fits), torch.get_num_threads())"""
    result = python(code, SAMEID_THREADS="3")
    assert result.stdout.split() == ["True", "3"], result.stderr


@pytest.mark.kernels
@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_one_long_native_call(rng, threads):
    """The call would take hours, and the signal comes from a thread that needs the GIL."""
    gmm = sameid.GMM.from_parameters(*synthetic.mixture(rng, 512, 20))
    endless = np.broadcast_to(np.zeros(20, np.float32), (10**11, 20))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs start without it
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with sameid.threads(threads), pytest.raises(KeyboardInterrupt):
        gmm.transform(endless)
