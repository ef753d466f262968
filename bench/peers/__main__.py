"""Install each peer from its package. One that cannot be installed is left absent."""

import shutil
import subprocess
import sys

from bench.peers import PACKAGES, kaldi, python_of


def install(peer, folder, *commands):
    if not folder.exists():
        print(f"installing {peer}", flush=True)
        if not all(shutil.which(x[0]) and subprocess.run(x).returncode == 0 for x in commands):
            shutil.rmtree(folder, ignore_errors=True)
            print(f"{peer} stays absent")


for peer, packages in PACKAGES.items():
    folder = python_of(peer).parents[1]
    pip = [python_of(peer), "-m", "pip", "install", "--quiet", *packages]
    install(peer, folder, [sys.executable, "-m", "venv", folder], pip)
conda = "micromamba create --yes --quiet -c conda-forge kaldi=*=cpu* --prefix"
install("Kaldi", kaldi.FOLDER, [*conda.split(), kaldi.FOLDER])
