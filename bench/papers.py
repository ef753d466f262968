"""The figures of docs/extras.md: ``python -m bench.papers JOB...``. Errors are in percent."""

import io
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image
from scipy import ndimage

import sameid
from bench.common import DATA
from sameid import extras
from sameid.features.audio import read_audio

SPEECH, FSDD, ATT = (DATA / x for x in ("speech/speechocean762", "speech/fsdd", "faces/att"))
VOICE_CLASSIFIERS = "gmm", "isv", "ivector-cosine", "ivector-svm"


def run(data, systems, settings=None, **options):
    """``results.json``, and each system's tables of scores."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(data, pl.DataFrame):
            data.write_csv(data := Path(folder, "list.csv"))
        results = sameid.run(data, folder, systems, settings, cache=True, **options)
        paths = Path(folder).glob("*/scores-*.csv")
        return results, {(x.parent.name, x.stem[7:]): pl.read_csv(x) for x in paths}


def show(name, *rates):
    print(f"  {name:44}", *(f"{100 * rate:6.2f}" for rate in rates), flush=True)


def show_errors(results, prefix="", only=None):
    for name in only or results:
        dev, tested = results[name]["dev"], results[name]["eval"]
        show(prefix + name, dev["eer"], tested["eer"], tested["hter"])


def pitch(path):
    """The median over a recording's loud frames, in Hz, by autocorrelation."""
    sound, rate = read_audio(path)
    frames = np.lib.stride_tricks.sliding_window_view(sound, rate // 20)[:: rate // 50]
    energies = (frames**2).sum(1)
    spectra = np.fft.rfft(frames[energies > energies.max() / 20], rate // 8)
    lags = np.arange(rate // 450, rate // 60)
    return np.median(rate / lags[np.fft.irfft(np.abs(spectra) ** 2)[:, lags].argmax(1)])


def voice_gender():
    """Accuracy on eval: adults, women, men; children, girls, boys; adults of a typical pitch."""
    table = pl.read_csv(SPEECH / "protocol.csv", infer_schema=False)
    table = table.with_columns(adult=pl.col("age").cast(int) >= 18)
    adults = table.filter("adult", group="eval")
    hertz = adults.with_columns(hertz=pl.Series([pitch(SPEECH / x) for x in adults["path"]]))
    hertz = hertz.group_by("identity", "gender").agg(pl.col("hertz").median())
    odd = hertz.filter(
        pl.when(gender="f").then(pl.col("hertz") < 150).otherwise(pl.col("hertz") > 200)
    )
    print("  eval adults whose pitch is the other sex's:", odd.rows())
    _, tables = run(table, VOICE_CLASSIFIERS, root=SPEECH, predict="gender")
    for name in (*VOICE_CLASSIFIERS, "fusion"):
        rows = tables[name, "eval"].with_columns(right=pl.col("label") == pl.col("predicted"))
        parts = [
            rows.filter(adult=adult, **label)
            for adult in (True, False)
            for label in ({}, {"label": "f"}, {"label": "m"})
        ]
        typical = parts[0].filter(~pl.col("identity").is_in(odd["identity"].cast(int).implode()))
        show(name, *(part["right"].mean() for part in (*parts, typical)))


def face_gender():
    """Accuracy on lfwcrop: dev; eval, its women, its men."""
    systems = *VOICE_CLASSIFIERS, "pixels-svm", "lbp-svm", "hog-svm"
    results, _ = run(
        DATA / "faces/lfwcrop/gender.csv", systems, predict="gender", skip_missing=True
    )
    for name, entry in results.items():
        tested = entry["eval"]
        show(name, entry["dev"]["accuracy"], tested["accuracy"], *tested["per_class"].values())


def enrolment():
    """EER on dev and eval, and HTER, on speechocean762."""
    systems = "ml", "gmm", "mllr", "eigenvoices"
    show_errors(run(SPEECH / "protocol.csv", systems)[0], only=systems)


def alignment():
    """The same on voxforge, with all enrolment and with one recording of it."""
    table, systems = (
        pl.read_csv(DATA / "speech/voxforge/protocol.csv"),
        ["gmm-exact", "gmm-synchronous"],
    )
    first = pl.col("role").ne_missing("enroll") | pl.struct("identity", "role").is_first_distinct()
    for name, rows in ("", table), ("one recording, ", table.filter(first)):
        show_errors(run(rows, systems, root=DATA / "speech/voxforge")[0], name, systems)


def rules():
    """Decision rules on speechocean762: EER on dev and eval, and HTER."""
    protocol, systems = SPEECH / "protocol.csv", ["gmm-svm", "gmm-mlp"]
    plain = pl.read_csv(protocol, infer_schema=False)
    show_errors(run(plain, ["gmm"], {"norm.method": "none"}, root=SPEECH)[0], "no norm, ")
    show_errors(run(protocol, systems)[0], only=systems)
    for name, value in (
        ("confidence", ["gaussian"]),
        ("confidence", ["histogram"]),
        ("adequacy", True),
    ):
        results = run(protocol, systems[:1], {f"learnedratio.{name}": value})[0]
        show_errors(results, f"{name}={value}, ")


def fusion():
    """HTER on eval of each rule, alone and with each confidence; then deferral."""
    _, tables = run(SPEECH / "protocol.csv", ["gmm", "ivector-cosine", "adequacy"])
    speech = []
    for group in "dev", "eval":
        columns = [tables[name, group]["score"] for name in ("gmm", "ivector-cosine", "adequacy")]
        speech.append((np.column_stack(columns), tables["gmm", group]["target"].to_numpy()))

    def errors(rule, columns):
        (dev, known), (tested, labels) = ((x[:, :columns], y) for x, y in speech)
        threshold = sameid.evaluate(rule.fit(dev, known).transform(dev), known).eer_threshold
        return sameid.evaluate(rule.transform(tested), labels, threshold=threshold)

    for kind in "logistic", "svm", "mlp":
        variants = [([], 2), (["gaussian"], 2), (["histogram"], 2), ([], 3)]
        show(kind, *(errors(extras.Rule(kind, confidence=x), n).hter for x, n in variants))
    found = errors(extras.Rule("logistic"), 2)
    for share, error in zip(
        *found.roc.deferral(found.threshold, [0, 0.0064, 0.02, 0.05, 0.1]), strict=True
    ):
        show(f"{share:.2%} deferred", error)


def passwords():
    """On fsdd, dev then eval: the EER against impostors with the right word, and against owners
    with a wrong one; and how many of the latter pass when a tenth of true claims fail."""
    table = pl.read_csv(FSDD / "protocol.csv")
    variants = [
        ("password", {}),
        ("password", {"passwordhmm.world_weight": 0.5}),
        ("password-hybrid", {}),
        ("gmm", {}),
        ("gmm-exact", {}),
    ]

    def report(name, groups):
        rates = []
        for scores in groups:
            true = scores.filter("target")["score"].to_numpy()
            kinds = [
                scores.filter(attempt=x)["score"].to_numpy()
                for x in ("impostor, right password", "owner, wrong password")
            ]
            rates += [
                sameid.evaluate(np.r_[true, x], np.arange(len(true) + len(x)) < len(true)).eer
                for x in kinds
            ]
            rates.append(np.mean(kinds[1] >= np.quantile(true, 0.1)))
        show(name, *rates)

    for name, settings in variants:
        _, tables = run(table, [name], settings, root=FSDD, password="digit")
        report(f"{name} {settings or ''}", [tables[name, x] for x in ("dev", "eval")])


def corrupted(face, kind, rng):
    """After the paper's figure 1, at strengths of our own."""
    rows, columns = np.indices(face.shape) / np.array(face.shape)[:, None, None] - 0.5
    if kind == "compression":
        Image.fromarray(face).save(stream := io.BytesIO(), "JPEG", quality=5)
        return np.asarray(Image.open(stream))
    change = {
        "clean": 0,
        "linear light": 160 * columns,
        "Gaussian light": 160 * (np.exp(-(rows**2 + columns**2) / 0.125) - 0.5),
        "white noise": rng.normal(0, 26, face.shape),
    }[kind]
    return np.clip(face + np.float64(change), 0, 255).astype(np.uint8)


def misplaced(face, reach, rng):
    """Shifted by up to this share of its width, and scaled and turned in proportion."""
    angle, scale, *shift = rng.uniform(-reach, reach, 4) * [1.5, 1.5, *[face.shape[1]] * 2]
    turn = np.exp(scale) * np.array(
        [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    )
    centre = np.array(face.shape) / 2
    return ndimage.affine_transform(
        face, turn, centre - turn @ centre + shift, order=1, mode="nearest"
    )


def on_att(systems, changes):
    """Each system's mean EER over dev and eval, with five images enrolled and five changed."""
    table = pl.read_csv(ATT / "protocol.csv")
    faces, people = (
        np.array([Image.open(ATT / x) for x in table["path"]]),
        table["identity"].to_numpy(),
    )
    groups, early = table["group"].to_numpy(), table["image"].to_numpy() <= 5
    for name, system in systems.items():
        system.set_params(folds=0).fit(list(faces[groups == "train"]), people[groups == "train"])
        errors = []
        for own in groups == "dev", groups == "eval":
            gallery = system.enroll(list(faces[own & early]), people[own & early])
            targets = gallery.identities[:, None] == people[own & ~early]
            for change in changes:
                rng = np.random.default_rng(0)
                scores = gallery.score([change(face, rng) for face in faces[own & ~early]])
                errors.append(sameid.evaluate(scores, targets).eer)
        show(name, *np.reshape(errors, (2, -1)).mean(0))


def lighting():
    """EER on att: clean, linear light, Gaussian light, white noise, compression."""
    kinds = "clean", "linear light", "Gaussian light", "white noise", "compression"
    back_end = lambda: (sameid.Eigenspace(40), sameid.Cosine())  # noqa: E731
    systems = {
        "standard": sameid.System(sameid.Pixels(lighting=None), *back_end()),
        "histogram equalised": sameid.System(sameid.Pixels(lighting="histogram"), *back_end()),
        "enhanced": sameid.recipe("enhanced-pca", "face"),
    }
    on_att(systems, [lambda face, rng, x=x: corrupted(face, x, rng) for x in kinds])


def placement():
    """EER on att with faces misplaced by up to 0, 5 and 10% of their width."""
    systems = {name: sameid.recipe(name, "face") for name in ("dct-mod2-gmm", "mlp")}
    on_att(systems, [lambda face, rng, x=x: misplaced(face, x, rng) for x in (0, 0.05, 0.1)])


JOBS = (
    voice_gender,
    face_gender,
    enrolment,
    alignment,
    rules,
    fusion,
    passwords,
    lighting,
    placement,
)

if __name__ == "__main__":
    warnings.simplefilter("ignore", sameid.SameIdWarning)
    for job in JOBS:
        if job.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"{job.__name__}: {' '.join(job.__doc__.split())}")
            with sameid.threads(2):
                job()
