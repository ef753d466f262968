import kaldi_native_fbank as fbank
import numpy as np
from serving import fastest, serve


def mfcc(sound, ends, rate):
    """It has no derivatives, so it does less."""
    options = fbank.MfccOptions()
    options.num_ceps, options.mel_opts.num_bins, options.mel_opts.low_freq = 20, 24, 0
    frame = options.frame_opts
    frame.samp_freq, frame.frame_length_ms, frame.window_type = int(rate), 20, "hamming"
    frame.dither, frame.preemph_coeff, frame.remove_dc_offset = 0, 0.95, False

    def features(samples):
        stream = fbank.OnlineMfcc(options)
        stream.accept_waveform(int(rate), samples)
        stream.input_finished()
        return [stream.get_frame(x).copy() for x in range(stream.num_frames_ready)]

    clips = [x.tolist() for x in np.split(sound * 2**15, ends)]  # the form that it reads fastest
    seconds, found = fastest(lambda: [features(x) for x in clips])
    cepstra = np.array(found[0])[:, 1:]
    return seconds, (cepstra - cepstra.mean(0)) / cepstra.std(0)


serve(mfcc)
