"""Install each peer from its package. One that cannot be installed is left absent."""

import shutil
import subprocess
import sys

from bench.peers import OLDER_PYTHON, PACKAGES, kaldi, python_of


def install(peer, folder, *commands):
    if not folder.exists():
        print(f"installing {peer}", flush=True)
        if not all(shutil.which(x[0]) and subprocess.run(x).returncode == 0 for x in commands):
            shutil.rmtree(folder, ignore_errors=True)
            print(f"{peer} stays absent")


def conda(folder, *packages):
    return [
        "micromamba",
        "create",
        "--yes",
        "--quiet",
        "-c",
        "conda-forge",
        "-p",
        folder,
        *packages,
    ]


for peer, packages in PACKAGES.items():
    folder = python_of(peer).parents[1]
    create = [sys.executable, "-m", "venv", folder]
    if peer in OLDER_PYTHON:
        create = conda(folder, f"python={OLDER_PYTHON[peer]}", "pip")
    install(peer, folder, create, [python_of(peer), "-m", "pip", "install", "--quiet", *packages])
install("Kaldi", kaldi.FOLDER, conda(kaldi.FOLDER, "kaldi=*=cpu*"))
