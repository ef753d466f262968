"""The goals, and the table and the chart of docs/performance.md."""

import math
import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
NUMPY = "tuned NumPy"
TOOLKITS = "Bob", "Kaldi", "kaldi-native-fbank", "SpeechBrain", "faiss", "librosa", "scikit-learn"

# Each job's title, and how many times as fast as whom sameid should be.
ROWS = {
    "ubm_em": ("UBM: an EM iteration on 200,000 frames", {NUMPY: 2, "Kaldi": 15}),
    "gmm_statistics": ("Statistics: 500 recordings of 4 s", {NUMPY: 2}),
    "kmeans": ("k-means: 10 iterations on 200,000 frames", {"scikit-learn": 2}),
    "mfcc": ("MFCC: 33 minutes", {NUMPY: 1.25, "kaldi-native-fbank": 5}),
    "face_pixels": ("A face: from pixels to statistics", {"the statistics alone": 1 / 1.6}),
    "isv_training": ("ISV training: rank 200, an iteration on 2,000 recordings", {"Bob": 150}),
    "isv_probes": ("ISV scoring: rank 200, 1,000 probes", {"Bob": 250}),
    "ivector_batch": ("i-vectors: 1,000 of rank 400", {NUMPY: 1.25, "Kaldi": 70}),
    "ivector_single": ("i-vectors one at a time: 100 of rank 400", {NUMPY: 1.25}),
    "ivector_training": ("T training: rank 400, an iteration on 2,500 recordings", {"Kaldi": 25}),
    "linear_scoring": ("Linear scoring: 1,000 x 2,000", {"the bare product": 0.9}),
    "plda_training": ("PLDA training: rank 100 on 100,000 x 400", {"X'X in float64": 1 / 3}),
    "plda_matrix": ("PLDA scoring: 4,000 x 16,000", {"the bare product": 0.8, "SpeechBrain": 60}),
    "trial_list": ("A trial list: 2 M pairs among 150,000 x 128", {NUMPY: 2}),
    "search_many": ("Search for 1,000 probes: the top 10 of 1 M x 128", {"faiss": 3}),
    "search_one": ("Search for one probe: the same", {"faiss": 2}),
    "as_norm": ("AS-norm: 20,000 x 6,000, top 300", {NUMPY: 1.25}),
    "eval_arrays": ("EER, minDCF and Cllr: 10 M scores", {"scikit-learn": 10}),
    "eval_text": ("sameid eval: 10 M lines of text, with start-up", {"Kaldi": 2}),
}


def figure(value, digits=3):
    """Rounded, and without an exponent."""
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def ratios(figures):
    """How many times as fast as each of the others sameid is; NaN for one that is absent."""
    others = (x for x in figures if not x.startswith("sameid") and not x.endswith("GB"))
    return {who: figures[who] / figures["sameid"] for who in others}


def table(results):
    """Markdown, for the jobs that have a goal."""
    lines = ["| Job | sameid | Times as fast as | Goal |", "|---|---|---|---|"]
    for job, (title, goals) in ROWS.items():
        if job in results:
            found, seconds = ratios(results[job]), results[job]["sameid"]
            time = f"{figure(seconds, 2)} s" if seconds >= 0.1 else f"{figure(1e3 * seconds, 2)} ms"
            beside = (f"{x} {'absent' if math.isnan(y) else figure(y)}" for x, y in found.items())
            wanted = (
                f"{x} {figure(y)}{' **missed**' if found[x] < y else ''}" for x, y in goals.items()
            )
            lines.append(f"| {title} | {time} | {', '.join(beside)} | {', '.join(wanted)} |")
    return "\n".join(lines) + "\n"


def chart(results):
    """A bar for each job that a toolkit has, against the fastest of them."""
    from matplotlib.figure import Figure

    axes = Figure((8, 5.4), layout="constrained").subplots()
    for job, (title, _) in ROWS.items():
        found, name = ratios(results[job]), title.split(":")[0]
        if toolkits := [(found[x], x) for x in TOOLKITS if found.get(x, math.nan) > 0]:
            ratio, toolkit = min(toolkits)
            bars = axes.barh(name, ratio - 1, left=1, color="#3b6ea5")
            label, ground = f"{figure(ratio, 2)}x {toolkit}", {"color": "white", "pad": 1}
            axes.bar_label(bars, [label], padding=4, fontsize=9, bbox=ground)
    axes.axvline(2, color="#c0392b", linestyle=":", linewidth=1)
    axes.set(
        xscale="log", xlim=(1, 1500), xlabel="times as fast as the fastest toolkit, on one core"
    )
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100, 200, 500], map(str, ticks))
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    return axes.figure


def write_docs(results):
    """Replace the page's first table, and its chart."""
    page = DOCS / "performance.md"
    page.write_text(re.sub(r"(?m)(^\|.*\n)+", lambda _: table(results), page.read_text(), count=1))
    chart(results).savefig(DOCS / "speed.png", dpi=100)
