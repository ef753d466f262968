import librosa
import numpy as np
from serving import fastest, serve


def features(sound, rate):
    settings = {"n_fft": 512, "win_length": rate // 50, "hop_length": rate // 100, "center": False}
    settings |= {"n_mfcc": 20, "n_mels": 24, "htk": True, "window": "hamming"}
    padded = np.pad(librosa.effects.preemphasis(sound, coef=0.95), (512 - rate // 50) // 2)
    cepstra = librosa.feature.mfcc(y=padded, sr=rate, **settings)
    return [cepstra, *(librosa.feature.delta(cepstra, width=5, order=x) for x in (1, 2))]


def mfcc(sound, ends, rate):
    seconds, found = fastest(lambda: [features(x, int(rate)) for x in np.split(sound, ends)], 3)
    cepstra = found[0][0][1:].T
    return seconds, (cepstra - cepstra.mean(0)) / cepstra.std(0)


serve(mfcc)
