import os
import shutil
import socket
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
import trainers
from commands import sameid as command
from distributed import Client, LocalCluster

import sameid
from sameid import SameIdError
from sameid.experiment import cluster
from sameid.experiment.cache import caching
from sameid.models import gmm


@pytest.fixture(scope="module")
def client():
    """A real scheduler and two worker processes."""
    with mock.patch.dict(os.environ), cluster._connected("local:2") as connected:  # Dask sets some
        yield connected


def tasks_done(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def test_two_workers_give_the_bits_of_one_process(client, monkeypatch):
    trainers.small_shards(monkeypatch)
    corpus = trainers.corpus()
    wanted, before = trainers.train_all(*corpus), tasks_done(client)
    with sameid.cluster(client):
        assert trainers.train_all(*corpus) == wanted
    assert [count > before[x] + 50 for x, count in tasks_done(client).items()] == [True, True]


def test_it_listens_on_loopback_only(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    hosts = [x.laddr.ip for p in processes for x in p.net_connections() if x.status == "LISTEN"]
    assert len(hosts) >= 3 and set(hosts) == {"127.0.0.1"}


def test_a_worker_is_killed_in_mid_iteration(client, monkeypatch, tmp_path):
    trainers.small_shards(monkeypatch)
    recordings, _ = trainers.corpus()
    model = sameid.GMM(8, kmeans_iter=1, max_iter=4, tol=0)
    wanted, fuse, honest = model.fit(recordings).means_, tmp_path / "fuse", gmm._Trainer

    class Fatal(honest):
        updates = 0

        def accumulate(self, shard):
            if self.updates == 2 and shard.begin == 4500 and fuse.exists():
                fuse.unlink()
                os.kill(os.getpid(), 9)
            return super().accumulate(shard)

        def update(self, sums):
            self.updates += 1
            return super().update(sums)

    fuse.touch()
    before = set(client.run(os.getpid).values())
    monkeypatch.setattr(gmm, "_Trainer", Fatal)
    with sameid.cluster(client):
        np.testing.assert_array_equal(model.fit(recordings).means_, wanted)
    client.wait_for_workers(2, timeout=60)
    assert not fuse.exists() and len(before & set(client.run(os.getpid).values())) == 1


def test_bad_values_are_named_from_afar(client, rng):
    frames = rng.normal(size=(9000, 2))
    frames[4321] = np.inf
    with sameid.cluster(client), pytest.raises(SameIdError, match="row 4321 holds inf"):
        sameid.GMM(init=sameid.GMM(2).fit(frames[:99])).fit(frames)


def test_a_worker_of_another_version(client):
    def pretend(version):
        from sameid.experiment.fingerprint import code_version

        code_version()["sameid"] = version

    ours, worker = cluster.code_version()["sameid"], min(client.nthreads())
    try:
        with sameid.cluster(client):  # as if it joined later
            client.run(pretend, "0.0.9")
            with pytest.raises(SameIdError, match="sameid is 0.0.9 on a worker"):
                sameid.GMM(2).fit(np.eye(9))
        client.run(pretend, ours)
        client.run(pretend, "0.0.9", workers=[worker])
        with (
            pytest.raises(SameIdError, match=f"0.0.9 on the worker {worker}"),
            sameid.cluster(client),
        ):
            pass
    finally:
        client.run(pretend, ours)


def test_a_worker_without_the_files_or_the_cache(client, voices, tmp_path, monkeypatch, cache):
    paths = sorted(shutil.copytree(voices / "voice-01", tmp_path / "near").iterdir())
    pickled = cluster._pickled

    def hiding(folder):  # once this process has seen it
        def hide(value):
            shutil.rmtree(folder, ignore_errors=True)
            return pickled(value)

        monkeypatch.setattr(cluster, "_pickled", hide)

    with sameid.cluster(client):
        hiding(cache)
        with caching(), pytest.raises(SameIdError, match="XDG_CACHE_HOME to shared storage"):
            sameid.MFCC().extract(paths)
        hiding(tmp_path / "near")
        with pytest.raises(SameIdError, match="near/01.wav.*workers must all see the files"):
            sameid.MFCC().extract(paths)


def test_relative_paths_and_unusable_files(client, voices, monkeypatch):
    monkeypatch.chdir(voices)
    paths = [*sorted(Path().glob("*/*.wav"))[:20], "absent.wav"]
    wanted, reasons = sameid.MFCC().extract(paths)
    with sameid.cluster(client):
        found, failures = sameid.MFCC().extract(paths)
    assert failures == reasons == {20: "absent.wav: there is no such file"}
    np.testing.assert_array_equal(np.vstack(found), np.vstack(wanted))


@pytest.mark.parametrize("address", ["local:0", "local:two", "local", 7])
def test_bad_addresses(address):
    with pytest.raises(SameIdError, match="local:N"), sameid.cluster(address):
        pass


def test_an_unreachable_scheduler(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*closed.getsockname())
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with pytest.raises(SameIdError, match=f"cannot reach.*{address}"), sameid.cluster(address):
        pass


def test_a_whole_run(client, voices, tmp_path):
    settings = ["--system", "isv", "--set", "gmm.n_components=8", "--set", "augment.channels=0"]
    address = client.scheduler.address
    command("run", voices, *settings, "--cluster", address, "--out", tmp_path / "far")
    near = {"gmm.n_components": 8, "augment.channels": 0}
    sameid.run(voices, tmp_path / "near", ["isv"], near)
    for name in "isv/model.h5", "isv/scores-eval.csv", "results.json":
        assert (tmp_path / "far" / name).read_bytes() == (tmp_path / "near" / name).read_bytes()


def test_a_cluster_without_workers_and_one_that_is_lost(monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.3)
    options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=options
        ) as empty,
        Client(empty, set_as_default=False) as client,
    ):
        with pytest.raises(SameIdError, match="has had no worker"), sameid.cluster(client):
            pass
        client.close()
        with pytest.raises(SameIdError, match="cluster was lost"), sameid.cluster(client):
            pass
