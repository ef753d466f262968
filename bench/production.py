"""What a user of a finished model waits for."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from sklearn.frozen import FrozenEstimator

import sameid
from bench.common import audio, extra_memory, fastest


@functools.cache
def _gallery():
    """The isv recipe with 512 components, rank 200 and its ZT-norm; 100 people are enrolled."""
    sounds, people = audio(), np.arange(len(audio())) // 4
    recipe = sameid.recipe("isv", "speech")
    front_end = recipe.steps[0].fit(sounds)
    ubm = sameid.GMM(512, max_iter=3).fit(front_end.transform(sounds))
    steps = front_end, FrozenEstimator(ubm), sameid.ISV(200, max_iter=2)
    system = sameid.System(*steps, norm=recipe.norm, folds=0).fit(sounds, people)
    system.calibrate(sounds[:200], np.arange(200) // 2)  # only the time matters here
    return system.enroll(sounds[:400], people[:400].astype(str))


def _write_call(folder):
    rate = audio()[0].rate
    sound = np.concatenate([x.samples for x in audio()[:3]])[: 4 * rate]
    soundfile.write(path := Path(folder, "call.wav"), sound, rate)
    return path


def verify():
    """Seconds to verify a 4 s WAV with ISV (512 components, rank 200, ZT-norm), and to start."""
    with tempfile.TemporaryDirectory() as folder:
        gallery, call, file = _gallery(), _write_call(folder), Path(folder, "gallery.h5")
        sameid.save(gallery, file)

        def command(*arguments):
            done = subprocess.run([sys.executable, "-m", "sameid", *arguments], capture_output=True)
            assert done.returncode < 2, done.stderr

        return {
            "in a running process": fastest(lambda: gallery.verify("0", call), 200)[0],
            "sameid verify": fastest(lambda: command("verify", file, "0", call), 5)[0],
            "sameid --help": fastest(lambda: command("--help"), 5)[0],
        }


def verify_memory():
    """How much the process grows in 100,000 calls to verify, each from 0.5 s of sound."""
    sounds, people = audio()[:200], np.arange(200) // 2
    system = sameid.System(sameid.MFCC(), sameid.GMM(32), sameid.ISV(10), norm=sameid.ScoreNorm())
    gallery = system.fit(sounds, people).enroll(sounds, people)
    call = sameid.Audio(sounds[0].samples[16000:24000], sounds[0].rate)

    def calls(count):
        for _ in range(count):
            gallery.verify(0, call)

    calls(100)
    return {"growth, GB": extra_memory(lambda: calls(100_000))}


JOBS = {"verify_time": verify, "verify_memory": verify_memory}
