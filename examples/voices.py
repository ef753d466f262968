"""Train on some voices, enrol others, and decide: ``python voices.py FOLDER``.

FOLDER has a subfolder of recordings for each of 20 people or more.
"""

import sys
from pathlib import Path

import sameid

people = {x.name: sorted(x.iterdir()) for x in sorted(Path(sys.argv[1]).iterdir()) if x.is_dir()}
stranger, ada, ben, *others = people

paths = [path for name in others for path in people[name]]
system = sameid.recipe("default", "speech").fit(paths, [path.parent.name for path in paths])

gallery = system.gallery()
for name in ada, ben:
    enrolment = people[name][:-1]
    gallery.add(enrolment, [name] * len(enrolment))

call = people[ada][-1]
for name in ada, ben:
    decision = gallery.verify(name, call)
    print(f"{ada} claims to be {name}: accepted={decision.accepted}, llr={decision.llr:.1f}")
print("a stranger is:", gallery.identify(people[stranger][-1]) or "nobody")
