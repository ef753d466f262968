"""Print each job's time beside the reference, tuned NumPy and whichever peers are installed."""

import subprocess
import sys

from bench import evaluation, faces, factors, gmm, plda, production

JOBS = gmm.JOBS | factors.JOBS | plda.JOBS | production.JOBS
JOBS |= {f"eval_{x}": job for x, job in evaluation.JOBS.items()}
JOBS |= {f"face_{x}": job for x, job in faces.JOBS.items()}


def show(name):
    print(f"{name}: {JOBS[name].__doc__}")
    figures = JOBS[name]()
    for who, value in figures.items():
        if value is None:
            print(f"  {who:24} absent")
        elif "sameid" in figures and not who.endswith("GB"):
            ratio = f"   sameid is {value / figures['sameid']:.3g}x" * (who != "sameid")
            print(f"  {who:24} {value:9.4g} s{ratio}")
        else:
            print(f"  {who:24} {value:9.4g}")


names = [job for job in JOBS if any(job.startswith(x) for x in sys.argv[1:] or [""])]
if sys.argv[1:] == names[:1]:
    show(names[0])
elif not names:
    sys.exit(f"choose from {', '.join(JOBS)}")
else:  # a process each, so that no job sees another's memory
    sys.exit(max(subprocess.run([sys.executable, "-m", "bench", x]).returncode for x in names))
