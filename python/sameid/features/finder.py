"""Finding frontal faces and their eyes, with the cascades in OpenCV's wheel."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError
from sameid.features.extra import INSTALL, library
from sameid.features.images import grey

# Tried in turn until one finds a face: the picture's longer side, its turn in degrees, and
# whether to even out its contrast.
_ATTEMPTS = (400, 0, False), (400, 0, True), (400, 25, True), (400, -25, True), (1200, 0, False)
_MARGIN = 0.1  # added around the picture, since the cascade sees no face that touches the edge
_SURE = 8  # overlapping detections; clutter seldom gets as many
_RIVAL = 0.35  # of the best box's detections, which any other face must reach
_EYES_IN_BOX = np.array([[0.69, 0.385], [0.31, 0.385]])
_EYE_BOX = 128  # a face's side in pixels while its eyes are sought

_cascades = threading.local()  # a cascade keeps state while it works


@dataclass(frozen=True)
class Face:
    """The person's left and right ``eyes`` ``(2, 2)``, the ``share`` of the picture that the
    face covers, and the number of ``others`` that are at least half as wide."""

    eyes: Array
    share: float
    others: int


def find_face(pixels: Array) -> Face | None:
    """The largest face, if there is one."""
    cv2, doubtful = library("cv2"), None
    for side, degrees, evened in _ATTEMPTS:
        view, to_picture = _view(pixels, side, degrees)
        view = cv2.createCLAHE(3.0, (4, 4)).apply(view) if evened else view
        smallest = max(24, side // 40)
        boxes, votes = _cascade("frontalface_alt2").detectMultiScale2(
            view, 1.1, 3, minSize=(smallest, smallest)
        )
        found = sorted(
            (
                (int(w), int(n), int(x), int(y))
                for (x, y, w, _), n in zip(boxes, votes, strict=True)
            ),
            reverse=True,
        )
        if not found:
            continue
        enough = max(_SURE, _RIVAL * max(box[1] for box in found))
        sure = [box for box in found if box[1] >= enough]
        width, _, x, y = (sure or found)[0]
        eyes, seen = _eyes_in(view[y : y + width, x : x + width])
        share = (width * np.hypot(*to_picture[0, :2])) ** 2 / (pixels.shape[0] * pixels.shape[1])
        face = Face(
            (eyes * width + [x - 0.5, y - 0.5]) @ to_picture[:, :2].T + to_picture[:, 2],
            float(share),
            sum(2 * box[0] >= width for box in sure[1:]),
        )
        if sure:
            return face
        doubtful = doubtful or (face if seen else None)  # few votes count only with both eyes
    return doubtful


def _view(pixels: Array, side: int, degrees: float) -> tuple[Array, Array]:
    """A small, padded, turned uint8 copy, and the ``(2, 3)`` map from it back to the picture."""
    cv2 = library("cv2")
    size = np.array(pixels.shape[1::-1])
    small = np.maximum(1, np.round(size * min(1, side / size.max()))).astype(int)
    view = grey(cv2.resize(pixels, small.tolist(), interpolation=cv2.INTER_AREA))
    view = cv2.normalize(view, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    margin = round(_MARGIN * small.min())
    turn = cv2.getRotationMatrix2D((small / 2).tolist(), degrees, 1)
    turn[:, 2] += margin
    view = cv2.warpAffine(
        view, turn, (small + 2 * margin).tolist(), borderMode=cv2.BORDER_REPLICATE
    )
    back = cv2.invertAffineTransform(turn) * (size / small)[:, None]
    back[:, 2] += (size / small - 1) / 2
    return view, back


def _eyes_in(box: Array) -> tuple[Array, bool]:
    """The eyes as shares of a face's box, and whether they were seen or are just the usual ones."""
    cv2 = library("cv2")
    upper = cv2.resize(box, (_EYE_BOX, _EYE_BOX))[: _EYE_BOX * 5 // 8]
    boxes = _cascade("eye").detectMultiScale(upper, 1.05, 3, minSize=(20, 20), maxSize=(44, 44))
    boxes = np.reshape(sorted(map(tuple, boxes)), (-1, 4))
    centres = (boxes[:, :2] + boxes[:, 2:] / 2) / _EYE_BOX
    distances = np.linalg.norm(centres - _EYES_IN_BOX[:, None], axis=2)
    if len(centres) and distances.min(1).max() < 0.1:
        return centres[distances.argmin(1)], True
    return _EYES_IN_BOX, False


def _cascade(name: str) -> Any:
    if not hasattr(_cascades, name):
        cv2 = library("cv2")
        if not hasattr(cv2, "CascadeClassifier"):
            raise SameIdError(
                f"this OpenCV {cv2.__version__} has no face detector, as only the contrib builds "
                f"do; uninstall every opencv package, and then, {INSTALL}"
            )
        path = f"{library('cv2.data').haarcascades}haarcascade_{name}.xml"
        setattr(_cascades, name, cv2.CascadeClassifier(path))
    return getattr(_cascades, name)
