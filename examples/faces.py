"""Who is in this photograph? ``python faces.py FOLDER GALLERY``.

FOLDER has a subfolder of images for each of 25 people or more. GALLERY is the file to write.
"""

import sys
from pathlib import Path

import sameid

folders = sorted(x for x in Path(sys.argv[1]).iterdir() if x.is_dir())
staff, others = folders[:5], folders[5:]

paths = [path for folder in others for path in sorted(folder.iterdir())]
system = sameid.recipe("default", "face").fit(paths, [path.parent.name for path in paths])

portraits = [path for folder in staff for path in sorted(folder.iterdir())[:-1]]
sameid.save(system.enroll(portraits, [path.parent.name for path in portraits]), sys.argv[2])

gallery = sameid.load(sys.argv[2])
for folder in staff:
    candidates = gallery.identify(max(folder.iterdir()))
    print(folder.name, "is", candidates[0].identity if candidates else "nobody")
